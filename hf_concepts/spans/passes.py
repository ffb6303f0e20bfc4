"""Reading texts once, for their states and for their spans."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..classifier.classifier import Classifier
from ..classifier.extraction import read_siblings
from ..classifier.tokens import Words, words_of
from ..data.activations import Activations, Clauses
from ..files.cache import TensorShelf, cache_key, shard_rows
from ..network.batches import in_batches, in_order, read_batch
from ..network.gathering import gathering
from ..network.runner import Tokens
from ..network.selfcheck import try_padding
from ..text.chats import Chat
from ..text.pairs import Span, Text, joined, open_parts, part_at
from .finder import SpanFinder


def read_with_spans(
    classifier: Classifier,
    finders: Sequence[SpanFinder],
    texts: Any,
    labels: Any = None,
    cache_dir: str | os.PathLike[str] | None = None,
    wanted: Tensor | None = None,
    encode: Callable[[Clauses], Tensor] | None = None,
) -> tuple[Activations, list[Clauses]]:
    """What `Classifier.read` gives, and from the same pass each finder's spans of the texts in the mask `wanted`.

    What `encode` makes of the spans is kept in place of their `pooled` states, which take far more memory.
    """
    texts = classifier.as_texts(texts)
    wanted = torch.ones(len(texts), dtype=torch.bool) if wanted is None else wanted
    shelves = {}
    for finder in finders:
        folder = None
        if cache_dir is not None:
            settings = {"layer": classifier.layer, "finder": finder.key, "wanted": wanted.nonzero()[:, 0].tolist()}
            folder = Path(cache_dir) / cache_key(texts, classifier._identity() | settings)
        shelves[finder] = TensorShelf(folder)
    watcher = _Watcher(classifier, shelves, texts, wanted, encode)
    [data] = read_siblings([classifier], texts, labels, cache_dir, watcher=watcher)
    return data, [watcher.spans(finder) for finder in finders]


@dataclass(frozen=True)
class _Watcher:
    """Keeps each shard's spans on their finder's shelf, in the order of the texts and with their places in them."""

    classifier: Classifier
    shelves: dict[SpanFinder, TensorShelf]
    texts: list[Text]
    wanted: Tensor
    encode: Callable[[Clauses], Tensor] | None

    def has(self, rows: slice) -> bool:
        return all(shelf.get(str(rows.start)) is not None for shelf in self.shelves.values())

    def read(self, rows: slice, tokens: Sequence[Tokens], count: Callable[[int], Any]) -> tuple[list[Tensor], Tensor]:
        runner = self.classifier.runner
        try_padding(runner, [self.classifier.site], tokens)

        def batch(own: list[int]) -> tuple[list[Tensor], list[Clauses]]:
            return self._batch([rows.start + row for row in own], [tokens[row] for row in own])

        parts = in_batches(runner, tokens, batch, count)
        for place, shelf in enumerate(self.shelves.values()):
            found = Clauses.joined([spans[place] for _, (_, spans) in parts])
            shelf.put(str(rows.start), found.chosen(found.rows.argsort(stable=True)).tensors)
        hidden, logits = in_order([(own, read) for own, (read, _) in parts])
        return [hidden], logits

    def spans(self, finder: SpanFinder) -> Clauses:
        """Those of all the shards, once they are read."""
        shards = [self.shelves[finder].get(str(rows.start)) for rows in shard_rows(len(self.texts))]
        found = {name: torch.cat([shard[name] for shard in shards if shard]) for name in shards[0] or {}}
        places = zip(found["rows"].tolist(), found["spans"].tolist(), strict=True)
        return Clauses(texts=[joined(self.texts[row])[slice(*span)] for row, span in places], finder=finder, **found)

    def _batch(self, rows: list[int], tokens: list[Tokens]) -> tuple[list[Tensor], list[Clauses]]:
        runner, site = self.classifier.runner, self.classifier.site
        with gathering(site) as gathered:
            read = read_batch(runner, [site], tokens)
        states = gathered.of_tokens(max(len(inputs["input_ids"]) for inputs in tokens))
        ids = [inputs["input_ids"] if self.wanted[row] else [] for row, inputs in zip(rows, tokens, strict=True)]
        spelling = next(iter(self.shelves)).spelling  # which finders of one classifier share
        sides = [spelling.sides(own) for own in ids]
        words = {row: words_of(runner, self.texts[row]) for row in rows if self.wanted[row]}
        return read, [self._placed(finder.of_sides(sides, states), rows, words) for finder in self.shelves]

    def _placed(self, found: Clauses, rows: list[int], words: dict[int, Words]) -> Clauses:
        """A batch's spans, with their texts' rows and with places that count in characters."""
        owners, places = torch.tensor(rows)[found.rows], []
        for row in owners.unique_consecutive().tolist():
            places += places_of(words[row], self.texts[row], found.spans[owners == row].tolist())
        found = replace(found, rows=owners, spans=torch.tensor(places, dtype=torch.long).view(-1, 2))
        # The finder sees only ids, so in a chat it may take a closed turn or an unknown mark for a span.
        is_chat = torch.tensor([isinstance(self.texts[row], Chat) for row in owners.tolist()], dtype=torch.bool)
        found = found.chosen((~is_chat | (found.spans.diff()[:, 0] > 0)).nonzero()[:, 0])
        return found if self.encode is None else replace(found, pooled=self.encode(found))


def places_of(words: Words, text: Text, spans: Sequence[Sequence[int]]) -> list[Span]:
    """Where spans of tokens lie in the text, in whole words. A word that two of them share goes to the first."""
    places, done = [], open_parts(text)[0][0]
    for first, last in spans:
        own = [words.spans[word] for word in words.of_token[first:last] if word >= 0]
        own = [span for span in own if span[0] >= done]
        own = [span for span in own if span[1] <= part_at(text, own[0][0])[1]]  # no token may part a pair's texts
        places.append((own[0][0], own[-1][1]) if own else (done, done))
        done = places[-1][1]
    return places
