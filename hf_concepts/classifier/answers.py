"""Asking a function that may be slow or paid: each text once, within a limit, and with every answer kept."""

import json
import math
import os
import re
import sqlite3
import threading
import uuid
import warnings
from collections.abc import Callable, Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import xxhash
from torch import Tensor

from ..data.labels import check_order
from ..data.progress import progress
from ..data.task import Task, logits_from
from ..text.pairs import Text, as_given
from ..text.texts import Texts, as_texts

N_REPEATED = 50  # texts that are asked twice, to measure the noise
_QUIET = 0.01  # in probability, or as a share of the scores' range: served models round differently by the batch
_AFFIX = re.compile(r"(?i)^(p|prob\w*?|score|pred)[_ .]|[_ .](prob\w*|score)$")  # as in "p_spam"
_FILE = "answers.sqlite"
_TABLES = """
CREATE TABLE IF NOT EXISTS about (one INTEGER PRIMARY KEY, outputs TEXT, token TEXT);
CREATE TABLE IF NOT EXISTS answers (text BLOB PRIMARY KEY, answer BLOB) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS repeats (text BLOB PRIMARY KEY, answer BLOB) WITHOUT ROWID;
"""


class Answers:
    """A function's answers, kept by the hash of their text in the folder `cache`, or else in a temporary file.

    Attributes:
        n_sent: The texts given to the function, whether or not it answered.
        token: Tells this cache from any other, an earlier one in the same folder included.
    """

    def __init__(
        self,
        predict: Callable[[list[Any]], Any],
        classes: list[str],
        task: Task,
        batch_size: int,
        cache: str | os.PathLike[str] | None,
        limit: float,
    ) -> None:
        self.predict, self.classes, self.task, self.batch_size = predict, classes, task, batch_size
        self.width = 1 if task.is_score else len(classes)
        self.cache, self.limit, self.n_sent = None if cache is None else Path(cache).resolve(), limit, 0
        self._open()

    def __call__(self, texts: Sequence[Text]) -> Tensor:
        """Logits `[n, outputs]`."""
        with self._lock:
            self.check(texts)
            self._ask(self.unanswered(texts), "answers")
            values = self._values([self._kept(text, "answers") for text in texts])
        return (values if self.task.is_score else logits_from(values, self.task)).float()

    def unanswered(self, texts: Sequence[Text], table: str = "answers") -> list[Text]:
        with self._lock:
            return [text for text in dict.fromkeys(texts) if self._kept(text, table) is None]

    def check(self, texts: Sequence[Text]) -> None:
        """Refuse these texts as a whole if the limit does not cover them."""
        if len(texts) > (left := self.limit - self.n_sent) and (count := len(self.unanswered(texts))) > left:
            kept = "With cache=, no answer is asked for twice." if self.cache is None else "The answers are cached."
            raise ValueError(
                f"This step would send {count:,} texts to the function, and {left:,} of max_texts={self.limit:,} are "
                f"left, so none was sent. Raise max_texts, or pass fewer texts. {kept}"
            )

    def noise(self, texts: Sequence[Text]) -> float:
        """See `Classifier.noise`."""
        with self._lock:
            [(n_repeated,)] = self._db.execute("SELECT count(*) FROM repeats")
            wanted = min(N_REPEATED, max(1, self.limit / 20)) - n_repeated
            if (count := int(min(wanted, (self.limit - self.n_sent) / 2))) > 0:
                spread = self.unanswered(texts[:: max(1, len(texts) // (4 * count))], "repeats")
                unknown = set(self.unanswered(spread))
                chosen = sorted(spread, key=lambda text: (text in unknown, _key(text)))[:count]
                self._ask(self.unanswered(chosen), "answers")
                self._ask(chosen, "repeats")
            pairs = self._db.execute("SELECT a.answer, r.answer FROM repeats r JOIN answers a USING (text)").fetchall()
        if not pairs:
            return math.nan
        first, second = (self._values(column) for column in zip(*pairs, strict=True))
        noise = float((first - second).abs().amax(1).mean())
        if noise > _QUIET * (float(first.max() - first.min()) if self.task.is_score else 1):
            warnings.warn(
                f"The function's answer to the same text varies: asked twice about {len(pairs)} texts, it moved by "
                f"{noise:.2g} on average. An edit can seem to do as much by chance, so reasons and shortcuts may be "
                "invented. Make it deterministic, as with a temperature of 0, or have it average several answers.",
                stacklevel=3,
            )
        return noise

    def _open(self) -> None:
        self._lock, outputs = threading.RLock(), json.dumps([str(self.task), self.classes], ensure_ascii=False)
        if self.cache is not None:
            self.cache.mkdir(parents=True, exist_ok=True)
        try:
            self._db = sqlite3.connect(self.cache / _FILE if self.cache else "", timeout=60, check_same_thread=False)
            with self._db:
                self._db.executescript(_TABLES)
                self._db.execute("INSERT OR IGNORE INTO about VALUES (1, ?, ?)", (outputs, uuid.uuid4().hex))
            [(held, self.token)] = self._db.execute("SELECT outputs, token FROM about")
        except sqlite3.Error as error:
            raise OSError(f"The cache {self.cache} cannot be opened ({error}). Name another folder.") from error
        if held != outputs:
            raise ValueError(f"The cache {self.cache} holds answers for {held}, not {outputs}. Name another folder.")

    def _ask(self, texts: list[Text], table: str) -> None:
        with progress("Asking the function", len(texts), "text") as bar:
            for start in range(0, len(texts), self.batch_size):
                batch = texts[start : start + self.batch_size]
                self.n_sent += len(batch)
                values = _checked(self.predict([as_given(text) for text in batch]), batch, self.classes, self.task)
                rows = [(_key(text), row.astype("<f8").tobytes()) for text, row in zip(batch, values, strict=True)]
                try:
                    with self._db:
                        self._db.executemany(f"INSERT OR IGNORE INTO {table} VALUES (?, ?)", rows)
                except sqlite3.Error as error:
                    raise OSError(f"The function's answers cannot be kept ({error}), so no more were sent.") from error
                bar.update(len(batch))

    def _kept(self, text: Text, table: str) -> Any:
        found = self._db.execute(f"SELECT answer FROM {table} WHERE text = ?", (_key(text),)).fetchone()
        return found and found[0]

    def _values(self, answers: Sequence[bytes]) -> Tensor:
        return torch.tensor(np.frombuffer(b"".join(answers), "<f8")).view(-1, self.width)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Answers":
        return self  # copies of a classifier share its limit

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_db", "_lock")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    def __del__(self) -> None:
        if hasattr(self, "_db"):
            self._db.close()


class Metered:
    """What a `Classifier` says of the texts that it sends to a function."""

    answers: Answers | None = None  # None for a model

    @property
    def texts_left(self) -> float:
        """How many texts may still be sent to a function with `max_texts`; infinity for any other classifier.

        A text that has its answer costs nothing. A step that needs more raises `ValueError`, and sends none.
        """
        return math.inf if self.answers is None else float(self.answers.limit - self.answers.n_sent)

    def texts_to_send(self, texts: Texts) -> int:
        """How many texts reading these would send to a function: the distinct ones without an answer; else 0."""
        if self.answers is None or (isinstance(texts, Sized) and not len(texts)):
            return 0
        return len(self.answers.unanswered(as_texts(texts)))

    def noise(self, texts: Texts) -> float:
        """How far a function's answer moves, on average, when it is asked again; 0 for a model.

        It is the largest change in a probability, or the change in a score, and above 0.01 it comes with a warning.
        Over all calls, 50 of the texts are asked again, or a twentieth of `max_texts`; NaN means that none could be.
        Without `max_texts`, the first large batch of edits measures it. With it, call this before planning the work.
        """
        return 0.0 if self.answers is None else self.answers.noise(as_texts(texts))


def _key(text: Text) -> bytes:
    return xxhash.xxh3_128_digest(json.dumps(as_given(text)).encode())


def _by_name(given: Any, classes: list[str], task: Task) -> Any:
    """Answers whose outputs have names, as a table's columns or a record's fields do, in the order of `classes`."""
    first = given[0] if isinstance(given, list | tuple) and given else None
    table = given.to_pandas() if hasattr(given, "to_pandas") else given
    if isinstance(table, pd.Series) or isinstance(first, dict | pd.Series) or hasattr(first, "_fields"):
        table = pd.DataFrame(table)
    if not isinstance(table, pd.DataFrame) or not all(isinstance(name, str) for name in table.columns):
        return given
    names = [name if name in classes else _AFFIX.sub("", name) for name in table.columns]
    if sorted(names) == sorted(classes):
        return table.iloc[:, [names.index(name) for name in classes]]
    is_second = len(names) == 1 and len(classes) == 2 and task == Task.SINGLE_LABEL
    check_order(classes, ["(the rest)", *names] if is_second else names, "the function's columns")
    return given


def _checked(given: Any, texts: list[Text], classes: list[str], task: Task) -> np.ndarray:
    """What the function gave, as a score or a probability of each class for each text."""
    width = 1 if task.is_score else len(classes)
    given = given if task.is_score else _by_name(given, classes, task)
    try:
        values = np.array(given.tolist() if hasattr(given, "tolist") else given, dtype=np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"predict gave {given!r:.100}. It must give numbers, a row for each text.") from None
    values = values[:, None] if values.ndim == 1 else values
    if values.shape[1:] == (1,) and width == 2 and task == Task.SINGLE_LABEL:
        values = np.hstack([1 - values, values])
    if values.shape != (len(texts), width):
        raise ValueError(
            f"predict gave the shape {list(np.shape(given))} for {len(texts)} texts. It must give {width} "
            "number(s) for each text."
        )
    for text, row in zip(texts, values, strict=True):
        if fault := _fault(row, task):
            raise ValueError(f"predict gave {row.tolist()!r:.100} for the text {text!r:.60}, {fault}")
    return values


def _fault(answer: np.ndarray, task: Task) -> str | None:
    if not np.isfinite(answer).all():
        return "which is not finite. If a call failed, have the function try again or raise."
    if not task.is_score and (answer.min() < -1e-4 or answer.max() > 1 + 1e-4):
        return "which is no probability. Apply a softmax to logits, or pass task='regression' for a score."
    if task == Task.SINGLE_LABEL and abs(answer.sum() - 1) > 0.05:
        return "which does not add up to 1. If a text may have several labels or none, pass task='multi_label'."
    return None
