"""Fitting a `SpanFinder` on a few texts: the only backward passes, and the only spans that are read alone."""

import heapq
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from sklearn.linear_model import Ridge
from torch import Tensor

from ..classifier.classifier import Classifier
from ..classifier.gradients import rows_with_gradient, token_gradients
from ..classifier.rewriting import Rewriter
from ..classifier.tokens import words_of
from ..data.progress import progress
from ..files.cache import TensorShelf, cache_key
from ..network.anatomy import UnsupportedModelError
from ..network.gathering import gathering
from ..network.processes import any_process, from_main
from ..network.selfcheck import try_padding
from ..text.pairs import Text, alone, joined, sides
from ..text.texts import text_hashes
from .finder import GRAINS, PLACES, FinderSettings, SpanFinder
from .passes import places_of
from .spelling import SEPARATOR, Side, Spelling

SHARE, TEXTS, FEWEST_TEXTS, MOST_TOKENS = 0.1, (120, 300), 40, 16_000  # of the texts, within bounds
_USE_PENALTY, _VERDICT_PENALTY, _PLACE_PENALTY = 0.3, 0.1, 20
_VERSION = 2  # part of the cache's key: count it up when the fit changes


@dataclass(frozen=True)
class Probe:
    """A text with its tokens' states `[time, 2 × width]`, and the size of the decision's gradient at each."""

    text: Text
    sides: list[Side]
    states: Tensor
    sizes: Tensor
    logits: Tensor


def calibrated(
    classifier: Classifier,
    texts: Sequence[Text],
    cache_dir: str | os.PathLike[str] | None = None,
    known: SpanFinder | None = None,
    grain: str | None = None,
) -> list[SpanFinder]:
    """A finder of this grain, or of each, for texts like these. There are none if no single pass holds their tokens.

    `known` is one that this classifier has read with. It is returned alone if it was fitted in the same way.
    """
    runner = classifier.runner
    is_placed = runner.prompt is None or runner.tokenizer.is_fast
    if runner.frame.kind or not (classifier.site.upstream and is_placed and classifier._is_differentiable):
        return []
    sample = _sample(classifier, texts)
    if known is not None and known.fitted_on == (grain, *sample):
        return [known]
    try:
        with torch.inference_mode(False):
            # Processes may differ in rounding, and must all find the same spans.
            finders = from_main(_kept(classifier, sample, cache_dir, GRAINS if grain is None else [grain]))
    except UnsupportedModelError:
        return []
    for finder in finders:
        finder.fitted_on = (grain, *sample)
    return finders


def _kept(
    classifier: Classifier, sample: list[Text], cache_dir: str | os.PathLike[str] | None, grains: Sequence[str]
) -> list[SpanFinder]:
    spelling, folder = Spelling.of(classifier.runner, sample), None
    if cache_dir is not None:
        settings = {"layer": classifier.layer, "calibration": _VERSION}
        folder = Path(cache_dir) / cache_key(sample, classifier._identity() | settings)
    shelf, finders = TensorShelf(folder), []
    if any_process(any(shelf.get(grain) is None for grain in grains)):
        for finder in _fitted(classifier, spelling, probes(classifier, spelling, sample), grains):
            shelf.put(finder.settings.grain, finder.state_dict())
    for grain in grains:
        stored = shelf.get(grain)
        assert stored is not None
        finders.append(_blank(classifier, spelling, len(stored["use"]) // 2, grain))
        finders[-1].load_state_dict(stored)
    return finders


def _sample(classifier: Classifier, texts: Sequence[Text]) -> list[Text]:
    texts = list(dict.fromkeys(texts))
    count = min(max(round(SHARE * len(texts)), TEXTS[0]), TEXTS[1])
    first = [text for _, text in heapq.nsmallest(count, zip(text_hashes(texts).tolist(), texts, strict=True))]
    tokens, _ = classifier.runner.tokenize(classifier.runner.frame.inputs(first))
    within = torch.tensor([len(inputs["input_ids"]) for inputs in tokens]).cumsum(0) <= MOST_TOKENS
    return first[: max(int(within.sum()), FEWEST_TEXTS)]


def probes(classifier: Classifier, spelling: Spelling, texts: list[Text]) -> list[Probe]:
    """Those of the texts that have any tokens of their own."""
    runner, site, task, found = classifier.runner.exact(), classifier.site, classifier.task, dict[int, Probe]()
    tokens, _ = runner.tokenize(runner.frame.inputs(texts))

    def aim(logits: Tensor) -> Tensor:
        if task.is_multi_label or logits.shape[1] == 1:
            return logits.amax(1)
        return logits.topk(2).values.diff()

    try_padding(runner, [site], tokens)
    with progress("Weighing words", len(texts), "text") as bar:
        for batch in runner.batches(tokens):
            size = rows_with_gradient(runner, site, len(tokens[batch[0]]["input_ids"]))
            for rows in (batch[start : start + size] for start in range(0, len(batch), size)):
                with gathering(site) as gathered:
                    logits, sizes, _ = token_gradients(runner, site, [tokens[row] for row in rows], aim)
                for row, *own in zip(rows, gathered.of_tokens(sizes.shape[1]).cpu(), sizes, logits, strict=True):
                    found[row] = Probe(texts[row], spelling.sides(tokens[row]["input_ids"]), *own)
                bar.update(len(rows))
    said = [found[row] for row in range(len(texts)) if any(side.clauses for side in found[row].sides)]
    if not said:
        raise UnsupportedModelError("This tokenizer's ids do not spell the texts.")
    return said


def _blank(classifier: Classifier, spelling: Spelling, width: int, grain: str) -> SpanFinder:
    spelt = bytearray(SEPARATOR.join(spelling.vocabulary).encode(errors="replace"))
    settings = FinderSettings(
        width,
        len(classifier.site.upstream),
        len(spelt),
        spelling.frame,
        grain,
        classifier.task.is_score,
        spelling.all_emoji,
    )
    finder = SpanFinder(settings, classifier.n_outputs)
    finder.vocabulary.copy_(torch.frombuffer(spelt, dtype=torch.uint8))
    return finder


@torch.no_grad()
def _fitted(classifier: Classifier, spelling: Spelling, seen: list[Probe], grains: Sequence[str]) -> list[SpanFinder]:
    finders = [_blank(classifier, spelling, seen[0].states.shape[1] // 2, grain) for grain in grains]
    by_place, use = _by_place(seen), _use(seen)
    for finder in finders:
        finder.by_place.copy_(by_place)
        finder.use.copy_(use)
        weights, bias = _verdict(classifier, finder, seen)
        finder.verdict.copy_(weights)
        finder.verdict_bias.copy_(bias)
    return finders


def _use(seen: list[Probe]) -> Tensor:
    """The weights that tell from a token's states how much the decision uses it."""
    states, logs = [], []
    for probe in seen:  # only a token's use beside the others of its text matters
        own = [token for side in probe.sides for token in side.tokens]
        sizes = (probe.sizes[own] + 1e-3 * probe.sizes[own].mean()).clamp(min=1e-30).log()
        states.append(probe.states[own] - probe.states[own].mean(0))
        logs.append(sizes - sizes.mean())
    return _ridge(torch.cat(states), torch.cat(logs)[:, None], _USE_PENALTY)[0][0]


def _verdict(classifier: Classifier, finder: SpanFinder, seen: list[Probe]) -> tuple[Tensor, Tensor]:
    """The weights and the bias that tell from a span's states what logits it would get if it were read alone."""
    said, pooled = list[Text](), []
    for probe in seen:
        cuts, own_states = finder.pool([probe.sides], probe.states[None])
        contexts = [(cut.context.start, cut.context.stop) for _, cut in cuts]
        places = places_of(words_of(classifier.runner, probe.text), probe.text, contexts)
        # A word of a pair says nothing by itself, so it stands for the pair's own decision.
        is_whole = finder.settings.grain == "word" and len(sides(probe.text)) > 1
        said += [probe.text if is_whole else alone(probe.text, place) for place in places]
        pooled.append(own_states)
    # Each span of a pair is read beside the other text, so all of them could cost many times what the texts did.
    known = {probe.text for probe in seen}
    sizes = torch.tensor([len(joined(text)) * (text not in known) for text in said]).cumsum(0)
    count = max(1, int((sizes <= 2 * sum(len(joined(probe.text)) for probe in seen)).sum()))
    rewriter = Rewriter(classifier)
    rewriter.remember([probe.text for probe in seen], torch.stack([probe.logits for probe in seen]))
    return _ridge(torch.cat(pooled)[:count], rewriter.logits(said[:count]), _VERDICT_PENALTY)


def _by_place(seen: list[Probe]) -> Tensor:
    """How the mean state at each place differs from that of all, drawn towards nothing where few tokens were."""
    own = [torch.tensor([token for side in probe.sides for token in side.tokens]) for probe in seen]
    states = torch.cat([probe.states[tokens] for probe, tokens in zip(seen, own, strict=True)])
    places = torch.cat(own).clamp(max=PLACES - 1)
    sums = states.new_zeros(PLACES, states.shape[1]).index_add(0, places, states - states.mean(0))
    return sums / (places.bincount(minlength=PLACES)[:, None] + _PLACE_PENALTY)


def _ridge(inputs: Tensor, targets: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
    """Weights `[outputs, width]` and a bias. `penalty` is a share of the inputs' mean variance."""
    alpha = penalty * float(inputs.var(0, correction=0).mean()) * len(inputs) + 1e-9
    ridge = Ridge(alpha, solver="cholesky").fit(inputs.numpy(), targets.float().numpy())
    return torch.tensor(ridge.coef_).reshape(targets.shape[1], -1), torch.tensor(ridge.intercept_)
