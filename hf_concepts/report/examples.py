"""Example texts for a concept: which to show, cut to length, with the concept's keywords marked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import regex
from torch import Tensor

from ..data.activations import Activations
from ..data.texts import joined
from ..modeling.membership import Array
from ..modeling.model import ACTIVE
from .style import clipped

PER_BAND = 3
N_LEADING = 3  # keywords, as in a default name
N_CHECKED = 50  # texts of a band that are checked for them
_READ = 2000  # characters of a text in which to look for a keyword
_MARKS = 10  # in one excerpt
_SEARCHED = 200  # rows, for texts that are not copies of each other

_SPACED = r"[[\p{L}\p{M}\p{N}]--[\p{lb=ID}\p{lb=CJ}\p{lb=SA}]]"  # a letter of a script that spaces its words
_INSIDE_WORD = regex.compile(rf"(?V1)(?<={_SPACED}){_SPACED}")

Excerpt = list[tuple[str, bool]]  # pieces of text, and whether each is a keyword


@dataclass(frozen=True)
class Example:
    parts: list[Excerpt]  # two for a pair
    predicted: str
    wrong_for: str | None  # the true label, if the prediction is not that
    strength: float  # as a share of the concept's largest activation


class Highlighter:
    """Finds keywords as `naming.keywords` counted them: in any case, and singular or plural."""

    def __init__(self, keywords: Iterable[str]) -> None:
        words = sorted({word for word in keywords if word.strip()}, key=lambda word: (-len(word), word))
        self._patterns = [regex.compile(self._pattern(word), regex.IGNORECASE) for word in words]

    @staticmethod
    def _pattern(keyword: str) -> str:
        stem = keyword[:-1] if len(keyword) > 4 and keyword[-1] == "s" != keyword[-2] else keyword
        phrase = r"[\s-]+".join(map(regex.escape, stem.split())).replace("'", "['’]")
        return phrase + "s?" * (len(stem) > 3)

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Where the keywords are, in order, with those that touch joined."""
        found = (match.span() for pattern in self._patterns for match in pattern.finditer(text))
        spans: list[tuple[int, int]] = []
        for start, end in sorted(span for span in found if not any(_INSIDE_WORD.match(text, at) for at in span)):
            if spans and start <= spans[-1][1]:
                spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
            else:
                spans.append((start, end))
        return spans

    def excerpt(self, text: str, length: int) -> Excerpt:
        """About `length` characters: from the start, or around the first keyword if that would miss it."""
        line = " ".join(text[:_READ].split())
        spans = self.spans(line)
        start = max(0, spans[0][0] - length // 3) if spans and spans[0][1] > length else 0
        if start:
            start = line.find(" ", start, spans[0][0]) + 1 or start
        end = start + length
        if end < len(line):
            space = line.rfind(" ", end - length // 8, end + 1)
            end = end if space < 0 else space
        pieces, at = [("… " * (start > 0), False)], start
        for first, last in [span for span in spans if span[1] <= end][:_MARKS]:
            pieces += [(line[at:first], False), (line[first:last], True)]
            at = last
        pieces += [(line[at:end], False), (" …" * (end < len(line) or len(text) > _READ), False)]
        return [piece for piece in pieces if piece[0]]


class Examples:
    """One concept's examples among `data`, whose activations of it are `values`."""

    def __init__(self, data: Activations, values: Array, keywords: Sequence[str], length: int) -> None:
        self._data, self._values, self._length = data, values, length
        self._texts = data.texts or []
        self._peak = float(np.abs(values).max()) or 1.0
        self._keywords, self._highlighter = keywords, Highlighter(keywords)
        self._bands = _bands(values) if self._texts else {}

    def bands(self) -> dict[str, list[Example]]:
        """The top of the strong band, and the middle of each other."""
        if len(self._bands) == 1:
            return {name: self.of(rows, 3 * PER_BAND) for name, rows in self._bands.items()}
        return {
            name: self.of(rows if name == "Strong" else rows[max(0, (len(rows) - PER_BAND) // 2) :], PER_BAND)
            for name, rows in self._bands.items()
        }

    def reach(self) -> dict[str, float]:
        """How far down the name holds: the share of each band's texts, evenly sampled, with a leading keyword."""
        leading, shares = Highlighter(self._keywords[:N_LEADING]), {}
        for name, rows in self._bands.items() if self._keywords else ():
            checked = rows[np.linspace(0, len(rows) - 1, min(len(rows), N_CHECKED)).round().astype(int)]
            shares[name] = sum(bool(leading.spans(joined(self._texts[row])[:_READ])) for row in checked) / len(checked)
        return shares

    def of(self, rows: Iterable[int], count: int) -> list[Example]:
        """The first `count` distinct texts of these rows."""
        distinct: dict[object, int] = {}
        for row in islice(rows, _SEARCHED if self._texts else 0):
            distinct.setdefault(self._texts[row], int(row))
            if len(distinct) == count:
                break
        return [self._example(row) for row in distinct.values()]

    def _example(self, row: int) -> Example:
        data, text = self._data, self._texts[row]
        parts = [text] if isinstance(text, str) else text
        predicted = data.task.predict(data.logits[row])
        label = predicted if data.labels is None or (data.labels[row] < 0).any() else data.labels[row]
        return Example(
            parts=[self._highlighter.excerpt(part, self._length // len(parts)) for part in parts],
            predicted=decision_name(predicted, data.classes),
            wrong_for=None if label.equal(predicted) else decision_name(label, data.classes),
            strength=abs(float(self._values[row])) / self._peak,
        )


def _bands(values: Array) -> dict[str, Array]:
    """The active rows by rank, in thirds. A concept that is only ever on or off has one band."""
    positive = values > ACTIVE
    rows = np.flatnonzero(positive if positive.any() else values < -ACTIVE)
    rows = rows[np.argsort(-np.abs(values[rows]), kind="stable")]
    if len(rows) and values[rows[0]] == values[rows[-1]]:
        return {"Active": np.random.default_rng(0).permutation(rows)}
    thirds = zip(("Strong", "Medium", "Weak"), np.array_split(rows, 3), strict=True)
    return {name: third for name, third in thirds if len(third)}


def decision_name(decision: Tensor, classes: Sequence[str]) -> str:
    """One text's class, or its set of labels."""
    indices = decision.nonzero()[:, 0].tolist() if decision.ndim else [int(decision)]
    return clipped(" + ".join(classes[index] for index in indices) or "no label", 40)
