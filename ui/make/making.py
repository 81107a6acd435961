"""From a visitor's unchecked values to a new world. The page and the API both come through here."""

import contextlib
import copy
import secrets
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from datasets.catalog import BUILT_IN, Game, find_game
from datasets.footage import Footage
from datasets.importing.options import DEFAULT_SIZE
from datasets.opening import open_footage
from ui import gpu, kept, worlds
from ui.files import in_use, uploaded_path
from ui.make import showing
from ui.make.adapt import Adaptation, check_seconds
from ui.make.workshop import Made, Workshop
from ui.uploads import open_for_training
from utils.errors import WorldletError
from utils.progress import Report, between, silent


class Order(NamedTuple):
    seconds: Any
    game: Any = ""
    video: Any = None
    keys: Any = None
    framing: dict[str, Any] | None = None
    share: Any = False  # whether it may become the Hub game's default, if the owner allows that
    start: Made | None = None  # to train further


class Making:
    """A visitor's one training: `prepare`, then `train`. They are apart since the visitor's token
    for the GPU may expire during a long download. If `report` raises, the work is dropped.
    """

    def __init__(self, workshop: Workshop, order: Order, report: Report = silent) -> None:
        self._seconds = check_seconds(order.seconds, gpu.most_training_seconds())
        self._workshop, self._order, self._outer_report = workshop, order, report
        self._source = source = _source(order)
        self._hub_game = (
            source if isinstance(source, Game) and source.name not in BUILT_IN else None
        )
        self.adaptation: Adaptation | None = None
        self.doing, self.share, self._stopped = "Starting", 0.0, False
        self._steps: list[Callable[[], object]] = [self.prepare, self.train]
        self._stepping, self._using = threading.Lock(), contextlib.ExitStack()
        with workshop.lock:
            if workshop.making:
                raise WorldletError("You have a training under way. Wait for it, or stop it.")
            workshop.making, workshop.message = self, ""

    def advance(self) -> None:
        """Takes the next step, unless one is under way. Any of the visitor's pages may call it."""
        if self._stepping.acquire(blocking=False):
            try:
                with contextlib.suppress(WorldletError):  # the workshop has the message
                    if self._workshop.making is self:
                        self._steps.pop(0)()
            finally:
                self._stepping.release()

    def stop(self) -> None:
        self._stopped = True
        if self.adaptation and self.adaptation.training.began:
            with contextlib.suppress(WorldletError):  # it has just ended
                self.adaptation.training.stop()

    def prepare(self) -> None:
        last, source = self._order.start, self._source
        with self._ending_on_failure():
            if last and last.source == source and last.footage and last.footage.path.exists():
                footage = copy.copy(last.footage)  # the very same, so what was held out stays so
            else:
                footage = self._open(between(self._report, 0, 0.1))
            self._using.enter_context(in_use(footage.path))
            self._using.enter_context(in_use(out := kept.new_private_folder()))
            self.adaptation = Adaptation(
                footage,
                worlds.find_world(last.name if last else worlds.default_start(self._hub_game)),
                out,
                seconds=self._seconds,
                seed=secrets.randbelow(2**31),  # or a second round would see the same batches
                labels=isinstance(source, Path),
                report=between(self._report, 0.1, 0.15),
            )

    def train(self) -> Made:
        adaptation, last, source = self.adaptation, self._order.start, self._source
        assert adaptation
        with self._ending_on_failure():
            self._report("Starting", None)
            summary = adaptation.finish(gpu.train_anywhere, between(self._report, 0.15, 0.97))
            made = Made(summary["world"], adaptation.footage.name, summary=summary, source=source)
            made.footage = copy.copy(adaptation.footage)  # it holds no file open
            made.shareable = not last or (last.shareable and last.source == source)
            game, offered = self._hub_game, made.shareable and self._order.share is True
            if (
                game
                and offered
                and summary["improved"]
                and kept.offer_as_best(game, adaptation.out)
            ):
                best = f"It is the best so far, so it is now everyone's world for {game.title}."
                summary["notes"].append(best)
            if self._outer_report is silent:  # the API shows no pictures
                made.shown = showing.result(adaptation, summary)
            self._workshop.add(made)
        self._end()
        return made

    def _end(self) -> None:
        self._using.close()
        self._workshop.making = None

    @contextlib.contextmanager
    def _ending_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if self.adaptation:
                self.adaptation.abandon()
            bug = f"The training failed, as a bug raised {type(error).__name__}."
            self._workshop.message = str(error) if isinstance(error, WorldletError) else bug
            self._end()
            raise

    def _open(self, report: Report) -> Footage:
        order, source = self._order, self._source
        if isinstance(source, Path):
            keys = uploaded_path(order.keys) if order.keys else None
            return open_for_training(source, report, keys=keys, **order.framing or {})
        footage = open_footage(source, report=report)
        if footage.shape[1:3] != (DEFAULT_SIZE,) * 2:  # larger could not be played in real time
            small = {"size": DEFAULT_SIZE, "start": footage.training.start}
            footage = open_footage(source, report=report, **small)
            footage.facts.game = source.name
        return footage

    def _report(self, doing: str, share: float | None) -> None:
        if self._stopped or self._workshop.deserted:
            self.stop()
            if not (self.adaptation and self.adaptation.training.began):
                raise WorldletError(
                    "It was stopped before the training began, so there is no new world."
                )
            doing = "Stopping, and scoring the world so far"
        self.doing, self.share = doing, max(self.share, share or 0)
        self._outer_report(self.doing, self.share)


def _source(order: Order) -> Game | Path:
    """What is chosen now; with nothing chosen, what the start was trained on."""
    if order.game:
        return find_game(order.game)
    if order.video:
        return uploaded_path(order.video)
    last = order.start
    if last and last.source and last.footage and last.footage.path.exists():
        return last.source
    lacking = "This world has no footage here to go on with. " if last else ""
    raise WorldletError(f"{lacking}Upload a video, or pick a game under Footage.")
