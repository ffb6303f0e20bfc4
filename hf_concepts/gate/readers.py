"""Two classifiers that read the same texts, with the new one's classes put in the old one's order."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from torch import Tensor

from ..classifier.classifier import Classifier
from ..classifier.rewriting import Rewriter
from ..data.activations import Activations, checked_classes
from ..data.arrays import Array
from ..data.chance import LEAST_EFFECT, least_effect
from ..data.duplicates import row_groups
from ..data.task import Task, is_harmless
from ..findings.rates import labelled_rows, true_rows
from ..text.chats import Chat
from ..text.pairs import Text
from ..text.texts import Texts
from .cases import Cases, Decisions


class Readers:
    """What `old` and `new` say of some texts, and of edited forms of them. Each decides at its own threshold.

    Args:
        are_pairs: Whether the texts are a chosen and a rejected answer by turns, and both classifiers score them.
        known: The old one's reading of the texts, if that is at hand.
    """

    def __init__(
        self, old: Classifier, new: Classifier, texts: list[Text], are_pairs: bool, known: Activations | None
    ) -> None:
        _refuse_one_cache(old, new)
        self.old, self.new, self.texts, self.are_pairs = old, new, texts, are_pairs
        self.order = class_order(old, new)
        self.before = old.read(texts) if known is None or known.task != old.task else known
        self.after = new.read(texts)
        self._rewriters = Rewriter(old, self.before), Rewriter(new, self.after)

    def cases(self, labels: Tensor | None) -> Cases:
        plain = self._decided(self.before.logits, self.after.logits)
        repeats, classes = row_groups(self.texts), self.old.classes
        if self.are_pairs:
            repeats = np.unique(repeats.reshape(-1, 2), axis=0, return_inverse=True)[1].ravel()
            truth = np.ones_like(plain.before)
            return Cases(["chosen"], truth, truth[:, 0], repeats, plain, plain, plain, unit="pairs")
        data = Activations(self.before.hidden, self.before.logits, classes=classes, task=self.before.task)
        data.labels = labels
        return Cases(classes, true_rows(data), labelled_rows(data), repeats, plain, plain, plain, self.focus)

    @cached_property
    def focus(self) -> int | None:
        """Of two classes, the one that has a threshold, or else the second unless its name says that it is harmless."""
        if self.old.task.is_multi_label or len(self.old.classes) != 2:
            return None
        for side, order in ((self.old, [0, 1]), (self.new, self.order)):
            if isinstance(side.threshold, dict) and len(side.threshold) == 1:
                return order.index(side.classes.index(next(iter(side.threshold))))
        return int(not is_harmless(self.old.classes[1]))

    @cached_property
    def scales(self) -> tuple[float, float]:
        """What stands for a probability from 0 to 1 in each one's effects. A score may have any scale."""
        old, new = (least_effect(side.task, side.logits) / LEAST_EFFECT or 1.0 for side in (self.before, self.after))
        return old, new

    def has_grown(self, before: float, after: float) -> bool:
        """Whether an effect that is larger on its `scales` is so in fact, and not because the scores drew together."""
        return not self.new.task.is_score or abs(after) - abs(before) >= LEAST_EFFECT * min(self.scales)

    def effect_from_to(self, before: float, after: float) -> str:
        return f"from {effect_in_units(before, after, self.old.task.is_score, 'to')}"

    def decisions(self, texts: Sequence[Text]) -> Decisions:
        """On an edited form of each text."""
        return self._decided(*(rewriter.logits(texts) for rewriter in self._rewriters))

    def spreads(self, texts: Sequence[Text]) -> list[float]:
        """How widely each one's log odds vary over these texts."""
        sides = zip((self.before.task, self.after.task), self._rewriters, strict=True)
        return [float(task.log_odds(own.logits(texts)).std(0, correction=0).mean()) for task, own in sides]

    def log_odds(self) -> tuple[Array, Array]:
        """Of each class, `[n, classes]`, by the old classifier and by the new."""
        before, after = (side.task.log_odds(side.logits.double()).numpy() for side in (self.before, self.after))
        return before, after[:, self.order]

    def _decided(self, before: Tensor, after: Tensor) -> Decisions:
        if self.are_pairs:
            return Decisions(*((scores[0::2] > scores[1::2]).numpy() for scores in (before, after)))
        return Decisions(_given(self.before.task, before), _given(self.after.task, after)[:, self.order])


def shared_texts(old: Classifier, new: Classifier, texts: Texts) -> list[Text]:
    """The texts as both read them. If their chat templates differ, a rendered chat goes back to its messages."""
    given = old.as_texts(texts)
    templates = [side.runner.chats for side in (old, new) if side.answers is None and side.runner.chats.exists]
    if len(templates) < 2 or templates[0].written == templates[1].written:
        return given
    chats = new.as_texts(given)
    return [replace(text, markup=()) if isinstance(text, Chat) and any(text.markup[:1]) else text for text in chats]


def class_order(old: Classifier, new: Classifier) -> list[int]:
    """For each class of `old`, its column among those of `new`."""
    if old.task.is_multi_label != new.task.is_multi_label:
        raise ValueError("Only one of the two is multi-label, so their decisions cannot be compared. Check task=.")
    for spelling in (str, str.casefold):
        ours, theirs = ([spelling(name) for name in side.classes] for side in (old, new))
        if sorted(ours) == sorted(theirs) and len(set(ours)) == len(ours):
            return [theirs.index(name) for name in ours]
    if len(old.classes) == len(new.classes) and checked_classes(None, len(old.classes)) in (old.classes, new.classes):
        warnings.warn(f"The classes {old.classes} and {new.classes} are matched by position.", stacklevel=5)
        return list(range(len(old.classes)))
    raise ValueError(
        f"The classes differ: {old.classes} and {new.classes}. Give the same names to both, as in "
        "hc.Classifier.from_pretrained(name, classes=[...])."
    )


def effect_in_units(before: float, after: float, is_score: bool, word: str) -> str:
    if is_score:
        return f"{before:+.3g} {word} {after:+.3g} in score"
    return f"{100 * before:+.1f} {word} {100 * after:+.1f} points"


def _refuse_one_cache(old: Classifier, new: Classifier) -> None:
    """A few cached texts are asked again, which misses a new version that differs on only some of them."""
    if old.answers is None or new.answers is None or old.answers.predict is new.answers.predict:
        return
    if old.answers.token == new.answers.token:
        raise ValueError(f"Both functions keep their answers in {old.answers.cache}. Give each its own cache= folder.")


def _given(task: Task, logits: Tensor) -> Array:
    return task.membership(logits).numpy()
