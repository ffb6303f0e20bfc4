"""Reading each clause of some texts by itself."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from torch import Tensor

from ..data.activations import Clauses
from ..data.progress import progress
from ..files.cache import DiskStore, MemoryStore, cache_key, shard_rows
from ..network import anatomy
from ..network.batches import in_batches, in_order, read_batch
from ..network.frames import Function
from ..network.positions import Position
from ..network.runner import Runner, Tokens
from ..network.site import Passing, Site
from ..text.clauses import clauses
from ..text.pairs import Span, Text, alone, answer_only, joined, with_part
from ..text.words import n_rough_pieces
from .classifier import Classifier
from .extraction import missing_shards
from .rewriting import is_readable
from .tokens import n_shared, words_of

_POOLING = 1  # part of the cache's key: count it up when the pooling changes

Passage = tuple[Text, Text]  # what is read, and the same without the clause


def spans_read(runner: Runner, texts: Sequence[Text]) -> list[list[Span]]:
    """Each text's clauses, less what truncation keeps from the model."""
    found = [clauses(text) for text in texts]
    if isinstance(runner.frame, Function):  # which is sent the whole text, however little its encoder takes
        return found
    lengths = torch.tensor([len(tokens["input_ids"]) for tokens in runner.tokenize(runner.frame.inputs(texts))[0]])
    for row, length in enumerate(lengths.view(len(texts), -1).amax(1).tolist()):
        if length >= runner.max_length - 2 and (runner.tokenizer.is_fast or runner.prompt is None):
            words = torch.tensor(words_of(runner, texts[row]).spans).view(-1, 2)
            inside = (words[(words[:, 1] > start) & (words[:, 0] < end)] for start, end in found[row])
            found[row] = [(int(own[0, 0]), int(own[-1, 1])) for own in inside if len(own)]
    return found


@torch.no_grad()
def read_clauses(
    classifier: Classifier,
    texts: Sequence[Text],
    cache_dir: str | os.PathLike[str] | None = None,
    only: Sequence[list[Span]] | None = None,
) -> Clauses:
    """The clauses of `texts`, each distinct one read once, in an order that does not depend on that of the texts.

    A `pooled` state is the mean direction of the clause's own tokens, over every block up to the classifier's
    layer. It keeps what the clause is about, which the sentence state has mostly traded for the label.
    `only` names the clauses to read of each text.
    """
    runner, width = classifier.runner, classifier.site.width
    texts = [answer_only(text) for text in texts] if classifier.task.is_score else texts
    found = only or (each for rows in shard_rows(len(texts)) for each in spans_read(runner, texts[rows]))
    places = [(row, span) for row, own in enumerate(found) for span in own]
    passages = [(alone(texts[row], span), with_part(texts[row], span[0], "")) for row, span in places]
    distinct = {passage: index for index, passage in enumerate(sorted(set(passages), key=_by_length))}
    shape = len(distinct), 2 * width + 1, classifier.n_outputs  # both states, and the size
    store: MemoryStore | DiskStore = MemoryStore(*shape)
    if cache_dir is not None and distinct:
        settings = classifier._identity()
        settings |= {"layer": classifier.layer, "pooling": _POOLING}
        store = DiskStore(Path(cache_dir) / cache_key([text for pair in distinct for text in pair], settings), *shape)
    _fill(classifier, list(distinct), store)
    states, logits, _ = store.read()
    order = torch.tensor([distinct[passage] for passage in passages], dtype=torch.long)
    said = [joined(texts[row])[slice(*span)] for row, span in places]
    return Clauses(
        rows=torch.tensor([row for row, _ in places], dtype=torch.long),
        spans=torch.tensor([span for _, span in places], dtype=torch.long).view(-1, 2),
        texts=said,
        sizes=states[order, -1],
        hidden=states[order, :width],
        pooled=states[order, width:-1],
        logits=logits[order],
        n_pieces=torch.tensor([float(n_rough_pieces(text)) for text in said]),
    )


def _by_length(passage: Passage) -> tuple[int, Passage]:
    return len(joined(passage[0])), passage


def _fill(classifier: Classifier, passages: list[Passage], store: MemoryStore | DiskStore) -> None:
    runner, site = classifier.runner, classifier.site
    frame = runner.frame

    def read(shard: list[Passage]) -> tuple[Tensor, Tensor]:
        said, around = zip(*shard, strict=True)
        tokens, _ = runner.tokenize(frame.inputs(said))
        own = _own_tokens(runner, tokens, frame.inputs(around))
        found = in_batches(
            runner, tokens, lambda rows: _read(runner, site, [tokens[r] for r in rows], own[rows]), bar.update
        )
        hidden, pooled, logits = in_order(found)
        [hidden], logits = frame.outputs(said, [hidden], logits)
        pooled = pooled.reshape(len(said), -1)
        # A head may be given a vector that is wider or narrower than the blocks.
        pooled = F.pad(pooled, (0, site.width - pooled.shape[1])) if pooled.shape[1] <= site.width else hidden
        return torch.cat([hidden, pooled, own[:: frame.fan].diff()], 1), logits

    with anatomy.borrowed(runner.model), progress("Reading clauses", len(passages), "clause") as bar:
        for rows in missing_shards([store], len(passages), bar):
            store.put(rows, *read(passages[rows]), 0)


def _own_tokens(runner: Runner, tokens: Sequence[Tokens], frames: list[Text]) -> Tensor:
    """`[n, 2]`: where each clause's tokens start and end, among special tokens, a template and a pair's other text.

    They are what lies between the start and the end that the input shares with its frame.
    """
    distinct = [frame for frame in dict.fromkeys(frames) if is_readable(runner, frame)]
    known = dict(zip(distinct, runner.tokenize(distinct)[0], strict=True)) if distinct else {}
    bounds = []
    for inputs, frame in zip(tokens, frames, strict=True):
        ids, around = inputs["input_ids"], known[frame]["input_ids"] if frame in known else []
        start = n_shared(ids, around)
        end = len(ids) - n_shared(ids[start:][::-1], around[start:][::-1])
        bounds.append((start, end) if start < end else (0, len(ids)))
    return torch.tensor(bounds)


def _read(runner: Runner, site: Site, tokens: list[Tokens], own: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Sentence states, pooled states and logits. At a module path, which has no blocks, the states are the same."""
    # A decoder beside an encoder is given the tokens one place late, and a soft prompt stands before them.
    late = int(anatomy.core_of(runner.model).config.is_encoder_decoder)
    skipped, calls, means = anatomy.virtual_tokens(runner.model) + late, list(site.upstream), []
    rows = [inputs["input_ids"][start:end] for inputs, (start, end) in zip(tokens, own.tolist(), strict=True)]
    pieces = {token: runner.tokenizer.decode([token]).strip().lower() for token in set().union(*rows)}
    weights = torch.zeros(len(tokens), 1 + skipped + max(len(inputs["input_ids"]) for inputs in tokens))
    for place, (ids, start) in enumerate(zip(rows, own[:, 0] + 1 + skipped, strict=True)):
        words = ["", *(pieces[token] for token in ids)]
        weights[place, start : start + len(ids)] = torch.tensor([word_weight(*pair) for pair in pairwise(words)])

    def pool(passing: Passing) -> None:
        # By a token's count from 1 among the real ones, so that padding on either side weighs nothing.
        count = (passing.where.cumsum(1) * passing.where).clamp(max=weights.shape[1] - 1)
        shares = F.normalize(weights.to(count.device).gather(1, count), p=1, dim=1)
        # Directions, since a language model gives a few tokens a norm that would drown the others.
        means.append((F.normalize(passing.hidden.float(), dim=2) * shares[..., None]).sum(1).cpu())

    with ExitStack() as hooks:
        for index, block in enumerate(calls):
            n_calls = site.n_calls if block is site.module else calls.count(block)
            at_block = replace(site, module=block, position=Position.MEAN, reads_input=False, n_calls=n_calls)
            hooks.enter_context(replace(at_block, call=calls[:index].count(block)).hook(pool))
        hidden, logits = read_batch(runner, [site], tokens)
    return hidden, torch.stack(means or [hidden]).mean(0), logits


def word_weight(before: str, word: str) -> float:
    """Punctuation, mentions and English function words say little of a subject."""
    if before == "@" or (word.isascii() and not any(map(str.isalnum, word))):
        return 0.03
    return 0.3 if word in ENGLISH_STOP_WORDS or (len(word) < 2 and word.isascii()) else 1.0
