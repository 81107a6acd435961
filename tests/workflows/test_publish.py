"""push and deploy, through the real Hub client; and installing the wheel."""

import hashlib
import logging
import os
import shutil
import site
import subprocess
import sys
import venv
import zipfile

import numpy as np
import pytest

from models import World, storage
from tests.rigs.app import ROOT, running_app
from tests.rigs.footage import scrolling, write_video
from tests.rigs.hub import READ_TOKEN, WRITE_TOKEN
from workflows.publish import space_files


@pytest.fixture
def token(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", WRITE_TOKEN)


def test_a_pushed_world_opens_from_its_repo(cli, hub, token, coinrun, coinrun_world):
    said = cli("push", "coinrun", "me/pushed", "--json").json
    assert said["url"] == f"{hub.url}/me/pushed" and "README.md" in said["files"]
    dreams = [
        world.rollout(coinrun[9000:9004], ["right"] * 3)
        for world in (World.from_pretrained("me/pushed"), coinrun_world)
    ]
    assert np.array_equal(*dreams)


def test_the_owners_repo_gives_a_game_its_default_world(cli, token, monkeypatch, tmp_path):
    assert cli("push", "paddles", "me/worlds", "--folder", "Racer").code == 0
    monkeypatch.setenv("WORLDLET_MODEL_REPO", "me/worlds")
    said = cli("rollout", "racer", "--frames", 1, "--out", tmp_path / "a.npz", "--json").json
    assert said["actions"][0] in ("none", "up", "down") and said["action_source"] == "inferred"
    monkeypatch.setenv("WORLDLET_MODEL_REPO", str(tmp_path))
    assert "holds no world" in cli("info", "base").refusal


@pytest.mark.parametrize("words", [("push", "base", "me/dry"), ("deploy", "me/dry")])
def test_a_dry_run_needs_no_token_and_sends_nothing(cli, hub, words):
    said = cli(*words, "--dry-run")
    assert said.code == 0 and "model.safetensors" in said.out and "Would upload" in said.out
    assert not hub.posts


@pytest.mark.parametrize("words", [("push", "base", "me/new"), ("deploy", "me/new")])
@pytest.mark.parametrize(
    ("secret", "cause"),
    [
        ("", "no Hub token"),
        (READ_TOKEN, "no write access"),
        ("hf_unknown0123456789", "does not accept the token"),
        ("hf_with aSpace01234", "odd character"),
    ],
)
def test_a_bad_token_is_refused_and_never_shown(
    cli, hub, monkeypatch, caplog, words, secret, cause
):
    monkeypatch.setenv("HF_TOKEN", secret)
    with caplog.at_level(logging.INFO):
        refusal = cli(*words).refusal
    assert cause in refusal and "hf_" not in refusal + caplog.text and "me/new" not in hub.repos


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("push", "base", "nameless"), "OWNER/NAME"),
        (("push", "nothing", "me/x"), "Unknown world"),
        (("push", "base", "me/x", "--folder", "../up"), "folder's name"),
        (("deploy", "me/x", "--hardware", "abacus"), "cpu-basic"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(cli, hub, token, words, cause):
    assert cause in cli(*words).refusal and not hub.posts


@pytest.mark.install
def test_what_deploy_uploads_runs_in_an_empty_folder_with_the_owners_worlds(
    cli, hub, token, tmp_path
):
    assert cli("deploy", "me/space").code == 0
    assert (hub.repos["me/space"]["sdk"], hub.repos["me/space"]["hardware"]) == (
        "gradio",
        "zero-a10g",
    )
    for name in ("ui/gone.py", "notes.txt"):
        hub.files["me/space", name] = ROOT / "LICENSE"
    assert cli("deploy", "me/space", "--hardware", "cpu-basic").code == 0
    assert hub.repos["me/space"]["hardware"] == "cpu-basic"
    files = {name: path for (repo, name), path in hub.files.items() if repo == "me/space"}
    assert "notes.txt" in files and "ui/gone.py" not in files
    assert not [name for name in files if name.startswith(("tests", "bench", "."))]
    for name, path in files.items():
        (tmp_path / "space" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "space" / name)
    # What only the tests need cannot be imported.
    (tmp_path / "barred").mkdir()
    for name in ("pytest", "playwright", "procgen", "crafter", "vizdoom", "hatchling", "tests"):
        (tmp_path / "barred" / f"{name}.py").write_text("raise ImportError")
    shutil.copytree(storage.SHIPPED / "paddles", tmp_path / "worlds" / "pong")
    (tmp_path / "worlds" / "broken").mkdir()
    (tmp_path / "worlds" / "broken" / "config.json").write_text("{")
    settings = {"PYTHONPATH": tmp_path / "barred", "WORLDLET_MODEL_REPO": tmp_path / "worlds"}
    with running_app(tmp_path, cwd=tmp_path / "space", **settings) as app:
        client = app.client()
        assert len(client.predict("coinrun", 2, api_name="/rollout")[1]["psnr"]) == 2
        assert {g["name"]: g["world"] for g in client.predict(api_name="/games")}["pong"] == "pong"
        assert "broken has a damaged config.json" in str(client.config)


@pytest.mark.install
def test_the_wheel_installs_under_one_name_and_works_outside_the_checkout(tmp_path):
    def run(*words, cwd=tmp_path):
        clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(
            list(map(str, words)), cwd=cwd, env=clean, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--quiet")
    run(sys.executable, "-m", "pip", "wheel", *offline, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"worldlet"}

    # A new environment that borrows this one's libraries, and has a `datasets` of someone else's.
    venv.create(tmp_path / "env")
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    python, (packages,) = scripts / "python", (tmp_path / "env").rglob("site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    (packages / "datasets.py").write_text("THEIRS = True")
    run(python, "-m", "pip", "install", *offline, wheel)

    run(scripts / "worldlet", "rollout", "coinrun", "--frames", 2, "--out", "a.gif")
    script = (
        "import datasets, hashlib; from worldlet.models import World; "
        "from worldlet.workflows.publish import space_files; "
        "print(datasets.THEIRS, World.from_pretrained('racer').actions[1], "
        "hashlib.sha1(b''.join(space_files().values())).hexdigest())"
    )
    here = hashlib.sha1(b"".join(space_files().values())).hexdigest()
    assert run(python, "-c", script).split() == ["True", "left", here]
    serve = {"python": scripts / "worldlet", "command": ["serve"], "PYTHONPATH": ""}
    with running_app(tmp_path, cwd=tmp_path, **serve) as app:
        assert app.client().predict("coinrun", api_name="/reconstruct")[1]["world"] == "coinrun"


@pytest.mark.parametrize("words", ["push paddles me/{}", "deploy me/{} --static paddles"])
def test_real_frames_go_into_a_private_repo_unless_asked(cli, hub, token, words):
    closed, opened = (f"{words[:4]}-{name}" for name in ("closed", "open"))
    said = cli(*words.format(closed).split())
    assert hub.is_private(f"me/{closed}") and "real frames" in said.out and "private" in said.out
    assert "anyone can see" in cli(*words.format(opened).split(), "--public").out
    assert not hub.is_private(f"me/{opened}")
    hub.posts.clear()
    assert "public already" in cli(*words.format(opened).split(), "--private").refusal
    assert "not both" in cli(*words.format(closed).split(), "--private", "--public").refusal
    assert not hub.posts and cli(*words.format(closed).split()).code == 0


@pytest.mark.parametrize(
    "words",
    ["push paddles {}", "push paddles {} --folder mine", "deploy {}", "deploy {} --static paddles"],
)
@pytest.mark.parametrize("file", ["config.json", "utils/my_helper.py", "index.html"])
def test_a_repo_that_holds_something_else_is_refused(cli, hub, token, tmp_path, words, file):
    (tmp_path / "theirs").write_text('{"model_type": "gpt2"}')
    hub.files[repo := f"me/{tmp_path.name}", file] = tmp_path / "theirs"
    assert "holds something else" in cli(*words.format(repo).split()).refusal and not hub.posts


def test_a_repo_that_was_only_just_made_on_the_hub_is_taken(cli, hub, token, tmp_path):
    for repo, text in (("me/fresh", ""), ("me/described", "# My notes")):
        (readme := tmp_path / repo[3:]).write_text(f"---\nlicense: mit\n---\n{text}")
        hub.files[repo, "README.md"] = hub.files[repo, ".gitattributes"] = readme
        assert cli("push", "paddles", repo).code == (2 if text else 0)


def test_deploy_keeps_the_hardware_and_a_dry_run_lists_what_would_go(cli, hub, token, monkeypatch):
    code = {name: data for name, data in space_files().items() if name.endswith((".py", ".md"))}
    assert {"cli.py", "docs/hosting.md"} <= code.keys()
    monkeypatch.setattr("workflows.publish.space_files", lambda: code)
    assert cli("deploy", "me/app", "--hardware", "t4-small").code == 0
    for name in ("ui/gone.py", "assets/worlds/gone/config.json", "notes.txt"):
        hub.files["me/app", name] = ROOT / "LICENSE"
    listed = cli("deploy", "me/app", "--dry-run").out
    assert "would delete  ui/gone.py" in listed and ("me/app", "ui/gone.py") in hub.files
    deleted = cli("deploy", "me/app", "--json").json["deleted"]
    assert deleted == ["assets/worlds/gone/config.json", "ui/gone.py"]
    assert hub.repos["me/app"]["hardware"] == "t4-small" and ("me/app", "notes.txt") in hub.files


def test_no_local_path_reaches_a_card(cli, hub, token, narrow, tmp_path, monkeypatch):
    (secret := tmp_path / "secret folder").mkdir()
    write_video(secret / "a.mp4", scrolling(120, 16, 16), fps=15)
    (secret / "keys.csv").write_text("action\n" + "_u_\nleft\n" * 60)
    monkeypatch.chdir(tmp_path)
    words = f"--actions={secret}/keys.csv", f"--out={secret}/w", "--steps", 3, "--size", 16
    assert cli("train", "secret folder/a.mp4", *words).code == 0
    card = (secret / "w/README.md").read_text("utf-8")
    assert "train a.mp4 --actions=keys.csv --out=w" in card and "secret" not in card
    assert r"| \_u\_ |" in card
    (secret / "w/README.md").write_text(
        card.replace("=keys.csv", "=/home/secret/keys.csv"), "utf-8"
    )
    assert cli("push", secret / "w", "me/carded").code == 0
    assert hub.files["me/carded", "README.md"].read_text("utf-8") == card
