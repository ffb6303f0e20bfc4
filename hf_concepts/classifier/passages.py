"""Reading each clause of some texts by itself."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ..data import spans
from ..data.activations import Clauses
from ..data.cache import DiskStore, MemoryStore, cache_key, shard_rows
from ..data.progress import progress
from ..data.texts import Text, joined
from . import anatomy
from .classifier import Classifier
from .extraction import read_batch
from .identity import exact_identity
from .positions import Position
from .processes import any_process, share_out
from .rewriting import is_readable
from .runner import Runner, Tokens
from .site import Passing, Site
from .words import words_of

_POOLING = 1  # part of the cache's key: count it up when `_pooled` changes

Passage = tuple[Text, Text]  # what is read, and the same without the clause


def spans_read(runner: Runner, texts: Sequence[Text]) -> list[list[spans.Span]]:
    """Each text's clauses, less what truncation keeps from the model."""
    found = [spans.clauses(text) for text in texts]
    for row, tokens in enumerate(runner.tokenize(texts)[0]):
        if len(tokens["input_ids"]) >= runner.max_length - 2 and runner.tokenizer.is_fast:
            words = torch.tensor(words_of(runner, texts[row]).spans).view(-1, 2)
            inside = (words[(words[:, 1] > start) & (words[:, 0] < end)] for start, end in found[row])
            found[row] = [(int(own[0, 0]), int(own[-1, 1])) for own in inside if len(own)]
    return found


@torch.no_grad()
def read_clauses(
    classifier: Classifier, texts: Sequence[Text], pooled: bool = True, cache_dir: str | os.PathLike[str] | None = None
) -> Clauses:
    """The clauses of `texts`, each distinct one read once, in an order that does not depend on that of the texts.

    A `pooled` state is the mean direction of the clause's own tokens, over every block up to the classifier's
    layer. It keeps what the clause is about, which the sentence state has mostly traded for the label.
    """
    runner = classifier.runner
    found = (each for rows in shard_rows(len(texts)) for each in spans_read(runner, texts[rows]))
    places = [(row, span) for row, own in enumerate(found) for span in own]
    passages = [(spans.alone(texts[row], span), spans.with_part(texts[row], span, "")) for row, span in places]
    distinct = {passage: index for index, passage in enumerate(sorted(set(passages), key=_by_length))}
    shape = len(distinct), classifier.site.width, classifier.n_outputs
    store: MemoryStore | DiskStore = MemoryStore(*shape)
    if cache_dir is not None and distinct:
        settings = exact_identity(classifier.model, runner.tokenizer) | classifier.settings
        settings |= {"layer": classifier.layer, "pooling": _POOLING * pooled}
        store = DiskStore(Path(cache_dir) / cache_key([text for pair in distinct for text in pair], settings), *shape)
    _fill(classifier, list(distinct), pooled, store)
    states, logits, _ = store.read()
    order = torch.tensor([distinct[passage] for passage in passages], dtype=torch.long)
    return Clauses(
        rows=torch.tensor([row for row, _ in places], dtype=torch.long),
        spans=torch.tensor([span for _, span in places], dtype=torch.long).view(-1, 2),
        texts=[joined(texts[row])[slice(*span)] for row, span in places],
        states=states[order],
        logits=logits[order],
    )


def _by_length(passage: Passage) -> tuple[int, Passage]:
    return len(joined(passage[0])), passage


def _fill(classifier: Classifier, passages: list[Passage], pooled: bool, store: MemoryStore | DiskStore) -> None:
    runner, site = classifier.runner, classifier.site

    def read(shard: list[Passage], rows: list[int]) -> list[tuple[list[int], Tensor, Tensor]]:
        tokens, _ = runner.tokenize([shard[row][0] for row in rows])
        own = _own_tokens(runner, tokens, [shard[row][1] for row in rows])

        def run(batch: list[int]) -> tuple[list[int], Tensor, Tensor]:
            chosen = [tokens[place] for place in batch]
            if pooled and site.upstream:
                states, logits = _pooled(runner, site, chosen, own[batch])
            else:
                [states], logits = read_batch(runner, [site], chosen)
            bar.update(len(batch))
            return [rows[place] for place in batch], states, logits

        batches = runner.batches(tokens)
        return [part for batch in batches for part in runner.fitting(run, batch, len(tokens[batch[0]]["input_ids"]))]

    with anatomy.borrowed(runner.model), progress("Reading clauses", len(passages), "clause") as bar:
        for rows in shard_rows(len(passages)):
            if any_process(not store.has(rows)):
                shard = passages[rows]
                done, states, logits = zip(*share_out(partial(read, shard), list(range(len(shard)))), strict=True)
                order = torch.tensor([row for batch in done for row in batch]).argsort()
                store.put(rows, torch.cat(states)[order], torch.cat(logits)[order], 0)
            bar.update(rows.stop - bar.n)


def _own_tokens(runner: Runner, tokens: Sequence[Tokens], frames: list[Text]) -> Tensor:
    """`[n, 2]`: where each clause's tokens start and end, among special tokens, a template and a pair's other text.

    They are what lies between the start and the end that the input shares with its frame.
    """
    distinct = [frame for frame in dict.fromkeys(frames) if is_readable(runner, frame)]
    known = dict(zip(distinct, runner.tokenize(distinct)[0], strict=True)) if distinct else {}
    bounds = []
    for inputs, frame in zip(tokens, frames, strict=True):
        ids, around = inputs["input_ids"], known[frame]["input_ids"] if frame in known else []
        start = len(os.path.commonprefix([ids, around]))  # type: ignore[type-var]
        end = len(ids) - len(os.path.commonprefix([ids[start:][::-1], around[start:][::-1]]))  # type: ignore[type-var]
        bounds.append((start, end) if start < end else (0, len(ids)))
    return torch.tensor(bounds)


def _pooled(runner: Runner, site: Site, tokens: list[Tokens], own: Tensor) -> tuple[Tensor, Tensor]:
    # A decoder beside an encoder is given the tokens one place late, and a soft prompt stands before them.
    late = int(anatomy.core_of(runner.model).config.is_encoder_decoder)
    own = own + anatomy.virtual_tokens(runner.model) + late
    calls, means = list(site.upstream), []

    def pool(passing: Passing) -> None:
        place, bounds = passing.where.cumsum(1), own.to(passing.where.device)
        inside = passing.where & (place > bounds[:, :1]) & (place <= bounds[:, 1:])
        # Directions, since a language model gives a few tokens a norm that would drown the others.
        total = (F.normalize(passing.hidden.float(), dim=2) * inside[..., None]).sum(1)
        means.append((total / inside.sum(1, keepdim=True).clamp(min=1)).cpu())

    with ExitStack() as hooks:
        for index, block in enumerate(calls):
            shared = {"call": calls[:index].count(block), "n_calls": site.n_calls if block is site.module else 1}
            hooks.enter_context(replace(site, module=block, position=Position.MEAN, **shared).hook(pool))  # type: ignore[arg-type]
        _, logits = read_batch(runner, [], tokens)
    return torch.stack(means).mean(0), logits
