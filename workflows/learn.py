"""An agent learns a real game in its dream, in rounds as in SimPLe (Kaiser et al., 2020): it plays
the real game, the world trains on all the footage so far, and the agent trains in that world.

Each part of a round writes a folder or a file of its own, and resumes as its command does.
"""

import json
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from datasets.footage import totals_between
from datasets.opening import open_footage
from evaluation.evaluate import AFTER_TRAINING, CONTROL_STEP, Effort
from models.autopilot import AGENT
from models.storage import WEIGHTS, read_files
from training.agent import AgentSettings
from training.settings import Settings, check_budget
from training.watch import Say
from utils.errors import WorldletError, whole_number
from utils.figures import sheet
from utils.files import write_files, write_json, write_text
from utils.options import option
from utils.outputs import check_resumable, read_run, sole_writer
from utils.progress import Report, silent
from workflows.agent import NothingToLearn, train_agent
from workflows.outputs import ROUNDS
from workflows.record import find_simulator, record
from workflows.train import train

CURVE = "curve.svg"
MINUTES = 60
WORLD_SHARE = 0.62  # of the training; the agent has the rest
FIRST_ROUND = 2  # it has so many times the steps and the world's training of each other round
HEAD_START = 0.45  # later rounds go on with the codes at their full price, and few crops
HORIZON = 32  # a young world stays true only briefly
FEWEST_STEPS, FEWEST_UPDATES = 100, 10  # in a round
_BRIEF = Effort(windows=40, long_dreams=0, last_step=CONTROL_STEP, late_dreams=1)

Round = dict[str, Any]


@dataclass(frozen=True)
class Plan:
    game: str
    steps: int = option(100_000, "of the real game, in all", type=int)
    minutes: float | None = option(None, f"the whole run's time (default: {MINUTES})", type=float)
    updates: int | None = option(None, "instead: training steps; exactly repeatable", type=int)
    rounds: int = option(8, "of playing and training", type=int)
    seed: int = option(0, "of the games, the weights and every draw", type=int)
    size: int = option(64, "side of the frames", type=int)
    # From random weights, as the general world's wide tokenizer makes a dream a third slower.
    model: str = option("small", "the world's: small, medium or large")
    agent: dict[str, Any] = field(default_factory=dict)  # of `AgentSettings`
    arguments: dict[str, Any] = field(default_factory=dict)  # a Gymnasium environment's own

    def __post_init__(self) -> None:
        parts = whole_number("rounds", self.rounds, 1, 99) + FIRST_ROUND - 1
        whole_number("steps", self.steps, FEWEST_STEPS * parts)
        whole_number("seed", self.seed, 0, 10**7)
        check_budget(self.minutes, self.updates, FEWEST_UPDATES * parts, "updates")
        Settings(size=self.size, model=self.model)  # which checks them

    @property
    def agent_options(self) -> dict[str, Any]:
        return {"horizon": HORIZON} | self.agent

    @property
    def edges(self) -> np.ndarray:
        """The share of the real steps, and of the world's training, before and after each round."""
        return np.r_[0, FIRST_ROUND + np.arange(self.rounds)] / (FIRST_ROUND + self.rounds - 1)

    @property
    def shares(self) -> np.ndarray:
        """[rounds, 2]: of all the training, for the world and for the agent."""
        of_agent = np.full(self.rounds, (1 - WORLD_SHARE) / self.rounds)
        return np.c_[WORLD_SHARE * np.diff(self.edges), of_agent]


def learn(
    plan: Plan,
    out: Path,
    *,
    resume: bool = False,
    began: float | None = None,
    say: Say | None = None,
    report: Report = silent,
) -> dict[str, Any]:
    """`began` is the `time.monotonic` from which the minutes count."""
    with sole_writer(out):
        run = _Learning(plan, out, read_run(out, ROUNDS, resume), began or time.monotonic(), report)
        for number in range(len(run.state["rounds"]), plan.rounds):
            done = run.play_round(number)
            if say:
                say(describe_round(done))
        shutil.rmtree(out / "checkpoints", ignore_errors=True)
    if not (out / "agent").exists():
        raise WorldletError(f"{run.state['rounds'][-1]['note']} The world is in {out / 'world'}.")
    return {"out": str(out), "rounds": run.state["rounds"], "seconds": run.state["seconds"]}


def describe_round(done: Round) -> str:
    played, count = "no episode finished", len(done["returns"])
    if count:
        episodes = f"{count} episode{'s' * (count > 1)}"
        played = f"a real score of {np.mean(done['returns']):.2f} in {episodes}"
    after = done["note"] or f"The agent then dreamed {done['dreamed_reward']:.2f} in 100 steps."
    return f"Round {done['round']}, to real step {done['steps']:,}: {played}. {after}"


class _Learning:
    def __init__(
        self, plan: Plan, out: Path, state: dict[str, Any], began: float, report: Report
    ) -> None:
        self._plan, self._out, self._noted, self._report = plan, out, began, report
        asked = (
            vars(plan)
            | vars(AgentSettings(**plan.agent_options))
            | {"arguments": repr(plan.arguments), "agent": None}
        )
        check_resumable(out, state.get("asked", {}), asked)
        find_simulator(plan.game, 0, plan.size, plan.arguments, 1)  # before anything is written
        self.state = state or {"asked": asked, "seconds": 0, "parts": {}, "rounds": []}
        self._note()

    def play_round(self, number: int) -> Round:
        plan, out = self._plan, self._out
        footages = [out / "footage" / f"round-{n + 1}.h5" for n in range(number, -1, -1)]
        work, before = (out / "checkpoints" / f"round-{n}" for n in (number + 1, number))
        steps = np.round(plan.edges * plan.steps).astype(int)
        seed, last = 100 * plan.seed + number, number + 1 == plan.rounds
        player = before / "agent" if (before / "agent" / AGENT).exists() else None

        def report(doing: str, share: float | None) -> None:
            self._report(f"Round {number + 1} of {plan.rounds}. {doing}", share)

        def train_world(minutes: float | None, updates: int | None) -> None:
            settings = Settings(
                minutes,
                updates,
                start=str(before / "world") if number else None,
                ratios=tuple(np.diff(steps)[number::-1].tolist()),
                seed=seed,
                scored=False,
                head_start=HEAD_START if number else 0,
                model=plan.model,
                stage="dynamics" if number else None,
            )
            options: dict[str, Any] = {"effort": AFTER_TRAINING if last else _BRIEF, "resume": True}
            train(
                footages, work / "world", settings, score_on=footages[0], report=report, **options
            )

        def train_player(minutes: float | None, updates: int | None) -> None:
            options: dict[str, Any] = plan.agent_options | {"resume": True}
            options |= {"steps": updates, "footage": footages, "start": player}
            if not (work / "agent" / AGENT).exists():
                train_agent(work / "world", work / "agent", minutes, seed, report, **options)

        if not footages[0].exists():
            record(
                plan.game,
                footages[0],
                frames=int(steps[number + 1] - steps[number]) + 1,
                seed=seed,
                driver=str(player or "random"),
                size=plan.size,
                arguments=plan.arguments,
                report=report,
            )
        done = {"round": number + 1, "steps": int(steps[number + 1]), "note": ""}
        done["returns"] = _returns(footages[0])
        self._spend(2 * number, train_world)
        try:
            self._spend(2 * number + 1, train_player)
            facts = json.loads((work / "agent" / AGENT).read_bytes())
            done["dreamed_reward"] = facts["dreamed_reward"][-1]
        except NothingToLearn as error:  # more footage and more training may yet bring a reward
            done["note"] = str(error)
            if player:
                write_files(work / "agent", _stored_agent(player))
        self._keep(done, work)
        shutil.rmtree(before, ignore_errors=True)
        return done

    def _spend(self, part: int, work: Callable[[float | None, int | None], None]) -> None:
        """Each part gets its share of the minutes that are left, and the same again if resumed."""
        plan, shares, given = self._plan, self._plan.shares.ravel(), self.state["parts"]
        if plan.updates:
            return work(None, round(plan.updates * shares[part]))
        if str(part) not in given:
            self._note()
            whole = plan.minutes or MINUTES
            left = max(whole - self.state["seconds"] / 60, whole * shares[part:].sum() / 4)
            minutes = float(left * shares[part] / shares[part:].sum())
            given[str(part)] = minutes, self.state["seconds"] + 60 * minutes
            self._note()
        minutes, due = given[str(part)]
        work(minutes, None)
        self._note()
        self.state["seconds"] = max(self.state["seconds"], due)  # if it was stopped

    def _keep(self, done: Round, work: Path) -> None:
        write_files(self._out / "world", read_files(work / "world"))
        if (work / "agent" / AGENT).exists():
            write_files(self._out / "agent", _stored_agent(work / "agent"))
        rounds = self.state["rounds"] = [*self.state["rounds"], done]
        if points := [(r["steps"], np.mean(r["returns"])) for r in rounds if r["returns"]]:
            write_text(self._out / CURVE, sheet({"real score": points}, "real steps", "return"))
        self._note()

    def _note(self) -> None:
        now = time.monotonic()
        self.state["seconds"], self._noted = self.state["seconds"] + now - self._noted, now
        write_json(self._out / ROUNDS, self.state)


def _stored_agent(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in (AGENT, WEIGHTS)}


def _returns(path: Path) -> list[float]:
    """Of the episodes that finished."""
    footage = open_footage(path)
    assert footage.rewards is not None
    return totals_between(footage.rewards, np.array([0, *footage.cuts])).tolist()
