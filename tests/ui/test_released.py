"""The endpoints and routes released with c86d3bc, as a user's program calls them."""

import pytest

from tests.rigs.player import Player

PARAMETERS = {
    "/games": "",
    "/worlds": "",
    "/reconstruct": "game num_frames fps seed world format",
    "/rollout": "game num_frames fps actions seed world format",
    "/tokenize": "video world",
    "/create_world": "video seconds",
}


def test_each_endpoint_takes_its_arguments_in_their_order(client):
    described = client.view_api(print_info=False, return_format="dict")["named_endpoints"]
    for endpoint, names in PARAMETERS.items():
        found = [each["parameter_name"] for each in described[endpoint]["parameters"]]
        assert found[: len(names.split())] == names.split()


def test_the_endpoints_answer_with_the_fields_that_they_had(client):
    game = client.predict(api_name="/games")[0]
    assert game.keys() >= {"name", "title", "source", "fps", "actions", "world"}
    assert client.predict(api_name="/worlds")[0].keys() >= {"name", "trained_on", "actions", "fps"}
    both = {"psnr", "baseline_psnr", "stride", "fps", "world", "device", "notes", "held_out"}
    summary = client.predict("paddles", 2, 15, 1, "paddles", "npz", api_name="/reconstruct")[1]
    assert summary.keys() >= both | {"bits_per_token"}
    summary = client.predict("paddles", 2, 15, "up*2", 1, "paddles", "gif", api_name="/rollout")[1]
    played = {"actions", "inferred_actions", "recorded_actions", "action_source"}
    assert summary.keys() >= both | played


@pytest.mark.parametrize("choice", ["paddles", "coinrun"])
def test_the_play_routes_open_steer_stream_and_save(app, choice):
    player = Player(app.url, choice, seed=1)
    assert player.game.keys() >= {"ticket", "keys", "fps", "temperature", "picture", "autopilot"}
    player.hold("ArrowUp", temperature=0.5)
    player.wait_for_seat()
    assert player.first_event().keys() >= {"order", "due", "action", "picture"}
    assert b"ftyp" in player.ask(f"{player.ticket}/clip")[:16]
