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
N_CHECKED = 8  # cached texts that are asked again, to see that the function is still the same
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
        self._n_checked, self._own = 0, set[bytes]()  # the keys of the answers known to be this function's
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
        """Refuse these texts as a whole if the limit does not cover them, or another function answered them."""
        if len(texts) > (left := self.limit - self.n_sent) and (count := len(self.unanswered(texts))) > left:
            kept = "With cache=, no answer is asked for twice." if self.cache is None else "The answers are cached."
            raise ValueError(
                f"This step would send {count:,} texts to the function, and {left:,} of max_texts={self.limit:,} are "
                f"left, so none was sent. Raise max_texts, or pass fewer texts. {kept}"
            )
        if self.cache is not None and self._n_checked < N_CHECKED:
            with self._lock:
                self._check_cached(texts)

    def noise(self, texts: Sequence[Text]) -> float:
        """See `Classifier.noise`."""
        with self._lock:
            [(n_repeated,)] = self._select("SELECT count(*) FROM repeats")
            wanted = min(N_REPEATED, max(1, self.limit / 20)) - n_repeated
            if (count := int(min(wanted, (self.limit - self.n_sent) / 2))) > 0:
                spread = self.unanswered(texts[:: max(1, len(texts) // (4 * count))], "repeats")
                unknown = set(self.unanswered(spread))
                chosen = sorted(spread, key=lambda text: (text in unknown, _key(text)))[:count]
                self._ask(self.unanswered(chosen), "answers")
                self._ask(chosen, "repeats")
            first, second = self._repeats()
        if not len(first):
            return math.nan
        noise = float((first - second).abs().amax(1).mean())
        if noise > _QUIET * (float(first.max() - first.min()) if self.task.is_score else 1):
            warnings.warn(
                f"The function's answer to the same text varies: asked twice about {len(first)} texts, it moved by "
                f"{noise:.2g} on average. An edit can seem to do as much by chance, so reasons and shortcuts may be "
                "invented. Make it deterministic, as with a temperature of 0, or have it average several answers.",
                stacklevel=3,
            )
        return noise

    def _check_cached(self, texts: Sequence[Text]) -> None:
        """Ask again about a few texts that an earlier run answered, as far as the limit leaves room."""
        missing = set(self.unanswered(texts))
        cached = [text for text in dict.fromkeys(texts) if text not in missing and _key(text) not in self._own]
        if not cached:
            return
        spare = self.limit - self.n_sent - len(missing)
        if (count := int(min(N_CHECKED - self._n_checked, len(cached), spare))) < 1:
            warnings.warn(f"max_texts leaves no room to check that {self.cache} is this function's.", stacklevel=2)
            return
        stored = self._values([self._kept(text, "answers") for text in cached]).numpy()
        by_answer = np.lexsort((stored.max(1), stored.argmax(1)))  # so that the sample holds a rare class too
        rows = by_answer[np.linspace(0, len(cached) - 1, count).round().astype(int)]
        sample = [cached[row] for row in rows]
        tolerance = _QUIET * (np.ptp(stored) or np.abs(stored).max()) if self.task.is_score else _QUIET
        if n_changed := self._n_changed(sample, stored[rows], tolerance, n_rounds=int(min(4, spare / count))):
            raise ValueError(
                f"The cache {self.cache} holds the answers of another function, or of another version of it: of "
                f"{count} texts that were asked again, {n_changed} got another answer. Name another folder."
            )
        self._n_checked += count
        self._own.update(map(_key, sample))

    def _n_changed(self, texts: list[Text], stored: np.ndarray, tolerance: float, n_rounds: int) -> int:
        """How many `stored` answers the function no longer gives. It is 0 if the function's noise explains them."""
        fresh = [self._send(texts)]
        if np.abs(fresh[0] - stored).max() <= tolerance:
            return 0
        fresh += [self._send(texts) for _ in range(n_rounds - 1)]
        spread = np.ptp(fresh, axis=0)
        n_changed = int((np.abs(np.mean(fresh, axis=0) - stored) > 2 * spread + tolerance).any(1).sum())
        first, second = self._repeats()
        is_noisy = (spread > tolerance).any() or ((first - second).abs() > tolerance).any()
        return 0 if is_noisy and 2 * n_changed <= len(texts) else n_changed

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
            raise self._unreadable(error) from error
        if held != outputs:
            raise ValueError(f"The cache {self.cache} holds answers for {held}, not {outputs}. Name another folder.")

    def _ask(self, texts: list[Text], table: str) -> None:
        with progress("Asking the function", len(texts), "text") as bar:
            for start in range(0, len(texts), self.batch_size):
                batch = texts[start : start + self.batch_size]
                values = self._send(batch)
                rows = [(_key(text), row.astype("<f8").tobytes()) for text, row in zip(batch, values, strict=True)]
                try:
                    with self._db:
                        self._db.executemany(f"INSERT OR IGNORE INTO {table} VALUES (?, ?)", rows)
                except sqlite3.Error as error:
                    raise OSError(
                        f"The answers cannot be kept in {self.cache or 'a temporary file'} ({error}), so no more "
                        "texts were sent. Make room there, or name another folder as cache=."
                    ) from error
                if self.cache is not None and table == "answers":
                    self._own.update(key for key, _ in rows)
                bar.update(len(batch))

    def _send(self, texts: list[Text]) -> np.ndarray:
        answers = []
        for start in range(0, len(texts), self.batch_size):
            batch = texts[start : start + self.batch_size]
            self.n_sent += len(batch)
            answers.append(_checked(self.predict([as_given(text) for text in batch]), batch, self.classes, self.task))
        return np.concatenate(answers)

    def _select(self, query: str, *values: bytes) -> list[Any]:
        try:
            return self._db.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise self._unreadable(error) from error

    def _kept(self, text: Text, table: str) -> Any:
        found = self._select(f"SELECT answer FROM {table} WHERE text = ?", _key(text))
        return found[0][0] if found else None

    def _repeats(self) -> tuple[Tensor, Tensor]:
        """The first and the second answers to the texts that were asked twice."""
        pairs = self._select("SELECT a.answer, r.answer FROM repeats r JOIN answers a USING (text)")
        return self._values([first for first, _ in pairs]), self._values([second for _, second in pairs])

    def _values(self, answers: Sequence[bytes]) -> Tensor:
        if not all(isinstance(answer, bytes) and len(answer) == 8 * self.width for answer in answers):
            raise self._unreadable("an answer is damaged")
        return torch.tensor(np.frombuffer(b"".join(answers), "<f8")).view(-1, self.width)

    def _unreadable(self, reason: object) -> OSError:
        return OSError(f"The cache {self.cache} cannot be read ({reason}). Restore it, or name another folder.")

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
