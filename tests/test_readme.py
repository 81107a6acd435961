"""Runs the README's commands as they stand, in a copy of the project. Its Python is in tests/ui."""

import os
import re
import shlex
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rigs.app import ROOT, running_app
from tests.rigs.hub import WRITE_TOKEN

WITH_MAKE, MAKING, PUBLISHING, WITHOUT_MAKE = (
    block.splitlines()
    for page in ("README.md", "docs/interfaces.md")
    for block in re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
)


@pytest.mark.install
@pytest.mark.skipif(not shutil.which("make") or os.name == "nt", reason="needs make and sh")
@pytest.mark.parametrize("lines", [WITH_MAKE, WITHOUT_MAKE], ids=["make", "plain"])
def test_the_commands_that_run_the_app_and_the_tests(lines, tmp_path):
    """pip finds everything installed already, and pytest is given one quick file."""
    (project := tmp_path / "project").mkdir()
    for path in ROOT.glob("[!.]*"):
        (project / path.name).symlink_to(path)
    settings = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(site.getsitepackages()),
        "PIP_NO_INDEX": "1",
        "PYTEST_ADDOPTS": "-n 0 -p no:cacheprovider tests/utils/test_files.py",
        "MAKEFLAGS": "--old-file=.venv/dev-installed",  # that would download a browser
    }
    serves = next(n for n, line in enumerate(lines) if line.startswith(("make run", "python app")))
    shell = {"python": "sh", "command": ["-ec", "\n".join(lines[: serves + 1])]}
    with running_app(tmp_path, cwd=project, **shell, **settings) as app:
        assert len(app.client().predict(api_name="/games")) == 13
    rest = [line for line in lines[:serves] if "activate" in line] + lines[serves + 1 :]
    done = subprocess.run(
        ["sh", "-ec", "\n".join(rest)], cwd=project, env=os.environ | settings, capture_output=True
    )
    assert done.returncode == 0 and b" passed" in done.stdout, done


def test_the_commands_that_make_and_publish_a_world(cli, hub, video, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_TOKEN", WRITE_TOKEN)
    shutil.copy(video, "play.mp4")
    for line in MAKING + PUBLISHING:
        said = cli(*shlex.split(line.replace("--minutes 30", "--steps 3"))[2:])
        assert said.code == 0, said
    assert Path("site/step.onnx").is_file()
    assert {("you/worlds", "mine/config.json"), ("you/worldlet", "app.py")} <= hub.files.keys()
