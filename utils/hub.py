"""Talking to the Hugging Face Hub, with its failures put into words.

All reading runs in a subprocess. The client retries for minutes, and only so can it be stopped.
"""

import contextlib
import errno
import functools
import glob
import io
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cachetools import LRUCache
from filelock import FileLock
from huggingface_hub import (
    HfApi,
    constants,
    errors,
    get_hf_file_metadata,
    get_session,
    get_token,
    hf_hub_download,
    hf_hub_url,
)
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status
from tqdm import tqdm

from utils.errors import WorldletError, cause
from utils.files import cache_dir, digest, sole_maker
from utils.progress import Report, silent
from utils.subprocesses import Result, Stalled, run_apart

PATIENCE = 10  # seconds without a byte
# For a whole file, where to give up loses more: the client itself goes on after 11 seconds.
_LONG_PATIENCE = 30
_RATE_LIMIT = "the Hub's rate limit is reached."
_TRIES = 3
_BLOCKS_PER_FILE = 500
_BLOCKS_HELD = 24


class HubFile(NamedTuple):
    """A file in a dataset repo."""

    repo: str
    name: str
    revision: str = "main"
    content_id: str = ""  # changes with the content, where the revision does not


class NoRanges(Exception):
    """The server answers a request for part of a file with all of it."""


class NoAnswer(WorldletError):
    def __init__(self, wanted: str, seconds: float = PATIENCE) -> None:
        super().__init__(
            f"Cannot fetch {wanted}: the Hub cannot be reached, or has sent nothing for "
            f"{seconds} seconds. Check the connection, and try again."
        )


class _RateLimited(Exception):
    """With the seconds that the Hub wants us to wait."""


def fetch_apart(
    work: Callable[[Report], Result],
    wanted: str,
    repo: str,
    report: Report = silent,
    patience: float = PATIENCE,
) -> Result:
    """`work` must report whenever bytes arrive."""
    stopped = f"Cannot fetch {wanted}: the download was stopped. Try again."
    report(f"Downloading {wanted}", 0)
    try:
        work = functools.partial(_fetch, work, wanted, repo)
        return run_apart(work, report, stopped=stopped, patience=patience)
    except Stalled:
        raise NoAnswer(wanted, patience) from None
    finally:
        _remove_abandoned(repo)


def _fetch(work: Callable[[Report], Result], wanted: str, repo: str, report: Report) -> Result:
    report(f"Downloading {wanted}", 0)
    get_session().event_hooks["response"].append(_refuse_to_wait)
    with hub_errors(wanted, repo):
        return work(report)


def _refuse_to_wait(response: Any) -> None:
    """The client would sleep through a rate limit, and that would pass for a lost connection."""
    if response.status_code == 429:
        stated = response.headers.get("RateLimit") or f"t={response.headers.get('Retry-After')}"
        if (wait := re.search(r"\bt=(\d+)", stated)) and int(wait[1]) > PATIENCE / 2:
            raise _RateLimited(int(wait[1]))


def _remove_abandoned(repo: str) -> None:
    """Deletes what killed downloads left. A living one holds the client's lock on its blob."""
    cache = Path(constants.HF_HUB_CACHE)
    for part in cache.glob(f"*--{glob.escape(repo.replace('/', '--'))}/blobs/*.incomplete"):
        lock = cache / ".locks" / part.parents[1].name / f"{part.name.partition('.')[0]}.lock"
        with contextlib.suppress(OSError), FileLock(lock, timeout=0):  # a Timeout is an OSError
            part.unlink()


@contextlib.contextmanager
def hub_errors(wanted: str, repo: str) -> Iterator[None]:
    """The client's messages are long and can hold signed URLs, so none is passed on."""
    try:
        yield
    except (WorldletError, NoRanges):
        raise
    except Exception as error:
        if (reason := _reason(error, repo)) is None:
            raise
        raise WorldletError(f"Cannot fetch {wanted}: {reason}") from error


def write_token() -> str:
    if not (token := get_token()):
        raise WorldletError("There is no Hub token. Set HF_TOKEN to one with write access.")
    if not re.fullmatch(r"[!-~]+", token):  # the client would quote it in its complaint
        raise WorldletError("The Hub token has a space or an odd character in it. Copy it again.")
    return token


@contextlib.contextmanager
def upload_errors(repo: str) -> Iterator[None]:
    """As `hub_errors`. The client's error is dropped whole, since its request holds the token."""
    try:
        yield
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        reason = {
            400: "the Hub rejected the request. Check the name, and the hardware if you gave one.",
            401: "the Hub does not accept the token. Set HF_TOKEN to one with write access.",
            402: "the Hub wants a paid plan for that. A free one has two ZeroGPU Spaces.",
            409: "it exists already, and the token cannot read it.",
            403: "the token has no write access to it, or its account may not use that hardware.",
        }.get(status or 0) or _reason(error, repo)
        if reason is None:
            raise
        raise WorldletError(f"Cannot upload to {repo}: {reason}") from None


def _reason(error: BaseException, repo: str) -> str | None:
    kinds = {kind.__name__ for kind in type(error).__mro__}  # httpx or httpx2, by the client's age
    match error:
        case errors.GatedRepoError():
            return f"{repo} is gated. Ask for access on the Hub, and set HF_TOKEN."
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return f"the Hub has no repo {repo}, or it is private and HF_TOKEN cannot read it."
        case errors.RevisionNotFoundError():
            return f"{repo} no longer has the revision that this app reads."
        case errors.RemoteEntryNotFoundError():
            return f"{repo} lacks the file."
        case errors.HfHubHTTPError() if error.response.status_code in (401, 403):
            return f"the Hub denies access to {repo}. Check HF_TOKEN."
        case _RateLimited():
            return f"{_RATE_LIMIT} Wait {error} seconds, or set HF_TOKEN, which raises it."
        case errors.HfHubHTTPError() if error.response.status_code == 429:
            return f"{_RATE_LIMIT} Wait a few minutes, or set HF_TOKEN, which raises it."
        case errors.HfHubHTTPError():
            return f"the Hub answered with status {error.response.status_code}. Try again later."
        case errors.OfflineModeIsEnabled():
            return "HF_HUB_OFFLINE is set."
        case errors.LocalEntryNotFoundError() if error.__cause__:
            return _reason(error.__cause__, repo) or "the Hub cannot be reached."
        case OSError(errno=errno.ENOSPC | errno.EFBIG | errno.EACCES | errno.EROFS):
            return f"the download cannot be stored: {cause(error)}."
    if kinds & {"TimeoutException", "TimeoutError"}:
        return "the Hub is too slow to answer. Try again later."
    if kinds & {"ConnectError", "ProxyError", "LocalEntryNotFoundError"}:
        return "the Hub cannot be reached. Check the connection, and try again."
    if kinds & {"HTTPError", "OSError"}:
        return "the transfer broke off. Try again."
    return None


def is_repo_name(text: str) -> bool:
    """Whether it has the form OWNER/NAME."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text))


def list_files(repo: str, suffixes: tuple[str, ...]) -> list[HubFile]:
    work = functools.partial(_list, repo, "dataset")
    files = fetch_apart(work, f"the list of games in {repo}", repo)
    return [file for file in files if file.name.lower().endswith(suffixes)]


def list_model(repo: str) -> list[str]:
    work = functools.partial(_list, repo, "model")
    return [file.name for file in fetch_apart(work, f"the list of worlds in {repo}", repo)]


def _list(repo: str, kind: str, report: Report) -> list[HubFile]:
    files = []
    for entry in HfApi().list_repo_tree(repo, repo_type=kind, recursive=True):
        report(f"Listing {repo}", None)
        if isinstance(entry, RepoFile):
            files.append(HubFile(repo, entry.path, content_id=entry.blob_id))
    return files


def download(file: HubFile, title: str, report: Report = silent) -> Path:
    """The whole file, kept in the Hub client's own cache."""
    work = functools.partial(download_here, file, title)
    return fetch_apart(work, title, file.repo, report, _LONG_PATIENCE)


def download_here(file: HubFile, title: str, report: Report, kind: str = "dataset") -> Path:
    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(disable=True)
            self.done, self.size = options.get("initial", 0), options.get("total")

        def update(self, n: float | None = 1) -> None:
            self.done += n or 0
            report(f"Downloading {title}", self.done / self.size if self.size else None)

    # The client tells of each chunk, and its own are too large for a slow line.
    constants.DOWNLOAD_CHUNK_SIZE = 2**16
    place: dict[str, Any] = {"repo_type": kind, "revision": file.revision}
    # It waits this long to hear of a newer version, before it takes the one in its cache.
    options: dict[str, Any] = {"etag_timeout": PATIENCE / 2, "tqdm_class": Bar}
    fetch = functools.partial(hf_hub_download, file.repo, file.name, **place, **options)
    # The client has a lock too, but it waits for that in silence.
    waiting = functools.partial(report, f"Waiting for another download of {title}", None)
    with sole_maker(cache_dir("downloads") / digest(kind, file.repo, file.name), waiting):
        try:
            return Path(fetch())
        except _RateLimited:
            with contextlib.suppress(errors.LocalEntryNotFoundError):
                return Path(fetch(local_files_only=True))
            raise


def download_model(repo: str, names: Sequence[str]) -> Path:
    """The folder that holds these files of a model repo, all from one commit."""
    return fetch_apart(functools.partial(_download_model, repo, names), f"the world {repo}", repo)


def _download_model(repo: str, names: Sequence[str], report: Report) -> Path:
    first = download_here(HubFile(repo, names[0]), repo, report, "model")
    folder = first.parents[names[0].count("/")]
    for name in names[1:]:
        download_here(HubFile(repo, name, folder.name), repo, report, "model")
    return folder


class RangeReader(io.RawIOBase):
    """A Hub file as a seekable file object that fetches only the blocks that are read.

    `HfFileSystem` tells no progress, and would take a whole file for the range that it asked for.
    """

    def __init__(self, file: HubFile, title: str, on_bytes: Callable[[int], None]) -> None:
        self._url = hf_hub_url(file.repo, file.name, repo_type="dataset", revision=file.revision)
        self._errors = lambda: hub_errors(title, file.repo)
        with self._errors():
            metadata = _retried(lambda: get_hf_file_metadata(self._url))
        if not metadata.size:
            raise NoRanges
        self.size, self._position, self._on_bytes = metadata.size, 0, on_bytes
        self._block_size = max(self.size // _BLOCKS_PER_FILE, 4096)
        self._blocks: LRUCache[int, bytes] = LRUCache(_BLOCKS_HELD)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        out, done = memoryview(buffer).cast("B"), 0
        while done < len(out) and self._position < self.size:
            number, offset = divmod(self._position, self._block_size)
            part = self._block(number)[offset : offset + len(out) - done]
            out[done : done + len(part)] = part
            done, self._position = done + len(part), self._position + len(part)
        return done

    def _block(self, number: int) -> bytes:
        if number not in self._blocks:
            start, stop = (min(n * self._block_size, self.size) for n in (number, number + 1))
            with self._errors():
                self._blocks[number] = _retried(lambda: self._fetch(start, stop))
        return self._blocks[number]

    def _fetch(self, start: int, stop: int) -> bytes:
        headers = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
        timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
        deadline = time.monotonic() + 6 * timeout  # the timeout alone never ends a trickle
        with get_session().stream(
            "GET", self._url, headers=build_hf_headers() | headers, timeout=timeout
        ) as response:
            if response.status_code == 200:
                raise NoRanges
            if response.status_code != 206:
                response.read()
                hf_raise_for_status(response)
            data = bytearray()
            for part in response.iter_bytes():
                data += part
                self._on_bytes(len(part))
                if time.monotonic() > deadline:
                    raise TimeoutError
            sent = response.headers.get("Content-Range")
        if len(data) != stop - start or sent != f"bytes {start}-{stop - 1}/{self.size}":
            raise OSError("the Hub sent other bytes than those asked for")
        return bytes(data)


def _retried(request: Callable[[], Result]) -> Result:
    """The client's own retries leave out an answer that breaks off halfway."""
    for attempt in range(1, _TRIES):
        try:
            return request()
        except Exception as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            final = isinstance(error, _RateLimited) or (status and status < 500 and status != 429)
            if final or not _reason(error, ""):
                raise
        time.sleep(attempt / 2)
    return request()
