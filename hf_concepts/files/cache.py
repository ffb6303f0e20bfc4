"""States on disk: written shard by shard, read through a memory map."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import xxhash
from filelock import FileLock
from torch import Tensor

from ..text.chats import Chat
from ..text.pairs import Text, as_plain
from .atomic import staged_file

FORMAT_VERSION = 1
SHARD_ROWS = 2048
CHAT_SETTINGS = "chat_template"  # the key of those settings that matter only to chats


def cache_key(texts: Sequence[Text], settings: dict[str, Any]) -> str:
    """A name that changes with any text, their order, or any of the settings."""
    if not any(isinstance(text, Chat) for text in texts):
        settings = {name: value for name, value in settings.items() if name != CHAT_SETTINGS}
    digest = xxhash.xxh3_128(json.dumps([FORMAT_VERSION, settings], sort_keys=True, default=str).encode())
    for text in texts:
        digest.update(json.dumps(text, default=as_plain).encode())
    return digest.hexdigest()


def shard_rows(n_rows: int) -> list[slice]:
    return [slice(start, min(start + SHARD_ROWS, n_rows)) for start in range(0, n_rows, SHARD_ROWS)]


class TensorShelf:
    """Keeps named sets of tensors of any shapes, in a folder if it has one. A damaged set is simply missing."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._held = folder, dict[str, dict[str, Tensor]]()

    def get(self, name: str) -> dict[str, Tensor] | None:
        if name not in self._held and self._folder is not None and (self._folder / name).exists():
            stored = (self._folder / name).read_bytes()
            if xxhash.xxh3_128_digest(stored[16:]) == stored[:16]:
                self._held[name] = safetensors.torch.load(stored[16:])
        return self._held.get(name)

    def put(self, name: str, tensors: dict[str, Tensor]) -> None:
        self._held[name] = tensors
        if self._folder is not None:
            stored = safetensors.torch.save({key: values.contiguous() for key, values in tensors.items()})
            self._folder.mkdir(parents=True, exist_ok=True)
            with staged_file(self._folder / name) as path:
                path.write_bytes(xxhash.xxh3_128_digest(stored) + stored)


class MemoryStore:
    """Keeps shards in memory; `DiskStore` has the same methods."""

    def __init__(self, n_rows: int, width: int, n_outputs: int) -> None:
        self._hidden, self._logits = torch.empty(n_rows, width), torch.empty(n_rows, n_outputs)
        self._n_truncated = 0

    def has(self, rows: slice) -> bool:
        return False

    def put(self, rows: slice, hidden: Tensor, logits: Tensor, n_truncated: int) -> None:
        self._hidden[rows], self._logits[rows] = hidden, logits
        self._n_truncated += n_truncated

    def read(self) -> tuple[Tensor, Tensor, int]:
        return self._hidden, self._logits, self._n_truncated


class DiskStore:
    """Keeps shards as row ranges of two flat float32 files, so that each maps to a single tensor.

    A shard counts only once its receipt, written last and atomically, holds the checksum of its bytes.
    One that was interrupted or damaged is therefore simply missing.
    """

    def __init__(self, folder: str | os.PathLike[str], n_rows: int, width: int, n_outputs: int) -> None:
        self._folder, self._n_rows = Path(folder), n_rows
        self._files = {self._folder / "hidden.f32": width, self._folder / "logits.f32": n_outputs}
        self._folder.mkdir(parents=True, exist_ok=True)
        for file in self._files:
            file.touch()

    def has(self, rows: slice) -> bool:
        try:
            receipt = json.loads(self._receipt(rows).read_bytes())
            return bool(receipt["checksum"] == self._checksum(rows, receipt["n_truncated"]))
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return False

    def put(self, rows: slice, hidden: Tensor, logits: Tensor, n_truncated: int) -> None:
        with FileLock(self._folder / "lock"):
            if self.has(rows):  # another run got here first, and may be reading it
                return
            for (file, width), values in zip(self._files.items(), (hidden, logits), strict=True):
                with file.open("rb+") as handle:
                    handle.seek(rows.start * width * 4)
                    handle.write(values.numpy().astype("<f4", copy=False).tobytes())
            receipt = {"checksum": self._checksum(rows, n_truncated), "n_truncated": n_truncated}
            with staged_file(self._receipt(rows)) as path:
                path.write_text(json.dumps(receipt))

    def read(self) -> tuple[Tensor, Tensor, int]:
        hidden, logits = (
            torch.from_numpy(np.memmap(file, "<f4", mode="c", shape=(self._n_rows, width)))
            for file, width in self._files.items()
        )
        receipts = (json.loads(self._receipt(rows).read_bytes()) for rows in shard_rows(self._n_rows))
        return hidden, logits, sum(receipt["n_truncated"] for receipt in receipts)

    def _receipt(self, rows: slice) -> Path:
        return self._folder / f"shard-{rows.start:09d}.json"

    def _checksum(self, rows: slice, n_truncated: int) -> str:
        digest = xxhash.xxh3_128(str(n_truncated).encode())
        for file, width in self._files.items():
            with file.open("rb") as handle:
                handle.seek(rows.start * width * 4)
                digest.update(handle.read((rows.stop - rows.start) * width * 4))
        return digest.hexdigest()
