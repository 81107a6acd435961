"""From a visitor's unchecked values to a new world. The page and the API both come through here.

All that a training needs is in its world's folder, so it is taken up again after a restart.
"""

import contextlib
import json
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from datasets.catalog import BUILT_IN, find_game
from datasets.footage import Footage
from datasets.importing.options import DEFAULT_SIZE
from datasets.opening import open_footage
from models.storage import WORLD_FILES
from ui import gpu, kept, worlds
from ui.files import in_use, uploaded_path
from ui.make import showing
from ui.progress import visitor
from ui.uploads import open_for_training
from utils.errors import WorldletError, whole_number
from utils.files import write_text
from utils.progress import Report, between, silent
from workflows.adapt import PROGRESS, STOP, Adaptation, Summary

SHORTEST_SECONDS = 5
_DESERTED = 60  # seconds with no page open
_WORK, _ORDER = "work", "order.json"
_CUT_OFF = "The server was restarted during this training, so it ended early."

_under_way: dict[str, "Making"] = {}
_lock = threading.Lock()


class Order(NamedTuple):
    seconds: Any
    game: Any = ""
    video: Any = None
    keys: Any = None
    framing: dict[str, Any] | None = None
    share: Any = False  # whether it may become the Hub game's default, if the owner allows that
    start: Any = ""  # a world to train further
    seed: int = 0


def begin(order: Order, mine: Iterable[str] = (), report: Report = silent) -> "Making":
    """`mine` are the names of the visitor's worlds. If `report` raises, the work is dropped."""
    most = gpu.most_training_seconds()
    seconds = whole_number("The seconds of training", order.seconds, SHORTEST_SECONDS, most)
    if not (order.game or order.video):
        raise WorldletError("Upload a video, or pick a game under Footage.")
    busy, name = under_way(mine), kept.new_name()
    with _lock:
        if busy or any(visitor() in each.pages for each in _under_way.values()):
            raise WorldletError("You have a training under way. Wait for it, or stop it.")
        # Without a new seed, a second round would see the same batches.
        order = order._replace(seconds=seconds, seed=secrets.randbelow(2**31))
        write_text(kept.folder_for(name) / _WORK / _ORDER, json.dumps(order))
        return _under_way.setdefault(name, Making(name, order, report))


def under_way(mine: Iterable[str]) -> "Making | None":
    """The caller's page now watches it. One that a restart has cut off is taken up again."""
    for each in list(_under_way.values()):
        each.end_if_deserted()
    with _lock:
        for name in mine:
            if name not in _under_way:
                with contextlib.suppress(OSError):  # it has ended, as most have
                    saved = json.loads((kept.folder_for(name) / _WORK / _ORDER).read_bytes())
                    _under_way[name] = Making(name, Order(*saved), cut_off=True)
            if making := _under_way.get(name):
                making.pages.add(visitor())
                return making
    return None


def leave() -> None:
    """A page has closed."""
    for making in list(_under_way.values()):
        if visitor() in making.pages:
            making.pages.discard(visitor())
            making.left = time.monotonic()


class Making:
    """`prepare`, then `train`. They are apart since the visitor's token for the GPU may expire
    during a long download.
    """

    def __init__(
        self, name: str, order: Order, report: Report = silent, *, cut_off: bool = False
    ) -> None:
        self.name, self._order, self._outer_report, self._cut_off = name, order, report, cut_off
        self._folder, self._work = kept.folder_for(name), kept.folder_for(name) / _WORK
        self.pages, self.left = {visitor()}, 0.0
        self.adaptation: Adaptation | None = None
        self.doing, self.share, self._stopped = "Starting", 0.0, cut_off
        self._steps: list[Callable[[], object]] = [self.prepare, self.train]
        self._stepping, self._using = threading.Lock(), contextlib.ExitStack()
        self._using.enter_context(in_use(self._folder))

    def advance(self) -> None:
        """Takes the next step, unless one is under way. Any of the visitor's pages may call it."""
        if self._stepping.acquire(blocking=False):
            try:
                with contextlib.suppress(WorldletError):  # the folder has the message
                    if self.name in _under_way:
                        self._steps.pop(0)()
            finally:
                self._stepping.release()

    def end_if_deserted(self) -> None:
        """Between two steps, nothing else would notice that its last page has gone."""
        if self._deserted and self._stepping.acquire(blocking=False):
            self._end()

    @property
    def _deserted(self) -> bool:
        return not self.pages and time.monotonic() - self.left > _DESERTED

    def stop(self) -> None:
        self._stopped = True

    def prepare(self) -> None:
        order = self._order
        with self._ending_on_failure():
            self._report("Starting", None)
            self._game = find_game(order.game) if order.game else None
            self._hub_game = None if not self._game or self._game.name in BUILT_IN else self._game
            self._start = worlds.find_world(order.start or worlds.default_start(self._hub_game))
            footage = self._open(between(self._report, 0, 0.1))
            for path in (footage.path, self._start.place):
                self._using.enter_context(in_use(path))
            self.adaptation = Adaptation(
                footage,
                self._start,
                self._work,
                seconds=order.seconds,
                seed=order.seed,
                labels=not order.game,
                report=between(self._report, 0.1, 0.15),
            )

    def train(self) -> Summary:
        job, order, game = self.adaptation, self._order, self._hub_game
        assert job
        with self._ending_on_failure():
            self._report("Starting", None)
            report = between(self._report, 0.15, 0.97)
            if self._cut_off:  # nobody has pressed Train, so it may spend no quota
                summary, note = gpu.train_on_cpu(job, report), _CUT_OFF
            else:
                summary, note = gpu.train_anywhere(job, report)
            summary["notes"] += [note] if note else []
            # Only a world that has trained on nothing but this Hub game may be shared.
            pure = not order.start or kept.facts(order.start).get("game") == order.game
            offered = pure and order.share is True and summary["improved"]
            if game and offered and kept.offer_as_best(game, job.out):
                best = f"It is the best so far, so it is now everyone's world for {game.title}."
                summary["notes"].append(best)
            on_page = self._outer_report is silent  # the API shows no pictures
            shown = showing.result(job, self._start, summary) if on_page else ""
            files = {name: (job.out / name).read_bytes() for name in WORLD_FILES}
            kept.keep(
                self.name, files, title=job.footage.name, shown=shown, game=pure and order.game
            )
        self._end()
        return {"world": self.name, **summary}

    def _end(self) -> None:
        with _lock:
            shutil.rmtree(self._work, ignore_errors=True)
            _under_way.pop(self.name, None)
        self._using.close()

    @contextlib.contextmanager
    def _ending_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            bug = f"The training failed, as a bug raised {type(error).__name__}."
            with contextlib.suppress(WorldletError):  # the disk may be the cause
                kept.keep(
                    self.name, {}, failure=str(error) if isinstance(error, WorldletError) else bug
                )
            self._end()
            raise

    def _open(self, report: Report) -> Footage:
        order, game = self._order, self._game
        if not game:
            video, keys = uploaded_path(order.video), order.keys and uploaded_path(order.keys)
            return open_for_training(video, report, keys=keys or None, **order.framing or {})
        footage = open_footage(game, report=report)
        if footage.shape[1:3] != (DEFAULT_SIZE,) * 2:  # larger could not be played in real time
            small = {"size": DEFAULT_SIZE, "start": footage.training.start}
            footage = open_footage(game, report=report, **small)
            footage.facts.game = game.name
        return footage

    def _report(self, doing: str, share: float | None) -> None:
        if self._stopped or self._deserted:
            if not (self._work / PROGRESS).exists():
                why = "The server was restarted" if self._cut_off else "It was stopped"
                raise WorldletError(f"{why} before the training began, so there is no new world.")
            if not (self._work / STOP).exists():
                write_text(self._work / STOP, "")
            doing = "Stopping, and scoring the world so far"
        self.doing, self.share = doing, max(self.share, share or 0)
        self._outer_report(self.doing, self.share)
