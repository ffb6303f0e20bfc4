"""Writes that happen whole or not at all, even if the process is killed."""

import filecmp
import os
import re
import shutil
import tempfile
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

PENDING = ".saving"  # holds a whole new save for as long as its files are being put in place
_SCRATCH, _LOCK = ".unsaved-", ".unsaved.lock"
_READ_FIRST = ("config.json", "adapter_config.json")
_MOST_READS = 5

Loaded = TypeVar("Loaded")


@contextmanager
def staged_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write, which replaces `path` once the block has succeeded."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder. Give the name of a file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as name:
        staged = Path(name, target.name)
        yield staged
        _flush(staged)
        staged.replace(target)


@contextmanager
def staged_folder(folder: str | os.PathLike[str], stale: Sequence[str] = ()) -> Iterator[Path]:
    """Yield an empty folder whose files replace those in `folder` once the block has succeeded.

    Old files that match a pattern in `stale` go too, and others are left alone. No file system replaces
    several files in one step, so the new ones stay together in `PENDING` until all are in place. Replacing
    the first is the moment of the save: from then on `whole` points a reader at them.
    """
    target = Path(folder)
    target.mkdir(parents=True, exist_ok=True)
    with _alone(target):
        _settle(target, stale)
        stage = _scratch(target)
        try:
            stage.mkdir()
            yield stage
            for name in _files(stage):
                if (target / name).is_dir() or (target / name).parent.is_file():
                    raise FileExistsError(f"Something in {target} is in the way of the file {name}. Move it.")
                _flush(stage / name)
            stage.rename(target / PENDING)
            _put_in_place(target, _files(target / PENDING)[:1])
            _settle(target, stale)
        except BaseException as error:
            _settle(target, stale)
            if code := re.search(r"\(os error (\d+)\)", str(error)):  # safetensors and tokenizers raise no OSError
                raise OSError(int(code[1]), os.strerror(int(code[1])), str(target)) from error
            raise


def whole(name: str | os.PathLike[str], subfolder: str = "") -> str:
    """The subfolder in which a save to `name`/`subfolder` is whole: that one, unless the save was cut short."""
    folder = Path(name, subfolder)
    if not _has_begun(folder):
        return subfolder
    warnings.warn(
        f"The last save to {folder} did not finish. It is read from {folder / PENDING}, where it is whole. "
        "Save it again before you copy its files or open them with another tool.",
        stacklevel=4,
    )
    return Path(subfolder, PENDING).as_posix()


def between_saves(folder: Path, load: Callable[[], Loaded]) -> Loaded:
    """What `load` reads of one save. If another lands in `folder` meanwhile, it is run again.

    No lock is taken, so this works in a folder that is read-only, and on any platform.
    """
    for _ in range(_MOST_READS):
        before = _stamp(folder)
        try:
            loaded = load()
        except Exception:
            if _stamp(folder) == before:
                raise
        else:
            if _stamp(folder) == before:
                return loaded
    raise OSError(f"{folder} was saved to each time that it was read. Load it when the saves have finished.")


def _stamp(folder: Path) -> list[tuple[str, int, int]]:
    """What changes when a save begins to replace files, and again when it has finished."""
    stamp = []
    for name in (*_READ_FIRST, PENDING):
        with suppress(OSError):
            status = (folder / name).stat()
            stamp.append((name, status.st_ino, status.st_mtime_ns))
    return stamp


def _files(folder: Path) -> list[Path]:
    """The files under a folder, led by the one that loaders open first."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(names, key=lambda name: (str(name) not in _READ_FIRST, name))


def _has_begun(target: Path) -> bool:
    return any(
        (target / name).is_file() and filecmp.cmp(target / PENDING / name, target / name, shallow=False)
        for name in _files(target / PENDING)[:1]
    )


def _settle(target: Path, stale: Sequence[str]) -> None:
    """Finish a save that has replaced its first file, drop one that has not, and clear up."""
    if _has_begun(target):
        names = _files(target / PENDING)
        _put_in_place(target, names[1:])
        for old in [path for pattern in stale for path in target.glob(pattern)]:
            if old.relative_to(target) not in names and not old.is_dir():
                old.unlink(missing_ok=True)
    if (target / PENDING).exists():
        (target / PENDING).rename(_scratch(target))  # in one step, so that it is never seen half deleted
    for scratch in target.glob(f"{_SCRATCH}*"):
        shutil.rmtree(scratch, ignore_errors=True)


def _put_in_place(target: Path, names: list[Path]) -> None:
    scratch = _scratch(target)
    scratch.mkdir()
    for number, name in enumerate(names):
        twin = scratch / str(number)
        try:
            os.link(target / PENDING / name, twin)
        except OSError:  # a file system without hard links
            shutil.copy(target / PENDING / name, twin)
            _flush(twin)
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        twin.replace(target / name)


def _scratch(target: Path) -> Path:
    return target / f"{_SCRATCH}{uuid.uuid4().hex}"


def _flush(file: Path) -> None:
    with file.open("rb+") as handle:
        os.fsync(handle.fileno())


@contextmanager
def _alone(folder: Path) -> Iterator[None]:
    """Make saves to one folder take turns. A lock file may stay behind, so the folder is locked where it can be."""
    with ExitStack() as stack:
        try:
            import fcntl

            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX)
        except (ImportError, OSError):
            stack.enter_context(FileLock(folder / _LOCK))
        yield
