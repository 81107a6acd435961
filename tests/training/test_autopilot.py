import numpy as np
import pytest
import torch

from benchmarks.autopilot import score
from datasets import open_footage
from models import World
from models.autopilot import Autopilot
from models.environment import DreamEnvironment
from models.policy import Policy
from training.autopilot import PPOSettings, autopilot_stage
from training.distributed import Distributed
from training.loop import Budget, fit
from training.ppo import advantages
from training.trajectories import minibatches
from utils.environment import Step
from utils.errors import WorldletError


@pytest.mark.parametrize("seed", range(40))
def test_every_environment_lands_whole_in_exactly_one_minibatch(seed):
    rng = np.random.default_rng(seed)
    times, count = rng.integers(1, 9), rng.integers(1, 20)
    groups = rng.integers(1, count + 1)
    names = 100 * torch.arange(times)[:, None] + torch.arange(count)
    masks, hidden = torch.from_numpy(rng.random((times, count)) < 0.7), torch.randn(count, 3)
    steps = {"names": names, "masks": masks, "extra": names[..., None, None].repeat(1, 1, 2, 5)}
    batches, seen = list(minibatches(steps, hidden, groups, rng)), []
    for batch in batches:
        members = batch["names"][: len(batch["hidden"])]
        assert batch["names"].tolist() == [100 * t + n for t in range(times) for n in members]
        assert batch["masks"].view(times, -1).equal(masks[:, members])
        assert batch["extra"][:, 1, 4].equal(batch["names"]) and batch["hidden"].equal(
            hidden[members]
        )
        seen += members.tolist()
    sizes = [len(batch["hidden"]) for batch in batches]
    assert sorted(seen) == list(range(count)) and len(sizes) == groups and np.ptp(sizes) <= 1


def test_fewer_environments_than_minibatches_is_refused_with_what_would_work():
    with pytest.raises(WorldletError, match="at least 4 environments, or at most 3 minibatches"):
        PPOSettings(environments=3, minibatches=4)


def test_no_advantage_reaches_across_the_end_of_an_episode():
    rewards, masks = torch.tensor([[1.0], [2], [8]]), torch.tensor([[1.0], [1], [0], [1]])
    assert advantages(rewards, torch.zeros(4, 1), masks, 0.5, 1).flatten().tolist() == [2, 2, 8]


def test_a_mask_makes_the_policy_forget():
    policy = Policy()
    inputs = torch.zeros(1, 1, 3, 32, 32), torch.zeros(1, 1, dtype=torch.long)
    for mask in (0.0, 1.0):
        one, other = (policy(*inputs, torch.tensor([[mask]]), torch.randn(1, 64))[2] for _ in "ab")
        assert one.equal(other) == (not mask)


class Lamp:
    """Pays for the action whose third of the picture is lit."""

    actions = ("a", "b", "c")

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def reset(self):
        self.lit, frame = self.rng.integers(3), np.zeros((33, 33, 3), np.uint8)
        frame[:, 11 * self.lit :][:, :11] = 255
        return frame

    def step(self, action):
        reward = float(action == self.lit)
        return Step(self.reset(), reward)


def test_ppo_learns_in_the_one_loop(tmp_path):
    torch.manual_seed(0)
    stage = autopilot_stage(Policy(), Lamp, PPOSettings(8, 8, 2, discount=0.3))
    history = fit(
        stage, Budget(160), Distributed(torch.device("cpu")), tmp_path / "checkpoint"
    ).history
    assert history[0]["reward"] < 60 < 80 < np.mean([entry["reward"] for entry in history[-12:]])


@pytest.mark.parametrize("game", ["paddles", "bricks", "racer"])
def test_the_shipped_autopilot_beats_random_keys_and_can_drive_the_dream(game):
    flown, random = (
        [score(game, driver, s) for s in range(2)] for driver in ("autopilot", "random")
    )
    assert min(flown) > max(random)
    world = World.from_pretrained(game)
    dream, pilot = DreamEnvironment(world, world.starts[0]), Autopilot.for_game(game)
    frames = [dream.reset()]
    frames += [dream.step(pilot(frames[-1])).frame for _ in range(3)]
    assert np.shape(frames) == (4, 64, 64, 3) and not np.array_equal(frames[0], frames[-1])


def test_record_keeps_the_autopilots_keys_or_says_which_games_have_one(cli, tmp_path):
    words = "--frames", 500, "--json", "--driver"
    flown, random = (
        cli("record", "paddles", tmp_path / f"{d}.h5", *words, d).json
        for d in ("autopilot", "random")
    )
    assert flown["score"] > random["score"] and len(open_footage(flown["out"]).actions) == 499
    assert (
        "These have: bricks, paddles, racer"
        in cli("record", "arcade", tmp_path / "a.h5", *words, "autopilot").refusal
    )
