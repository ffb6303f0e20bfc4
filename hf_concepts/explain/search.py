"""The search for the fewest words whose deletion changes one text's decision.

A search never runs the classifier. It yields what it needs to know, so that many can share their batches.
"""

from collections.abc import Generator, Iterable, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..classifier.gradients import Used
from ..data.task import Task
from ..text.clauses import clauses
from ..text.edits import deleted
from ..text.pairs import Span, Text, alone, joined, parts
from ..text.phrases import is_slight, phrases
from .reasons import contest

NOTICED = 0.01  # of probability: a smaller change gets no side
FEW = 3  # pieces of evidence, up to which each is also deleted by itself
_PROPOSED = 8  # phrases that are tried after each gradient, or a sixth of a long text's
_ROUNDS = 7
_CLEAR = 1.0  # logits
_NEAR = 0.1  # of probability: words are enough if they come this near to the whole text


class Gradient(NamedTuple):
    """A request for the words that the model uses in a text. Any other request is a list of texts to read."""

    text: Text


Result = TypeVar("Result")
Steps = Generator[Gradient | list[Text], Any, Result]


class Search:
    """One text's search. Phrases are counted by their place in `units`.

    Attributes:
        seen: The logits of every text that was read.
        chosen: The evidence. Deleting it changes the decision, or else it is `enough` by itself.
        counter: Spans that speak against the decision, each with the clause that shows it if deleting it does not.
        cut_short: Whether the calls ran out before each phrase of `chosen` was shown to be needed.
    """

    def __init__(self, text: Text, task: Task, label: int | None, unread: list[Span], max_calls: int) -> None:
        self.text, self.task, self.asked, self.unread, self.max_calls = text, task, label, unread, max_calls
        # The first of a scored pair is the query, against which the second is scored.
        self.skipped = unread + parts(text)[:-1] * task.is_score
        self.units = [span for span in phrases(text) if not _overlaps(span, self.skipped)]
        self.seen: dict[Text, Tensor] = {}
        self.hints: dict[int, float] = {}
        self.chosen: list[int] = []
        self.counter: list[tuple[Span, Span | None]] = []
        self.enough: Text | None = None
        self.blank: Text = "" if isinstance(text, str) else (text[0] * task.is_score, "")
        self.cut_short, self.label, self.sign = False, label or 0, 0

    def lead(self, logits: Tensor) -> Tensor:
        """How far these logits are from changing the decision. The first that it is given must be the text's own."""
        self.label = self.label if self.sign else contest(self.task, logits.detach()[None], self.asked)[0]
        self.sign = self.sign or (1 if self.task.membership(logits[None])[0, self.label] else -1)
        own = self.task.class_logits(logits[None])[0]
        if self.task is Task.MULTI_LABEL:
            return self.sign * own[self.label]
        return self.sign * (own[self.label] - own.index_fill(0, torch.tensor(self.label), -torch.inf).max())

    def holds(self, text: Text) -> bool:
        """Whether a text that was read gets the same decision."""
        return bool(self.task.membership(self.seen[text][None])[0, self.label]) == (self.sign > 0)

    def value(self, text: Text) -> float:
        """The label's probability, or the score."""
        return float(self.task.outcomes(self.seen[text][None].double())[0, self.label])

    def spans(self, units: Iterable[int]) -> list[Span]:
        """Where these phrases lie, in their order. Neighbours are one span."""
        whole, ranks, runs = joined(self.text), {unit: rank for rank, unit in enumerate(units)}, list[list[int]]()
        for unit in sorted(ranks):
            if unit - 1 in ranks and not whole[self.units[unit - 1][1] : self.units[unit][0]].strip(" "):
                runs[-1].append(unit)
            else:
                runs.append([unit])
        runs.sort(key=lambda run: min(map(ranks.__getitem__, run)))
        return [(self.units[run[0]][0], self.units[run[-1]][1]) for run in runs]

    def without(self, units: Iterable[int]) -> Text:
        return deleted(self.text, self.spans(units))

    def by_gradient(self) -> Steps[None]:
        """Delete ever more of what the gradient proposes, then put back what was not needed."""
        self.max_calls = 2**62
        order = first = yield from self._ranked([])
        gone, against = list[int](), [unit for unit in first if self._opposes(self.hints[unit])]
        against.sort(key=lambda unit: -self._sizes[unit])
        step = max(1, sum(self.hints[unit] > _CLEAR - self._base for unit in first) // 6)
        for _ in range(_ROUNDS):
            if not (order := [unit for unit in order if unit not in gone and not self._opposes(self.hints[unit])]):
                break
            kept, gone = len(gone), gone + order[: max(step, len(gone))]
            if len(gone) > FEW:
                order = yield from self._ranked(gone)
            if (yield from self._changes(gone)):
                self.chosen = yield from self._pruned(gone, kept)
                break
        else:
            order = []
        if not self.chosen:
            yield from self._find_enough([unit for unit in first if not self._opposes(self.hints[unit])], gone)
        yield from self._finish([self.units[unit] for unit in against if unit not in self.chosen][:2])

    def by_halving(self) -> Steps[None]:
        """With no gradient: delete all that may matter, and halve that for as long as the decision stays changed."""
        yield from self._read([self.text])
        whole = joined(self.text)
        order = sorted(range(len(self.units)), key=lambda unit: self.units[unit][0] - self.units[unit][1])
        telling = [unit for unit in order if not is_slight(whole[slice(*self.units[unit])])]
        for pool in (telling, order):
            if pool and (yield from self._changes(pool)):
                break
        else:  # a text with nothing left gets this decision too, but one with only its other side may not
            said = sorted(clauses(self.text), key=lambda span: span[0] - span[1])[: self._left // 3]
            yield from self._read([alone(self.text, span) for span in said])
            other = [span for span in said if not self.holds(alone(self.text, span))]
            pool = [unit for unit in telling if not _overlaps(self.units[unit], other)]
            pool = pool if other and pool and (yield from self._changes(pool)) else []
        if pool:
            self.chosen = yield from self._halved(pool)
        else:
            yield from self._find_enough(telling or order, [])
        rest = [span for span in clauses(self.text) if not _overlaps(span, self.spans(self.chosen) + self.skipped)]
        yield from self._finish(sorted(rest, key=lambda span: span[0] - span[1])[:2] if self.chosen else [])

    @property
    def _left(self) -> int:
        return self.max_calls - len(self.seen)

    def _read(self, texts: Sequence[Text]) -> Steps[list[float]]:
        if new := [text for text in dict.fromkeys(texts) if text not in self.seen]:
            self.seen.update(zip(new, (yield new), strict=True))
        return [float(self.lead(self.seen[text])) for text in texts]

    def _changes(self, gone: list[int]) -> Steps[bool]:
        yield from self._read([edited := self.without(gone)])
        return not self.holds(edited)

    def _ranked(self, gone: list[int]) -> Steps[list[int]]:
        """The phrases that the model uses most once these are gone, by that and by what each says by itself.

        A word of a pair says nothing by itself, so there it is deleted instead.
        """
        used: Used = yield Gradient(edited := self.without(gone))
        if used.logits is not None:
            self.seen.setdefault(edited, used.logits)
        yield from self._read([edited])
        if gone and not self.holds(edited):
            return []
        sizes = self._sizes = self._by_unit(edited, used, set(gone))
        proposed = sorted(sizes, key=lambda unit: -sizes[unit])[: max(_PROPOSED, len(sizes) // 6)]
        new = [unit for unit in proposed if unit not in self.hints]
        if isinstance(self.text, str):
            self._base, *leads = yield from self._read([self.blank, *(alone(self.text, self.units[u]) for u in new)])
            self.hints |= {unit: lead - self._base for unit, lead in zip(new, leads, strict=True)}
        else:
            whole, *leads = yield from self._read([edited, *(self.without([*gone, unit]) for unit in new)])
            self._base = -np.inf
            self.hints |= {unit: whole - lead for unit, lead in zip(new, leads, strict=True)}
        if not proposed:
            return []
        both = np.array([[sizes[unit], self.hints[unit]] for unit in proposed])
        return [proposed[place] for place in np.argsort(-(both / (both.std(0) + 1e-9)).sum(1), kind="stable")]

    def _by_unit(self, edited: Text, used: Used, gone: set[int]) -> dict[int, float]:
        """The gradient's size at each phrase that is left, from those at the words of the edited text."""
        left, whole, now = [unit for unit in range(len(self.units)) if unit not in gone], joined(self.text), self.units
        starts, ends = np.array(used.spans).reshape(-1, 2).T
        places = dict(zip(left, now, strict=False))
        if gone:
            now = [span for span in phrases(edited) if ((starts < span[1]) & (ends > span[0])).any()]
            ours, said = [whole[slice(*self.units[unit])] for unit in left], joined(edited)
            blocks = SequenceMatcher(None, ours, [said[a:b] for a, b in now], autojunk=False).get_matching_blocks()
            places = {left[a + n]: now[b + n] for a, b, size in blocks for n in range(size)}
        sizes = used.sizes.numpy()
        return {unit: float(np.linalg.norm(sizes[(starts < b) & (ends > a)])) for unit, (a, b) in places.items()}

    def _opposes(self, hint: float) -> bool:
        """Whether a phrase by itself gets another decision, and more so than no words do."""
        clear = _CLEAR if not self.task.is_score else abs(self.value(self.text) - self.task.pivot) / 4
        return hint < -clear and self._base + hint < 0

    def _pruned(self, gone: list[int], kept: int) -> Steps[list[int]]:
        """Fewer of `gone` that change the decision too. Its first `kept` do not."""
        while len(gone) - kept > max(1, len(gone) // 8):
            middle = (len(gone) + kept) // 2
            gone, kept = (gone[:middle], kept) if (yield from self._changes(gone[:middle])) else (gone, middle)
        for unit in gone[-2::-1] if len(gone) <= FEW + 1 else []:
            fewer = [other for other in gone if other != unit]
            gone = fewer if (yield from self._changes(fewer)) else gone
        return gone

    def _halved(self, pool: list[int]) -> Steps[list[int]]:
        """The last phrase of the shortest start of `pool` that changes the decision is needed. So on with the rest."""
        needed: list[int] = []
        while pool:
            low = 0 if not needed else -1  # the longest start that is known to change nothing
            while len(pool) - low > 1:
                if self._left < 1:
                    self.cut_short = True
                    return needed + pool
                middle = 0 if low < 0 else (low + len(pool)) // 2
                pool, low = (
                    (pool[:middle], low) if (yield from self._changes(needed + pool[:middle])) else (pool, middle)
                )
            needed, pool = pool[-1:] + needed, pool[:-1]
        return needed

    def _find_enough(self, order: list[int], tried: list[int]) -> Steps[None]:
        """The shortest start of `order` that gets the decision by itself, nearly as surely as the text does."""
        yield from self._read([self.blank])
        near = _NEAR * (abs(self.value(self.text) - self.task.pivot) if self.task.is_score else 1)
        count, order = 1, list(dict.fromkeys(order + tried))
        while order and self._left > 1 and self.sign * (self.value(self.text) - self.value(self.blank)) >= NOTICED:
            yield from self._read([kept := self._only(order[:count])])
            blank, own, whole = (self.sign * self.value(text) for text in (self.blank, kept, self.text))
            if self.holds(kept) and own >= max(whole - near, blank + NOTICED):
                self.chosen = order[:count]
                self.enough = None if (yield from self._changes(self.chosen)) else kept
                return
            if count >= len(order):
                return
            count += max(1, count // 2)

    def _only(self, units: list[int]) -> Text:
        """The text with no other words. A side of a pair that holds none of them stays whole."""
        spans, whole = sorted(self.spans(units)), joined(self.text)
        said = [
            " ".join(whole[a:b] for a, b in spans if low <= a < high) or whole[low:high]
            for low, high in parts(self.text)
        ]
        return said[0] if len(said) == 1 else (said[0], said[1])

    def _finish(self, candidates: list[Span]) -> Steps[None]:
        """Delete each of a few pieces of evidence by itself, and confirm what speaks against the decision."""
        spans = self.spans(self.chosen)
        if len(spans) <= min(FEW, self._left):
            yield from self._read([deleted(self.text, [span]) for span in spans])
        noticed = NOTICED * (5 * abs(self.value(self.text) - self.task.pivot) if self.task.is_score else 1)
        for span in candidates:
            if self._left < 4:
                return
            if not self.hints and isinstance(self.text, str):
                self._base, lead = yield from self._read([self.blank, alone(self.text, span)])
                if not self._opposes(lead - self._base):
                    continue
            whole, lead = yield from self._read([self.text, edited := deleted(self.text, [span])])
            if self.sign * (self.value(edited) - self.value(self.text)) >= noticed:
                self.counter.append((span, None))
            elif lead >= whole and isinstance(self.text, str):  # a sure classifier has no probability left to gain
                clause = next((own for own in clauses(self.text) if own[0] <= span[0] and span[1] <= own[1]), span)
                if not _overlaps(clause, spans):
                    yield from self._read([said := alone(self.text, clause)])
                    self.counter += [] if self.holds(said) else [(span, clause)]


def _overlaps(span: Span, others: Iterable[Span]) -> bool:
    return any(start < span[1] and span[0] < end for start, end in others)
