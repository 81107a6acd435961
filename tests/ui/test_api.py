"""Every endpoint, through gradio_client and the real server."""

import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import h5py
import httpx
import numpy as np
import pytest
from gradio_client import handle_file
from gradio_client.exceptions import AppError
from PIL import Image

from datasets import open_footage
from models.readers.tinyworlds.checkpoints import PARTS, find_checkpoints
from models.storage import SONIC_FILES, TINYWORLDS_MODELS
from tests.rigs.app import ROOT
from tests.rigs.footage import numbered, write_tinyworlds, write_video
from tests.rigs.tinyworlds import write_checkpoints
from ui import files
from ui.uploads import open_upload
from utils.frames import psnr


def test_games_and_worlds_are_listed_without_the_hub(client, hub):
    games = {game["name"]: game for game in client.predict(api_name="/games")}
    assert list(games)[:8] == [
        "coinrun",
        "paddles",
        "racer",
        "crafter",
        "freedoom",
        "bricks",
        "bigfish",
        "miner",
    ]
    assert list(games)[8:] == ["pong", "sonic", "pole_position", "picodoom", "zelda"]
    assert {"name", "title", "source", "fps", "actions", "world"} == games["zelda"].keys()
    assert (games["picodoom"]["fps"], games["picodoom"]["world"], games["coinrun"]["world"]) == (
        30,
        "base",
        "coinrun",
    )
    worlds = {world["name"]: world for world in client.predict(api_name="/worlds")}
    assert (worlds["coinrun"]["trained_on"], worlds["coinrun"]["fps"], worlds["base"]["fps"]) == (
        ["coinrun"],
        15,
        None,
    )
    assert worlds["coinrun"]["actions"] == games["coinrun"]["actions"] and not hub.sent


def test_only_the_promised_endpoints_are_public_with_their_defaults(client):
    endpoints = client.view_api(return_format="dict")["named_endpoints"]
    names = "games worlds reconstruct rollout tokenize create_world"
    assert set(endpoints) == {f"/{name}" for name in names.split()}
    arguments = {
        p["parameter_name"]: p["parameter_default"] for p in endpoints["/rollout"]["parameters"]
    }
    assert list(arguments.items()) == [
        ("game", None),
        ("num_frames", 16),
        ("fps", None),
        ("actions", ""),
        ("seed", 0),
        ("world", ""),
        ("format", "mp4"),
    ]


def test_reconstruct_gives_a_picture_or_the_arrays(client, coinrun):
    picture, summary = client.predict("coinrun", api_name="/reconstruct")
    assert Image.open(picture).format == "PNG" and summary["psnr"] > summary["baseline_psnr"] + 10
    assert (summary["stride"], summary["bits_per_token"], summary["world"], summary["device"]) == (
        1,
        16,
        "coinrun",
        "cpu",
    )
    saved = np.load(client.predict("CoinRun", format="npz", api_name="/reconstruct")[0])
    assert psnr(saved["reconstruction"], coinrun[saved["frame_indices"]]) == summary["psnr"]


def test_rollout_gives_a_video_and_a_list_per_step(client):
    file, summary = client.predict(
        "coinrun", 6, actions="right*2, jump, none*2", api_name="/rollout"
    )
    assert summary["actions"] == ["right", "right", "jump", "none", "none", "none"]
    assert len(summary["psnr"]) == len(summary["baseline_psnr"]) == 6
    with av.open(file) as video:
        assert (video.streams.video[0].codec_context.name, video.streams.video[0].frames) == (
            "h264",
            7,
        )


def test_tokenize_gives_the_tokens_of_every_frame(client, video, base_world):
    tokens = np.load(client.predict(handle_file(video), api_name="/tokenize"))["tokens"]
    assert np.array_equal(tokens, base_world.encode(open_footage(video)[:]))


def test_a_stalled_download_ends_in_a_message_and_holds_up_nobody_else(app, hub):
    hub.faults["picodoom_frames.h5"] = "stall"
    visitor, other = app.client(), app.client()
    stalled = [visitor.submit("picodoom", api_name="/reconstruct") for _ in range(4)]
    assert hub.stalling.wait(120)
    for game in ("coinrun", "pong"):
        assert other.predict(game, api_name="/reconstruct")[1]["psnr"] > 20
    for job in stalled:
        with pytest.raises(AppError, match=r"picodoom.*sent nothing for 10 seconds"):
            job.result()
    hub.reset()
    assert visitor.predict("picodoom", api_name="/reconstruct")[1]["stride"] == 2


def test_a_short_call_passes_long_ones_and_those_are_dropped_with_their_client(app, client):
    def finished():
        return len(list((app.folder / "gradio").rglob("freedoom-rollout.npz")))

    with app.vanishing_client(
        "rollout", *[["freedoom", 256, None, "", 0, "", "npz"]] * 10
    ) as events:
        assert any("Dreaming" in str(event) for event in events)
        client.predict("coinrun", api_name="/reconstruct")
        assert not finished()
    client.predict(
        "freedoom", 32, format="npz", api_name="/rollout"
    )  # it waits for a long job's turn
    client.predict("freedoom", 32, format="npz", api_name="/rollout")
    assert finished() == 2


def test_the_first_page_is_compressed(app):
    answer = httpx.get(app.url)
    assert answer.num_bytes_downloaded < len(answer.content) / 2


def test_a_failed_download_names_the_game_and_can_be_tried_again(client, hub, published):
    hub.faults["zelda_frames.h5"] = "cut"
    with pytest.raises(AppError, match=r"zelda.*broke off"):
        client.predict("zelda", api_name="/rollout")
    hub.reset()
    file, summary = client.predict("zelda", 2, format="npz", api_name="/rollout")
    saved = np.load(file)
    with h5py.File(published["zelda"]) as zelda:
        assert np.array_equal(saved["truth"], zelda["frames"][saved["frame_indices"]])
    assert (summary["world"], summary["action_source"], summary["stride"]) == (
        "base",
        "inferred",
        4,
    )
    assert hub.sent["zelda_frames.h5"] < 0.05 * published["zelda"].stat().st_size


def test_eight_clients_at_once_get_the_same_answers_as_one(app):
    def ask(client, number):
        game = ("coinrun", "pole_position")[number % 2]
        answers = [
            client.predict(game, 3, seed=number // 4, format="npz", api_name=name)
            for name in ("/rollout", "/reconstruct")
        ]
        return [
            (summary, {k: v.tobytes() for k, v in np.load(file).items()})
            for file, summary in answers
        ]

    clients = [app.client() for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(ask, clients, range(8)))
    assert together == [ask(clients[0], number) for number in range(8)]
    assert together[0] != together[4]


@pytest.mark.parametrize(
    ("endpoint", "arguments", "cause"),
    [
        ("/reconstruct", {"game": "tetris"}, "'tetris'.*coinrun, paddles"),
        ("/reconstruct", {"game": "assets/footage/coinrun.mp4"}, "Unknown game 'assets"),
        ("/reconstruct", {"game": None}, "Unknown game None"),
        ("/reconstruct", {"world": "assets/worlds/base"}, "Unknown world 'assets"),
        ("/reconstruct", {"world": "some/repo"}, "Unknown world 'some/repo'"),
        ("/reconstruct", {"num_frames": 33}, "1 to 32, not 33"),
        ("/reconstruct", {"num_frames": "four"}, "'four'"),
        ("/reconstruct", {"fps": 0}, "fps.*not 0"),
        ("/reconstruct", {"fps": 1000}, "fps.*not 1000"),
        ("/reconstruct", {"format": "../x"}, "png or npz"),
        ("/reconstruct", {"game": "coinrun", "num_frames": 32, "fps": 1}, "coinrun is too short"),
        ("/rollout", {"num_frames": 257}, "1 to 256, not 257"),
        ("/rollout", {"game": "coinrun", "num_frames": 200, "fps": 5}, "600 steps.*256"),
        ("/rollout", {"actions": "right*8, fly"}, "'fly'"),
        ("/rollout", {"seed": -3}, "seed.*-3"),
    ],
)
def test_a_bad_value_is_named_before_any_download(client, hub, endpoint, arguments, cause):
    with pytest.raises(AppError, match=cause):
        client.predict(**{"game": "sonic"} | arguments, api_name=endpoint)
    assert not hub.sent


def test_tokenize_opens_nothing_but_an_upload(client, hub, video, tmp_path):
    hub.files["some/one", "a.mp4"] = video
    url = f"{hub.url}/some/one/resolve/main/a.mp4"
    for sent in (str(video), handle_file(url), None):
        with pytest.raises(AppError, match="must be a file uploaded"):
            client.predict(sent, api_name="/tokenize")
    with pytest.raises(AppError, match=r"must be a file uploaded|not in the cache folder"):
        client.predict({"path": str(video)}, api_name="/tokenize")
    (tmp_path / "list.m3u8").write_text(
        f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{url}\n#EXT-X-ENDLIST\n"
    )
    with h5py.File(tmp_path / "link.h5", "w") as file:
        file["frames"] = h5py.ExternalLink(
            write_tinyworlds(tmp_path / "other.h5", numbered(4)), "frames"
        )
    for name, cause in (("list.m3u8", "is a playlist"), ("link.h5", "outside the file")):
        with pytest.raises(AppError, match=f"{name}.*{cause}"):
            client.predict(handle_file(tmp_path / name), api_name="/tokenize")
    assert not hub.sent


def test_an_upload_over_the_limit_is_refused(client, tmp_path):
    (tmp_path / "large.mp4").write_bytes(bytes(6 * 2**20))
    with pytest.raises(ValueError, match="exceeds the maximum file size"):
        client.predict(handle_file(tmp_path / "large.mp4"), api_name="/tokenize")


def test_only_ten_minutes_of_an_upload_are_used_and_it_is_deleted_in_time(
    tmp_path, empty_cache, monkeypatch
):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "gradio"))
    footage = open_upload(write_video(tmp_path / "long.mp4", numbered(700), fps=1))
    assert len(footage) == 600 and "first 10 minutes of long.mp4" in footage.facts.note
    old, new = files.result_path("a").parent, files.result_path("b").parent
    for path in (old, footage.path):
        os.utime(path, (time.time() - 60 * files.kept_minutes() - 1,) * 2)
    files.sweep()
    assert [Path(path).exists() for path in (old, footage.path, new)] == [False, False, True]


@pytest.mark.parametrize("page", ["README.md", "docs/interfaces.md"])
def test_the_docs_client_snippets_run(app, video, page):
    snippet = re.search(
        r"```python\n(from gradio_client.*?)```", (ROOT / page).read_text("utf-8"), re.S
    )[1]
    names = {}
    exec(
        snippet.replace("http://127.0.0.1:7860", app.url).replace("play.mp4", video.as_posix()),
        names,
    )
    assert Path(names["video"]).stat().st_size and len(names["scores"]["psnr"]) == 16


@pytest.mark.skipif(not shutil.which("curl"), reason="needs cURL")
def test_the_manuals_curl_example_runs_in_bash(app):
    manual = (ROOT / "docs/interfaces.md").read_text("utf-8")
    command = re.search(r"```bash\n(.*?)```", manual, re.S)[1]
    words = ["bash", "-c", command.replace("http://127.0.0.1:7860", app.url)]
    assert "coinrun-rollout.mp4" in subprocess.check_output(words, text=True, timeout=300)


def test_tinyworlds_sonic_is_fetched_when_first_asked_for(client, hub, tmp_path):
    assert client.predict(api_name="/worlds")[-1]["name"] == "tinyworlds-sonic" and not hub.sent
    with pytest.raises(AppError, match="no repo AlmondGod/tinyworlds-models"):
        client.predict("coinrun", world="tinyworlds-sonic", api_name="/reconstruct")
    written = find_checkpoints(write_checkpoints(tmp_path))
    for name, part in zip(SONIC_FILES, PARTS, strict=True):
        hub.files[TINYWORLDS_MODELS, name] = written[part]
    summary = client.predict("coinrun", 2, world="tinyworlds-sonic", api_name="/rollout")[1]
    assert len(summary["psnr"]) == 2 and "may have trained on these frames" in summary["notes"][0]
