"""Looking for a file on the Hub, and uploading a folder in one commit, with failures that say what to do."""

import os
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from huggingface_hub import (
    CommitOperationAdd,
    CommitOperationDelete,
    HfApi,
    errors,
    hf_hub_download,
    try_to_load_from_cache,
)
from huggingface_hub.utils import validate_repo_id

from .destinations import CONFIG, Kind, check_kind

_REMEDIES = {
    401: "The token is missing or not valid. Run `hf auth login`, set HF_TOKEN, or pass token=.",
    403: "The token may not write there. Use a write token and a repo of your own, or pass create_pr=True.",
    404: "The repo, the organisation or the revision does not exist, or the token cannot see it.",
}


def is_hub_id(name: Any) -> bool:
    """Whether this has the form of a repo id. A full path never has."""
    try:
        validate_repo_id(name)
    except errors.HFValidationError:
        return False
    return name is not None


def check_location(name: str | os.PathLike[str]) -> None:
    """Refuse a mistyped path, which the Hub's client would call a malformed repo id."""
    if not os.path.isdir(name) and not is_hub_id(str(name)):
        raise FileNotFoundError(f"{name} is neither a folder nor a Hub id. Give the folder that holds {CONFIG}.")


def optional_file(name: str, file: str, subfolder: str = "", **hub: Any) -> str | None:
    """A file of a folder or a repo, or None if there is none. A refusal raises, and a Hub out of reach warns."""
    path = Path(subfolder, file).as_posix()
    if os.path.isdir(name):
        return os.path.join(name, path) if Path(name, path).is_file() else None
    known = try_to_load_from_cache(name, path, hub.get("cache_dir"), hub.get("revision"))  # or a mark of absence
    if known is not None and re.fullmatch("[0-9a-f]{40}", hub.get("revision") or ""):
        return known if isinstance(known, str) else None
    try:
        return str(hf_hub_download(name, path, **hub))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.RepositoryNotFoundError as error:
        raise OSError(f"{name} is no folder, and no repo that the token can read. {error}") from error
    except errors.LocalEntryNotFoundError as error:
        status = error.__cause__.response.status_code if isinstance(error.__cause__, errors.HfHubHTTPError) else None
        if known is not None or status == 404:  # a mirror may not say which part of the address it lacks
            return None
        if status is not None:
            raise OSError(
                f"The Hub answered {status} for {path} of {name}, so it is not known whether there is one. Try again "
                "later, or pass local_files_only=True to load what is cached."
            ) from error
    warnings.warn(
        f"The Hub was not reached, and the cache does not say whether {name} has files that set its classes, task or "
        "prompt. It is loaded without them: check classifier.settings, or load it once online.",
        stacklevel=1,
    )
    return None


@dataclass(frozen=True)
class Place:
    """Where a push goes. `names` are the files that are there, relative to `prefix`, in the commit `sha`."""

    api: HfApi
    repo_id: str
    repo_type: str
    prefix: str
    sha: str | None
    names: list[str]

    def read(self, name: str) -> bytes | None:
        """A file that is there, or None."""
        if name not in self.names:
            return None
        with _explained(self.repo_id), tempfile.TemporaryDirectory() as cache:
            path = self.api.hf_hub_download(
                self.repo_id, self.prefix + name, repo_type=self.repo_type, revision=self.sha, cache_dir=cache
            )
            return Path(path).read_bytes()


def upload(
    repo_id: str,
    write: Callable[[Path, Place], None],
    *,
    commit_message: str,
    commit_description: str | None = None,
    private: bool | None = True,
    token: str | bool | None = None,
    revision: str | None = None,
    create_pr: bool = False,
    subfolder: str = "",
    space_sdk: str | None = None,
    kind: Kind | None = None,
    stale: Sequence[str] = (),
) -> str:
    """Commit the files that `write(folder, place)` makes, and leave the repo's others alone.

    The repo and the branch are created if need be. Only `private=False` creates a public repo or writes to one.
    With `space_sdk` the repo is a Space. The result is huggingface_hub's `CommitInfo`: the commit's address, with
    `oid` and `pr_url` as attributes. A place that holds something other than a `kind` is refused; in one that
    holds a `kind`, old files that match a glob in `stale` are deleted.
    """
    if not is_hub_id(repo_id):
        raise ValueError(f"{repo_id!r} is not a repo id. Give one such as 'your-name/your-concepts'.")
    if subfolder and {"", ".", ".."} & set(subfolder.split("/")):
        raise ValueError(f"subfolder is {subfolder!r}. Give a path inside the repo, such as 'layer-5'.")
    api, repo_type = HfApi(token=token), "space" if space_sdk else "model"
    with _explained(repo_id):
        repo_id = _created(api, repo_id, repo_type, space_sdk, private is not False)
        place = _place(api, repo_id, repo_type, revision, f"{subfolder}/" if subfolder else "")
    with tempfile.TemporaryDirectory() as name:
        write(Path(name), place)
        new = {path.relative_to(name).as_posix(): path for path in sorted(Path(name).rglob("*")) if path.is_file()}
        files: list[Any] = [CommitOperationAdd(place.prefix + file, path) for file, path in new.items()]
        if kind and check_kind(f"{repo_id}/{subfolder}".rstrip("/"), kind, place.names, place.read(CONFIG)):
            for file in place.names:
                if file not in new and any(_matches(file, pattern) for pattern in stale):
                    files.append(CommitOperationDelete(place.prefix + file))
        with _explained(repo_id):
            if revision not in (None, "main") and not create_pr and not revision.startswith("refs/"):
                api.create_branch(repo_id, branch=revision, repo_type=repo_type, exist_ok=True)
            return api.create_commit(
                repo_id,
                files,
                commit_message=commit_message,
                commit_description=commit_description,
                repo_type=repo_type,
                revision=revision,
                create_pr=create_pr,
            )


def _created(api: HfApi, repo_id: str, repo_type: str, space_sdk: str | None, private: bool) -> str:
    """The repo's full id. The Hub ignores `private` for a repo that exists, so that is checked here."""
    repo_id = api.create_repo(repo_id, private=private, repo_type=repo_type, space_sdk=space_sdk, exist_ok=True).repo_id
    if private and not api.repo_info(repo_id, repo_type=repo_type).private:
        raise ValueError(
            f"{repo_id} exists and is public, so nothing was pushed. To publish there, pass private=False "
            "(--public). Otherwise make it private, or choose another."
        )
    return repo_id


def _place(api: HfApi, repo_id: str, repo_type: str, revision: str | None, prefix: str) -> Place:
    try:
        info: Any = api.repo_info(repo_id, repo_type=repo_type, revision=revision)
    except errors.RevisionNotFoundError:  # a new branch starts from main
        info = api.repo_info(repo_id, repo_type=repo_type)
    names = [file.rfilename[len(prefix) :] for file in info.siblings or [] if file.rfilename.startswith(prefix)]
    return Place(api, repo_id, repo_type, prefix, info.sha, names)


def _matches(file: str, pattern: str) -> bool:
    """As `Path.glob` would have it: only "**/" stands for folders."""
    if "**/" in pattern:
        return fnmatch(file, pattern.replace("**/", ""))
    return fnmatch(file, pattern) and file.count("/") == pattern.count("/")


@contextmanager
def _explained(repo_id: str) -> Iterator[None]:
    try:
        yield
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        said = f"{status}: {error.server_message}" if error.server_message else status
        remedy = _REMEDIES.get(status, "Try again later." if status == 429 or status >= 500 else "")
        raise OSError(f"The Hub refused the push to {repo_id} ({said}). Nothing local has changed. {remedy}") from error
    except (errors.HTTPError, ConnectionError, RuntimeError) as error:  # a failed large file is a RuntimeError
        raise ConnectionError(
            f"The push to {repo_id} did not finish ({error}). Nothing local has changed, and the repo has either "
            "the whole commit or none of it. Check the connection and push again."
        ) from error
