"""The words behind a concept's activation, by integrated gradients."""

import warnings
from dataclasses import dataclass
from html import escape

import torch
from torch import Tensor

from ..classifier.classifier import Classifier
from ..classifier.fading import faded_states
from ..classifier.words import words_of
from ..data.texts import Text, joined
from ..modeling.model import ConceptModel
from .display import DOWN, UP, plain

TOLERANCE = 0.05
MAX_STEPS = 4096
_STEPS = (24, 64, 256)  # tried in turn


@dataclass(frozen=True, kw_only=True, repr=False)
class Attribution:
    """How much each word of a text adds to one concept, measured before the concept's gate.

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
        listed = ", ".join(f"{plain(word)} {score:+.2f}" for word, score in self.top()) or "no word adds to it"
        return listed + self._caveat()

    def _repr_html_(self) -> str:
        largest, pieces, done = max(map(abs, self.scores), default=0) or 1, [], 0
        for (start, end), score in zip(self.spans, self.scores, strict=True):
            style = f"background:rgb({UP if score > 0 else DOWN}/{0.6 * abs(score) / largest:.2f})"
            gap = self.text[done:start] if pieces or not self.text[:start].strip() else "… "
            pieces += [escape(gap), f'<span style="{style}" title="{score:+.3f}">{escape(self.text[start:end])}</span>']
            done = end
        rest = " …" if self.text[done:].strip() else ""
        return f'<span dir="auto" style="white-space:pre-wrap">{"".join(pieces)}{rest}</span>{self._caveat()}'

    def _caveat(self) -> str:
        return "" if self.relative_error <= TOLERANCE else f" (unreliable: off by {self.relative_error:.0%})"


@torch.inference_mode(False)
def attribute(
    model: ConceptModel, classifier: Classifier, text: Text, concept: int, steps: int | None = None
) -> Attribution:
    """Integrate from blank words to the real ones. Without `steps`, more are taken until the scores add up.

    A word's score is the sum over its tokens and their embeddings' dimensions. Special tokens, a template
    and a soft prompt stay as they are, so the words account for the whole change.
    """
    from captum.attr import IntegratedGradients  # slow to import, and most explanations do without

    if steps is not None and (type(steps) is not int or not 2 <= steps <= MAX_STEPS):
        raise ValueError(f"steps is {steps!r}. Give a whole number from 2 to {MAX_STEPS}, or leave it unset.")
    runner, whole = classifier.runner, joined(text)
    words = words_of(runner, text)
    present = torch.ones(1, len(words.spans))
    batch = max(1, runner.batch_size(len(words.of_token)) // 4)  # a backward pass keeps every layer's output

    def value(presence: Tensor) -> Tensor:
        return model.preactivations(faded_states(runner, classifier.site, words, presence))[:, concept].float().cpu()

    with torch.no_grad():
        start, end = value(torch.cat([0 * present, present])).tolist()
    for count in _STEPS if steps is None else (steps,):
        scores = present
        if words.spans:
            scores = IntegratedGradients(value).attribute(present, n_steps=count, internal_batch_size=batch)
        if not scores.isfinite().all():
            raise ValueError("The classifier's gradients are NaN or infinite. Load it with dtype='float32'.")
        result = Attribution(
            concept=concept,
            text=whole,
            words=[whole[slice(*span)] for span in words.spans],
            spans=words.spans,
            scores=scores[0].tolist(),
            value=end,
            baseline=start,
            error=float(scores.sum()) - (end - start),
            steps=count,
        )
        if result.relative_error <= TOLERANCE:
            return result
    warnings.warn(
        f"After {count} steps the word scores of concept {concept} miss its change by {result.relative_error:.0%}, "
        "so do not rely on them. Call `attribute` with more steps, or load the classifier with dtype='float32'.",
        stacklevel=4,
    )
    return result
