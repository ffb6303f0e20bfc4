"""The search for the fewest words whose deletion changes one text's decision.

A search never runs the classifier. It yields what it needs to know, so that many can share their batches.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..classifier.gradients import Used
from ..data.task import Task
from ..text.clauses import clauses
from ..text.edits import deleted
from ..text.markdown import markdown_signs, without_markdown
from ..text.pairs import Span, Text, alone, emptied, joined, parts, with_sides
from ..text.phrases import is_slight, phrases
from .reasons import contest

NOTICED = 0.01  # of probability: a smaller change gets no side
FEW = 3  # pieces of evidence, up to which each is also deleted by itself
_PROPOSED = 8  # phrases that are tried after each gradient, or a sixth of a long text's
_ROUNDS = 7
_TRIES = 16  # texts that are read to find words that are enough
_PRUNED = 8  # phrases, up to which some are put back one by one
_SHORT = 4  # clauses, up to which each is read by itself for what speaks against the decision
_CLEAR = 1.0  # logits
_DEAF = 4.0  # logits: if an empty text is this far on the other side, so is any clause that says nothing
_PLAIN = 0.05  # of probability: what deleting a word must add, for that alone to set it against the decision
_NEAR = 0.2  # of probability: words are enough if they come this near to the whole text


class Gradient(NamedTuple):
    """A request for the words that the model uses in a text. Any other request is a list of texts to read."""

    text: Text


Result = TypeVar("Result")
Steps = Generator[Gradient | list[Text], Any, Result]


class Search:
    """One text's search. Phrases are counted by their place in `units`.

    Attributes:
        seen: The logits of every text that was read.
        hints: What some phrases add by themselves to the lead of an empty text; in a pair, to that of the rest.
        opposed: Clauses that get another decision by themselves, and more clearly than an empty text.
        chosen: The evidence. Deleting it changes the decision, or else it is `enough` by itself.
        counter: Spans that speak against the decision, each with the clause that shows it if deleting it does not.
        cut_short: Whether the calls ran out before each phrase of `chosen` was shown to be needed.
        unformatted: The text without its markdown, if it has any. If that changes the decision, no word is tried.
    """

    def __init__(self, text: Text, task: Task, label: int | None, unread: list[Span], max_calls: int) -> None:
        self.text, self.task, self.asked, self.unread, self.max_calls = text, task, label, unread, max_calls
        self.units = [span for span in phrases(text) if not _overlaps(span, unread)]
        self.seen: dict[Text, Tensor] = {}
        self.hints: dict[int, float] = {}
        self.opposed: list[Span] = []
        self._contrary: list[Span] = []  # as `opposed`, though perhaps less clearly than an empty text
        self.chosen: list[int] = []
        self.counter: list[tuple[Span, Span | None]] = []
        self.enough: Text | None = None
        self.unformatted: Text | None = None
        self.blank, self._has_one_side = emptied(text), len(parts(text)) == 1
        self.cut_short, self.label, self.sign, self._base = False, label or 0, 0, -np.inf
        self.clauses = [span for span in clauses(text) if not _overlaps(span, unread)]

    def lead(self, logits: Tensor) -> Tensor:
        """How far these logits are from changing the decision. The first that it is given must be the text's own."""
        self.label = self.label if self.sign else contest(self.task, logits.detach()[None], self.asked)[0]
        self.sign = self.sign or (1 if self.task.membership(logits[None])[0, self.label] else -1)
        own = self.task.decision_logits(logits[None])[0]
        if self.task.is_multi_label:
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

    def run(self, has_gradient: bool) -> Steps[None]:
        if any(not _overlaps(sign, self.unread) for sign in markdown_signs(self.text)):
            self.unformatted = without_markdown(self.text)
            yield from self._read([self.text, self.unformatted])
            if not self.holds(self.unformatted):
                return
        yield from self._by_gradient() if has_gradient and self.units else self._by_halving()

    def _by_gradient(self) -> Steps[None]:
        """Delete ever more of what the gradient proposes, then put back what was not needed."""
        self.max_calls = 2**62
        order = first = yield from self._ranked([])
        against = sorted((unit for unit in first if self._opposes(self.hints[unit])), key=lambda u: -self._sizes[u])
        words = [self.units[unit] for unit in against if not self._is_slight(unit)]
        yield from self._find_opposed(words, [self.units[unit] for unit in self._supporting(first)[:1]])
        gone, step = list[int](), max(1, sum(self.hints[unit] > _CLEAR - self._base for unit in first) // 6)
        # Deleting much of a text that is no surer than an empty one leaves scraps, whose decision says nothing of it.
        rounds, step = (FEW, 1) if self.blank in self.seen and self._is_default() else (_ROUNDS, step)
        for _ in range(rounds):
            if not (order := [unit for unit in self._supporting(order) if unit not in gone]):
                break
            kept, gone = len(gone), gone + order[: max(step, len(gone))]
            if len(gone) > FEW and rounds > FEW:
                order = yield from self._ranked(gone)
            if (yield from self._changes(gone)):
                fewest = yield from self._pruned(gone, kept)
                self.chosen = fewest if len(fewest) <= max(2 * FEW, len(self.units) / 2) else []
                break
        if not self.chosen:
            yield from self._find_enough(self._supporting(first) + gone + [u for u in first if u not in against])
        if not self.chosen and self.task.is_score:
            yield from self._find_strongest(self._supporting(first))
        yield from self._finish(words)

    def _by_halving(self) -> Steps[None]:
        """With no gradient: delete all that may matter, and halve that for as long as the decision stays changed."""
        yield from self._read([self.text])
        said = [joined(self.text)[slice(*span)].casefold() for span in self.units]
        order = sorted(range(len(said)), key=lambda unit: (-len(said[unit]), said[unit]))
        telling = [unit for unit in order if not self._is_slight(unit)]
        for pool in (telling, order):
            if pool and (yield from self._changes(pool)):
                self.chosen = yield from self._halved(pool, self._changes)
                yield from self._find_opposed([], self.spans(self.chosen))
                break
        else:  # a text with nothing left gets this decision too, but one with only its other side may not
            yield from self._find_opposed([], [])
            pool = [unit for unit in telling if not _overlaps(self.units[unit], self.opposed)]
            if self.opposed and pool and (yield from self._changes(pool)):
                self.chosen = yield from self._halved(pool, self._changes)
            else:
                yield from self._find_enough(pool or order)
        yield from self._finish([])

    def _is_slight(self, unit: int) -> bool:
        return is_slight(joined(self.text)[slice(*self.units[unit])])

    def _supporting(self, order: list[int]) -> list[int]:
        """The phrases that may be evidence. Those of a clause that speaks against the decision come last."""
        order = [unit for unit in order if not self._opposes(self.hints[unit])]
        order = [unit for unit in order if self._base < 0 or self.hints[unit] > 0]  # else it is the default anyway
        return sorted(order, key=lambda unit: _overlaps(self.units[unit], self.opposed))

    def _find_opposed(self, words: list[Span], evidence: list[Span]) -> Steps[None]:
        """Read by themselves the clauses that hold these `words` and, in a short text, those without `evidence`."""
        if not self._has_one_side or len(self.clauses) < 2 or self._left < 2 + FEW:
            return
        [self._base] = yield from self._read([self.blank])
        tried = [own for word in words[:2] for own in self.clauses if _overlaps(own, [word])]
        if len(self.clauses) <= _SHORT and self._base > -_DEAF:
            tried += [own for own in self.clauses if not _overlaps(own, evidence)]
        tried = list(dict.fromkeys(tried))[: self._left // 2]
        leads = yield from self._read([alone(self.text, own) for own in tried])
        self.opposed = [own for own, lead in zip(tried, leads, strict=True) if self._opposes(lead - self._base)]
        self._contrary = [own for own, lead in zip(tried, leads, strict=True) if lead < 0]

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
        if self._has_one_side:
            self._base, *leads = yield from self._read([self.blank, *(alone(self.text, self.units[u]) for u in new)])
            self.hints |= {unit: lead - self._base for unit, lead in zip(new, leads, strict=True)}
        else:
            whole, *leads = yield from self._read([edited, *(self.without([*gone, unit]) for unit in new)])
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
        doubtful = sorted(gone[-2::-1], key=lambda unit: not self._is_slight(unit)) if len(gone) <= _PRUNED else []
        for unit in doubtful[: _PRUNED if len(self.clauses) <= _SHORT else FEW * (len(gone) <= FEW + 1)]:
            fewer = [other for other in gone if other != unit]
            gone = fewer if (yield from self._changes(fewer)) else gone
        return gone

    def _halved(self, pool: list[int], works: Callable[[list[int]], Steps[bool]]) -> Steps[list[int]]:
        """Fewer of `pool` that work too. The last phrase of its shortest start that does is needed, and so on."""
        needed, whole = list[int](), joined(self.text).casefold()
        while pool:
            low = 0 if not needed else -1  # the longest start that is known not to work
            repeats = len({whole[slice(*self.units[unit])] for unit in pool[-1:] + needed[:1]}) == 1 and bool(needed)
            while len(pool) - low > 1:
                if self._left < 1:
                    self.cut_short = True
                    return needed + pool
                middle, repeats = len(pool) - 1 if repeats else 0 if low < 0 else (low + len(pool)) // 2, False
                pool, low = (pool[:middle], low) if (yield from works(needed + pool[:middle])) else (pool, middle)
            needed, pool = pool[-1:] + needed, pool[:-1]
        return needed

    def _find_enough(self, order: list[int]) -> Steps[None]:
        """Few phrases from the start of `order` that get the decision by themselves, nearly as surely as the text."""
        yield from self._read([self.blank])
        blank, whole, order = self._sureness(self.blank), self._sureness(self.text), list(dict.fromkeys(order))
        if self._is_default() or self._left < 2:
            return

        def suffices(units: list[int]) -> Steps[bool]:
            yield from self._read([kept := self._only(units)])
            return self.holds(kept) and self._sureness(kept) >= max(whole - self.scaled(_NEAR), (whole + blank) / 2)

        calls = self.max_calls
        self.max_calls = min(calls - 1, len(self.seen) + _TRIES)  # one is for the answer without them
        found, known = [], [unit for unit in order if unit in self.hints and self._has_one_side]
        for unit in [unit for unit in known if unit == known[0] or not self._is_slight(unit)][:FEW]:
            found += [unit] * (yield from suffices([unit]))
        found, count = found if found and (yield from suffices(found)) else found[:1], 1
        while not found and count < 2 * len(order) and self._left > 0:
            if (yield from suffices(order[:count])):
                found = yield from self._halved(order[:count], suffices)
            count *= 2 if self.hints else 4
        self.max_calls, self.cut_short = calls, False
        if not found or (yield from self._changes(found)):
            self.chosen = found
        elif not self.holds(self.blank) or self.lead(self.seen[self.without(found)]) < self.lead(self.seen[self.text]):
            self.chosen, self.enough = found, self._only(found)

    def _find_strongest(self, order: list[int]) -> Steps[None]:
        """A score has no decision to change, so the phrases that move it most are evidence too."""
        units = [unit for unit in order if self.hints[unit] > 0][:FEW]
        whole, without = yield from self._read([self.text, self.without(units)])
        self.chosen = units if without < whole else []

    def _is_default(self) -> bool:
        """Whether an empty text gets the decision about as surely."""
        gain = self._sureness(self.text) - self._sureness(self.blank)
        return self.holds(self.blank) and gain < self.scaled(_PLAIN)

    def _sureness(self, text: Text) -> float:
        return self.sign * self.value(text)

    def scaled(self, change: float) -> float:
        """A change of probability; for a score, that share of twice its distance from the average."""
        return change * (2 * abs(self.value(self.text) - self.task.pivot) if self.task.is_score else 1)

    def _only(self, units: list[int]) -> Text:
        """The text with no other words. A side of a pair that holds none of them stays whole."""
        spans, whole = sorted(self.spans(units)), joined(self.text)
        said = [
            " ".join(whole[a:b] for a, b in spans if low <= a < high) or whole[low:high]
            for low, high in parts(self.text)
        ]
        return with_sides(self.text, said)

    def _finish(self, words: list[Span]) -> Steps[None]:
        """Confirm what speaks against the decision, and delete each of a few pieces of evidence by itself."""
        spans = self.spans(self.chosen)
        self.max_calls -= min(len(spans), FEW)  # for their concepts
        clearest = [self.units[unit] for unit in sorted(self.hints, key=self.hints.__getitem__)]
        clause_of = {
            next((word for word in clearest if word in words and _overlaps(word, [clause])), clause): clause
            for clause in self.opposed
            if not _overlaps(clause, spans)
        }
        others = [word for word in words if not _overlaps(word, spans + self.opposed)]
        others += [own for own in self._contrary if not _overlaps(own, spans + self.opposed + others)]
        for span in [*clause_of, *others][: max(0, min(2, self._left))]:
            yield from self._read([edited := deleted(self.text, [span])])
            gain = (self._sureness(edited) - self._sureness(self.text)) / (self.scaled(1) or 1)
            if gain >= (NOTICED if span in clause_of else _PLAIN):
                self.counter.append((span, None))
            elif span in clause_of and gain > -NOTICED:  # a sure classifier has no probability left to gain
                self.counter.append((span, clause_of[span]))
        if self.enough is None and len(spans) <= min(FEW, self._left):
            yield from self._read([deleted(self.text, [span]) for span in spans])


def _overlaps(span: Span, others: Iterable[Span]) -> bool:
    return any(start < span[1] and span[0] < end for start, end in others)
