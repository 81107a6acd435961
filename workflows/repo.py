"""A Hub repo that is about to be written to: what it holds, who can see it, and the commit."""

import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, constants, errors

from utils.errors import WorldletError, quoted
from utils.hub import is_repo_name, upload_errors, write_token

_README = "README.md"
_UNTOUCHED_README = re.compile(  # as the Hub writes it into a new repo
    rb"\s*(---.*?---)?\s*(Check out the configuration reference at \S+)?\s*", re.DOTALL
)


def check_name(repo: str) -> None:
    if not is_repo_name(repo):
        raise WorldletError(f"A repo's name has the form OWNER/NAME, and {quoted(repo)} has not.")


class Repo:
    """`private` is what the user asked for, if anything. A dry run needs no token, and no Hub."""

    def __init__(self, name: str, kind: str, private: bool | None, dry_run: bool) -> None:
        self.name, self._kind, self._asked, self._dry_run = name, kind, private, dry_run
        self.api = HfApi() if dry_run else HfApi(token=write_token())
        self.exists, self._private, self._notes = False, False, list[str]()
        self.files: set[str] = set()
        try:
            with upload_errors(name):
                self._look()
        except WorldletError:
            if not dry_run:
                raise
            self._notes.append(f"{name} could not be read, so this is what a new repo would get.")
        if private and self.exists and not self._private:
            raise WorldletError(
                f"{name} is public already. Make it private on the Hub, or choose another name."
            )

    def read(self, file: str) -> bytes:
        with upload_errors(self.name), tempfile.TemporaryDirectory() as folder:
            path = self.api.hf_hub_download(self.name, file, repo_type=self._kind, cache_dir=folder)
            return Path(path).read_bytes()

    def refuse_other(self, files: Collection[str]) -> None:
        """Raises unless these are only what the Hub puts into a new repo."""
        for file in sorted(set(files) - {".gitattributes"}):
            if file != _README or not _UNTOUCHED_README.fullmatch(self.read(file)):
                raise WorldletError(
                    f"{self.name} holds something else ({quoted(file)}), which could be lost. "
                    "Choose another name, or empty it on the Hub."
                )

    def upload(
        self,
        files: Mapping[str, bytes],
        stale: Sequence[str],
        message: str,
        *,
        real_frames: bool,
        **if_new: Any,
    ) -> dict[str, Any]:
        """One commit. A new repo that gets `real_frames` of footage is private, unless asked."""
        wanted = (real_frames or None) if self._asked is None else self._asked
        private = self._private if self.exists else bool(wanted)
        if not self._dry_run:
            operations: list[Any] = [CommitOperationAdd(*file) for file in files.items()]
            operations += map(CommitOperationDelete, stale)
            place: dict[str, Any] = {"repo_id": self.name, "repo_type": self._kind}
            with upload_errors(self.name):
                if not self.exists:
                    self.api.create_repo(**place, private=wanted, **if_new)
                self.api.create_commit(**place, operations=operations, commit_message=message)
        if real_frames:
            seen = "The repo is private" if private else "The repo is public: anyone can see them"
            self._notes.append(f"A world holds real frames of its footage. {seen}.")
        if private and self._asked is False:
            self._notes.append("It was private before, and stays so. Its settings are on the Hub.")
        return {
            "url": f"{constants.ENDPOINT}/{'spaces/' * (self._kind == 'space')}{self.name}",
            "dry_run": self._dry_run,
            "private": private,
            "files": {name: len(data) for name, data in files.items()},
            "deleted": list(stale),
            "notes": self._notes,
        }

    def _look(self) -> None:
        try:
            self._private = bool(self.api.repo_info(self.name, repo_type=self._kind).private)
        except errors.RepositoryNotFoundError:
            return
        self.exists = True
        self.files = set(self.api.list_repo_files(self.name, repo_type=self._kind))
