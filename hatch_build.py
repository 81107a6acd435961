"""Builds the wheel as one package, so that `datasets`, `models` and `utils` shadow nothing."""

import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGES = ("utils", "datasets", "models", "evaluation", "training", "workflows", "ui")
# `deploy` uploads these
FILES = ("app.py", "cli.py", "requirements.txt", "README.md", "CHANGELOG.md", "LICENSE")
OUR_IMPORT = re.compile(rf"^(\s*from )((?:{'|'.join(PACKAGES)})\b[\w.]* import )", re.MULTILINE)


class UnderOneName(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("worldlet has no editable install. In a clone, run python cli.py.")
        self._copy = Path(tempfile.mkdtemp())
        for name in (*PACKAGES, "assets", "docs"):
            litter = shutil.ignore_patterns("__pycache__", ".*")
            shutil.copytree(Path(self.root, name), self._copy / name, ignore=litter)
        for name in FILES:
            shutil.copy(Path(self.root, name), self._copy / name)
        for path in self._copy.rglob("*.py"):
            path.write_bytes(OUR_IMPORT.sub(r"\1worldlet.\2", path.read_bytes().decode()).encode())
        (self._copy / "__init__.py").touch()
        build_data["force_include"][str(self._copy)] = "worldlet"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._copy)
