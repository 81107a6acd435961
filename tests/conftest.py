import contextlib
import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.rigs.hub import Hub

# The Hub client reads its settings on import, so all this comes before anything imports it.
_HUB = Hub()
_HOME = Path(tempfile.mkdtemp(prefix="worldlet-tests-"))
for _name in [name for name in os.environ if name.startswith(("WORLDLET_", "HF_", "SPACES_"))]:
    del os.environ[_name]
os.environ.update(
    HF_ENDPOINT=_HUB.url,
    HF_HOME=str(_HOME / "hf"),
    HF_HUB_DISABLE_XET="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    WORLDLET_CACHE=str(_HOME / "cache"),
    WORLDLET_DEVICE="cpu",
    GRADIO_ANALYTICS_ENABLED="False",
    OMP_NUM_THREADS="1",
    NO_PROXY="127.0.0.1,localhost",
)

REAL_CLIPS = Path(
    os.environ.get("REAL_CLIPS") or Path(__file__).resolve().parents[2] / "shared/clips"
)

TINYWORLDS_SAMPLES = Path(
    os.environ.get("TINYWORLDS_SAMPLES") or REAL_CLIPS.parent / "tinyworlds-checkpoints"
)


def pytest_collection_modifyitems(items):
    """The slowest files first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("ui", "training"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA GPU")


def pytest_unconfigure():
    shutil.rmtree(_HOME, ignore_errors=True)


@pytest.fixture(scope="session")
def published():
    """The five games on the loopback Hub, chunked as published, and most an eighth as long."""
    from datasets.catalog import TINYWORLDS_REPO
    from tests.rigs.footage import PUBLISHED, write_published

    paths = {}
    for name in PUBLISHED:
        paths[name] = write_published(
            _HOME / f"{name}_frames.h5", name, shrink=1 if name == "pole_position" else 8
        )
        _HUB.files[TINYWORLDS_REPO, paths[name].name] = paths[name]
    return paths


@pytest.fixture
def hub():
    _HUB.reset()
    yield _HUB
    _HUB.reset()


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLDLET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def real_clips():
    if not REAL_CLIPS.is_dir():
        pytest.skip("needs real clips, which are not ours to ship: set REAL_CLIPS")
    return REAL_CLIPS


@pytest.fixture(scope="session")
def tinyworlds_samples():
    if not TINYWORLDS_SAMPLES.is_dir():
        pytest.skip("needs checkpoints that TinyWorlds' own code saved: set TINYWORLDS_SAMPLES")
    return TINYWORLDS_SAMPLES


@pytest.fixture(scope="session")
def coinrun():
    from datasets import open_footage

    return open_footage("coinrun")


@pytest.fixture(scope="session")
def coinrun_world():
    from models import World

    return World.from_pretrained("coinrun")


@pytest.fixture(scope="session")
def format_1_world():
    from models import World
    from tests.rigs.worlds import released_folder

    return World.from_pretrained(released_folder("coinrun"))


@pytest.fixture(scope="session")
def base_world():
    from models import World

    return World.from_pretrained("base")


@pytest.fixture(scope="session")
def video():
    """Ten seconds of scrolling, at 30 fps."""
    from tests.rigs.footage import scrolling, write_video

    return write_video(_HOME / "scroll.mp4", scrolling(300, 96, 128))


@pytest.fixture(scope="module")
def narrow():
    """`--model small` is far smaller, in this process, and a run starts from that."""
    from tests.rigs.worlds import NARROW
    from training.settings import SIZES

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(SIZES, "small", NARROW)
        patch.setattr("workflows.train.USUAL_START", None)
        yield


@pytest.fixture
def full_disk():
    """Within this context no file can grow past `limit` bytes, in child processes either."""
    resource = pytest.importorskip("resource")

    @contextlib.contextmanager
    def limited(limit):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited


class Said(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def refusal(self):
        """The one line of a mistake that the user can mend."""
        progress = re.compile(r".*: \d+%|(tokenizer|actions|dynamics), step .*|note: .*")
        lines = [line for line in self.err.splitlines() if line and not progress.fullmatch(line)]
        assert (self.code, self.out, len(lines)) == (2, "", 1), self
        return lines[0]


@pytest.fixture
def cli(capsys):
    import cli

    def run(*words):
        capsys.readouterr()
        code = cli.main([str(word) for word in words])
        return Said(code, *capsys.readouterr())

    return run
