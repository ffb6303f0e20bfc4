"""The words behind a concept's activation, by integrated gradients."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from html import escape

import torch
from torch import Tensor

from ..classifier.classifier import Classifier
from ..classifier.gradients import faded_states, rows_with_gradient
from ..classifier.tokens import words_of
from ..data.counts import whole_number
from ..modeling.model import ConceptModel
from ..text.display import DOWN, UP, plain
from ..text.pairs import Text, joined

TOLERANCE = 0.05
DEFAULT_STEPS, MAX_STEPS = 256, 4096
_FIRST_STEPS, _HALF_STEPS = 24, 8  # on the whole path, and on each half of a stretch that is split


@dataclass(frozen=True, kw_only=True, repr=False)
class Attribution:
    """How much each word of a text adds to one concept, measured before the concept's gate.

    A score is in the units of the concept's activation, not of the label: a positive one raises the concept,
    whichever class that concept speaks for.

    Attributes:
        text: The text; a pair is on two lines.
        words, spans, scores: The words that the model read, their places in `text`, and what each adds.
        value, baseline: The concept's value on the text, and with every word blanked.
        error: The completeness error, `sum(scores) - (value - baseline)`. Exact integration would give 0.
        steps: The points at which the gradient was taken.
    """

    concept: int
    text: str
    words: list[str]
    spans: list[tuple[int, int]]
    scores: list[float]
    value: float
    baseline: float
    error: float
    steps: int

    @property
    def relative_error(self) -> float:
        """`error` as a share of `value - baseline`, or of the largest score where words cancel out."""
        scale = max([abs(self.value - self.baseline), *map(abs, self.scores)])
        return abs(self.error) / scale if scale else 0.0

    def top(self, count: int = 5) -> list[tuple[str, float]]:
        """The words that add most, with their scores. Where the value is negative, those that lower it most."""
        sign = 1 if self.value >= 0 else -1
        ranked = sorted(zip(self.words, self.scores, strict=True), key=lambda pair: -sign * pair[1])
        return [(word, score) for word, score in ranked[:count] if sign * score > 0]

    def __repr__(self) -> str:
        ranked = sorted(zip(self.scores, self.words, strict=True), key=lambda pair: -abs(pair[0]))[:6]
        sides = {
            side: ", ".join(f"{plain(word)} {score:+.2f}" for score, word in ranked if sign * score >= 0.005)
            for side, sign in (("raise", 1), ("lower", -1))
        }
        listed = "; ".join(f"words that {side} #{self.concept}: {words}" for side, words in sides.items() if words)
        return (listed or f"no word moves #{self.concept}") + self._caveat()

    def _repr_html_(self) -> str:
        largest, done = max(map(abs, self.scores), default=0) or 1, 0
        pieces: list[str] = []
        for (start, end), score in zip(self.spans, self.scores, strict=True):
            style = f"background:rgb({UP if score > 0 else DOWN}/{0.6 * abs(score) / largest:.2f})"
            gap = self.text[done:start] if pieces or not self.text[:start].strip() else "… "
            pieces += [escape(gap), f'<span style="{style}" title="{score:+.3f}">{escape(self.text[start:end])}</span>']
            done = end
        rest = " …" if self.text[done:].strip() else ""
        key = f" <small>(blue words raise concept #{self.concept}, and orange ones lower it){self._caveat()}</small>"
        return f'<span dir="auto" style="white-space:pre-wrap">{"".join(pieces)}{rest}</span>{key}'

    def _caveat(self) -> str:
        return "" if self.relative_error <= TOLERANCE else f" (unreliable: off by {self.relative_error:.0%})"


@torch.inference_mode(False)
def attribute(
    model: ConceptModel, classifier: Classifier, text: Text, concept: int, max_steps: int = DEFAULT_STEPS
) -> Attribution:
    """Integrate from blank words to the real ones, in up to `max_steps` steps, until the scores add up.

    A word's score is the sum over its tokens and their embeddings' dimensions. Special tokens, a template
    and a soft prompt stay as they are, so the words account for the whole change.
    """
    max_steps = whole_number("max_steps", max_steps, 2, MAX_STEPS)
    runner, whole = classifier.runner, joined(text)
    words = words_of(runner, text)
    batch = rows_with_gradient(runner, classifier.site, len(words.of_token))

    def value(presence: Tensor) -> Tensor:
        return model.preactivations(faded_states(runner, classifier.site, words, presence))[:, concept].float().cpu()

    path = _Path(value, len(words.spans), batch)
    steps = path.integrate(max_steps)
    result = Attribution(
        concept=concept,
        text=whole,
        words=[whole[slice(*span)] for span in words.spans],
        spans=words.spans,
        scores=path.scores.tolist(),
        value=path.at(1),
        baseline=path.at(0),
        error=float(path.scores.sum()) - (path.at(1) - path.at(0)),
        steps=steps,
    )
    if result.relative_error > TOLERANCE:
        warnings.warn(
            f"After {steps} steps the word scores of concept {concept} miss its change by {result.relative_error:.0%}, "
            "so do not rely on them. Call `attribute` with a higher max_steps, or use dtype='float32'.",
            stacklevel=4,
        )
    return result


class _Path:
    """The line from blank words, at 0, to real ones, at 1, and the integrated gradients on stretches of it.

    On a decoder the value often changes in a few sharp jumps, which evenly spread steps miss. The values at
    a stretch's ends tell what its scores must add up to, so steps can go where that fails.
    """

    def __init__(self, value: Callable[[Tensor], Tensor], n_words: int, batch: int) -> None:
        self._value, self._batch, self._ones = value, batch, torch.ones(1, n_words)
        self._values: dict[float, float] = {}
        self._stretches: dict[tuple[float, float], Tensor] = {}

    @property
    def scores(self) -> Tensor:
        return sum(self._stretches.values(), 0 * self._ones[0])

    @torch.no_grad()
    def at(self, place: float) -> float:
        if place not in self._values:
            self._values[place] = float(self._value(place * self._ones))
        return self._values[place]

    def integrate(self, max_steps: int) -> int:
        """Split the worst stretch until the errors are small even if none cancels. Returns the steps taken."""
        if not self._ones.numel():
            return 0
        self._add(0, 1, steps := min(_FIRST_STEPS, max_steps))
        while steps + 2 * _HALF_STEPS <= max_steps:
            errors = {(a, b): abs(float(s.sum()) - self.at(b) + self.at(a)) for (a, b), s in self._stretches.items()}
            if sum(errors.values()) <= TOLERANCE * max(abs(self.at(1) - self.at(0)), float(self.scores.abs().max())):
                break
            start, end = max(errors, key=errors.__getitem__)
            del self._stretches[start, end]
            self._add(start, (start + end) / 2, _HALF_STEPS)
            self._add((start + end) / 2, end, _HALF_STEPS)
            steps += 2 * _HALF_STEPS
        return steps

    def _add(self, start: float, end: float, steps: int) -> None:
        from captum.attr import IntegratedGradients  # slow to import, and most explanations do without

        scores = IntegratedGradients(self._value).attribute(
            end * self._ones, start * self._ones, n_steps=steps, internal_batch_size=self._batch
        )
        if not scores.isfinite().all():
            raise ValueError("The classifier's gradients are NaN or infinite. Load it with dtype='float32'.")
        self._stretches[start, end] = scores[0].detach()
