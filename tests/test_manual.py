"""Runs the manual's shell commands, page by page, with small budgets."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from datasets import import_footage
from evaluation.evaluate import Effort
from models.readers.tinyworlds.checkpoints import PARTS, find_checkpoints
from models.storage import SONIC_FILES, TINYWORLDS_MODELS
from tests.rigs.app import ROOT
from tests.rigs.desktop import desktop
from tests.rigs.footage import scrolling, write_video
from tests.rigs.hub import WRITE_TOKEN
from tests.rigs.tinyworlds import write_checkpoints
from tests.rigs.worlds import random_world
from workflows import recipes

ELSEWHERE = {
    "changing-the-model": "models/test_trunk.py",
    "gymnasium": "workflows/test_own_game.py",
    "interfaces": "test_readme.py",
}
BLOCK = re.compile(r"```sh\n(.*?)```", re.S)
BRIEF = Effort(4, 0, last_step=4)


def long_video(request):
    write_video(Path("play.mp4"), scrolling(1000, 48, 64))


def a_world(request):
    random_world().save("worlds/mine")


def tinyworlds(request):
    """With caches of its own, as other tests watch the first download of these files."""
    hub, patch, cache, _ = map(
        request.getfixturevalue, ("hub", "monkeypatch", "empty_cache", "published")
    )
    patch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache / "hub"))
    written = find_checkpoints(write_checkpoints(Path("results/my_run").resolve()))
    for name, part in zip(SONIC_FILES, PARTS, strict=True):
        patch.setitem(hub.files, (TINYWORLDS_MODELS, name), written[part])


def footage_and_a_short_recipe(request):
    pytest.importorskip("procgen", reason="needs `make recorder`")
    import_footage(shutil.copy(request.getfixturevalue("video"), "play.mp4"), "play.h5", size=16)
    short = recipes.Recipe([recipes.Recording("coinrun", 300, 1)], minutes=0.01)
    request.getfixturevalue("monkeypatch").setitem(recipes.RECIPES, "coinrun", short)


# What a page's reader has at hand, and what its commands leave: in the folder, or on the Hub.
PAGES = {
    "footage": (long_video, ["play.h5"]),
    "hosting": (a_world, ["reader/worldlet/app.py", "reader/worlds/mine/config.json"]),
    "playing": (None, ["site/index.html", "reader/paddles/step.onnx"]),
    "tinyworlds": (tinyworlds, ["sonic.mp4"]),
    "training": (footage_and_a_short_recipe, ["dream.mp4", "both.mp4", "runs/coinrun/README.md"]),
    "your-game": (None, ["site/step.onnx"]),
}


def record_the_screen(out):
    if not shutil.which("Xvfb"):
        pytest.skip("needs Xvfb")
    brief = Path(out).resolve(), "--region", "0,0,320,192", "--frames", 120, "--size", 16
    with desktop(0, 0, 320, 192) as home, home.playing(), home.record(*brief) as recorder:
        told = recorder.communicate()[1]
    assert recorder.returncode == 0, told


def torchrun(words):
    shutil.rmtree(words[words.index("--out") + 1])  # the page's first example has taken it
    words = [str(ROOT / word) if word == "cli.py" else word for word in words]
    subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", "--standalone", *words], check=True
    )


@pytest.mark.parametrize("page", PAGES)
def test_each_command_runs(page, cli, hub, narrow, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_TOKEN", WRITE_TOKEN)
    monkeypatch.setattr(Effort, "fitting", lambda world: BRIEF)
    monkeypatch.setattr(recipes, "IN_FULL", BRIEF)
    prepare, results = PAGES[page]
    if prepare:
        prepare(request)
    text = "".join(BLOCK.findall((ROOT / f"docs/{page}.md").read_text("utf-8")))
    text = re.sub(r"--minutes \d+", "--steps 3 --size 16", text).replace("node 4", "node 2")
    for line in text.replace(" you/", " reader/").splitlines():  # the README has the same repos
        match shlex.split(line):
            case ["make", _]:
                assert line in (ROOT / ".ci/run").read_text().splitlines()
            case ["torchrun", *words]:
                torchrun(words)
            case ["python", "cli.py", "record", "screen", out]:
                record_the_screen(out)
            case ["python", "cli.py", *words]:
                assert (said := cli(*words)).code == 0, (line, said.err)
            case _:
                pytest.fail(f"Nothing runs {line}")
    on_the_hub = set(map("/".join, hub.files))
    assert [name for name in results if not (name in on_the_hub or Path(name).is_file())] == []


def test_no_page_with_commands_is_left_out():
    pages = {p.stem for p in (ROOT / "docs").glob("*.md") if BLOCK.search(p.read_text("utf-8"))}
    assert pages == {*PAGES, *ELSEWHERE}
    for page, test in ELSEWHERE.items():
        assert f"docs/{page}.md" in (ROOT / "tests" / test).read_text("utf-8")
