"""Fetches ONNX Runtime Web from npm into assets/runtime. To move to a new version, change both
constants, and run `python scripts/fetch_runtime.py`.
"""

import base64
import gzip
import hashlib
import io
import os
import tarfile
import urllib.request
from pathlib import Path

VERSION = "1.31.1"
INTEGRITY = (
    "5GeH+bWQ+HxM10z7erGlsWqryrwMbSvm/1tkIsKTT48g0fI19VXVVC435t4t7VsPdSQeS7NmuZPXrQ73k82URw=="
)
OUT = Path(__file__).resolve().parents[1] / "assets" / "runtime"


def main() -> None:
    registry = os.environ.get("NPM_CONFIG_REGISTRY", "https://registry.npmjs.org").rstrip("/")
    with urllib.request.urlopen(
        f"{registry}/onnxruntime-web/-/onnxruntime-web-{VERSION}.tgz"
    ) as answer:
        package = answer.read()
    if base64.b64encode(hashlib.sha512(package).digest()).decode() != INTEGRITY:
        raise SystemExit("The package does not match its pinned checksum.")
    with tarfile.open(fileobj=io.BytesIO(package)) as archive:
        script, binary = (
            archive.extractfile(f"package/dist/{name}").read()  # type: ignore[union-attr]
            for name in ("ort.wasm.bundle.min.mjs", "ort-wasm-simd-threaded.wasm")
        )
    # Named so that any file server passes both on as they are: some know no .mjs, and some mark a
    # .gz as to be unpacked on the way.
    (OUT / "ort.js").write_bytes(script)
    (OUT / "ort.wasm.bin").write_bytes(gzip.compress(binary, mtime=0))


if __name__ == "__main__":
    main()
