"""Writes that happen whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def staged_folder(folder: str | os.PathLike[str], last: str | None = None) -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` once the block has succeeded.

    Nothing in `folder` changes until every file is on disk, and other files there are left alone.
    The file named `last` moves after all the others.
    """
    target = Path(folder)
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target) as name:
        stage = Path(name)
        yield stage
        files = sorted((p for p in stage.rglob("*") if p.is_file()), key=lambda p: p == stage / (last or ""))
        for file in files:
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())
        for file in files:
            destination = target / file.relative_to(stage)
            destination.parent.mkdir(parents=True, exist_ok=True)
            file.replace(destination)


@contextmanager
def staged_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write, which replaces `path` once the block has succeeded."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder. Give the name of a file.")
    with staged_folder(target.parent) as stage:
        yield stage / target.name
