"""Concept records: a class, a threshold, keywords and a name for each concept."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from itertools import chain, count

import numpy as np
import torch
from torch import Tensor

from ..data.activations import Activations
from ..data.arrays import Array
from ..modeling.model import ACTIVE, ConceptModel
from ..modeling.reading import Reading
from ..modeling.records import Concept, Concepts
from ..modeling.thresholds import class_scores, members
from ..text.pairs import Text, joined
from .keywords import CommonWords, Vocabulary
from .names import masked_spans, span_names

MAX_DESCRIBED = 50_000  # texts; more are sampled
TOP_TEXTS = 100
_BACKGROUND = 10_000
_NAME_WORDS, _EXAMPLE_WORDS = 3, 4
_ORDINALS = ("second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_KIND = re.compile(r" \((?:\w+ kind|kind \d+)\)$")


def describe_state(model: ConceptModel, data: Activations, top_texts: int = TOP_TEXTS) -> Concepts:
    """Describe each concept of the sentence state, taking keywords from its `top_texts` strongest members."""
    rows = torch.randperm(len(data), generator=torch.Generator().manual_seed(0))[:MAX_DESCRIBED].sort().values
    codes = torch.cat([model.encode_all(data.hidden[part]) for part in rows.split(2048)])
    member, breaks = members(codes.numpy())
    keywords: list[dict[str, float]] = [{} for _ in breaks]
    if data.texts is not None:
        keywords = _keywords([data.texts[row] for row in rows.tolist()], codes.numpy(), member, top_texts)
    rates, shares = (
        (codes.abs() > ACTIVE).double().mean(0),
        class_scores(codes, data.task.membership(data.logits[rows])),
    )
    return _records(data.classes, _names([list(words) for words in keywords]), keywords, rates, shares, breaks)


def describe_spans(reading: Reading) -> Concepts:
    """Describe each concept by the spans that have it. Its threshold is that of its estimate in the state."""
    data, spans = reading.data, reading.spans
    shares = spans.class_shares(data.task)
    masked, public = masked_spans(spans, reading.texts), CommonWords(map(joined, reading.texts))
    vocabulary = Vocabulary(masked.texts, public)
    keywords = [vocabulary.keywords(own.nonzero()[:, 0].tolist()) for own in spans.holds.T]
    found = span_names(masked, spans.sides(data.task, shares), public)
    names = [name or _by_example(list(words)) for name, words in zip(found, keywords, strict=True)]
    labels = [data.classes[index] for index in shares.argmax(1)]
    names = _distinct(names, labels, [list(words) for words in keywords])
    breaks = members(reading.model.encode_all(data.hidden).numpy())[1]
    records = _records(data.classes, names, keywords, torch.tensor(reading.member.mean(0)), shares, breaks)
    is_alive = spans.holds.any(0).tolist()
    return records.having(by_example=[alive and not name for name, alive in zip(found, is_alive, strict=True)])


def _by_example(keywords: list[str]) -> str:
    """The name of a concept that no word is common in."""
    return f"e.g. {', '.join(keywords[:_EXAMPLE_WORDS])}" if keywords else "rare words"


def renamed_for_classes(before: Concepts, after: Concepts) -> Concepts:
    """`after`, where a name that ends in the class that it had `before` now ends in its new one."""
    bare = [_KIND.sub("", c.name.removesuffix(f" ({c.label})")) if c.named_by == "keywords" else c.name for c in before]
    names = _distinct(bare, [c.label or "" for c in after], [c.keywords for c in after])
    return after.having(name=[names[c.index] if c.named_by == "keywords" else c.name for c in after])


def _records(
    classes: list[str],
    names: list[str],
    keywords: list[dict[str, float]],
    rates: Tensor,
    shares: Tensor,
    breaks: list[float | None],
) -> Concepts:
    return Concepts(
        Concept(
            index=index,
            name=names[index] if rates[index] else f"dead concept {index}",
            keywords=list(keywords[index]),
            keyword_weights=[round(weight, 4) for weight in keywords[index].values()],
            label=classes[int(shares[index].argmax())] if rates[index] and shares[index].any() else None,
            class_scores=dict(zip(classes, shares[index].tolist(), strict=True)),
            activation_rate=float(rates[index]),
            threshold=breaks[index],
        )
        for index in range(len(breaks))
    )


def _keywords(texts: list[Text], codes: Array, member: Array, top_texts: int) -> list[dict[str, float]]:
    tops = [
        rows[np.argsort(-column[rows], kind="stable")[:top_texts]].tolist()
        for column, rows in zip(codes.T, map(np.flatnonzero, member.T), strict=True)
    ]
    background = np.random.default_rng(0).permutation(len(texts))[:_BACKGROUND].tolist()
    # Copies of a text count once, so that its wording does not pass for a theme.
    corpus = list(dict.fromkeys(joined(texts[row]) for row in sorted(set(background).union(*tops))))
    place = {text: index for index, text in enumerate(corpus)}
    vocabulary = Vocabulary(corpus)
    return [vocabulary.keywords(sorted({place[joined(texts[row])] for row in top})) for top in tops]


def _names(keywords: list[list[str]]) -> list[str]:
    """Each concept's leading keywords, without two forms of a word."""
    names: list[str] = []
    for index, candidates in enumerate(keywords):
        chosen: list[str] = []
        for keyword in candidates:
            if len(chosen) < _NAME_WORDS and _stems(keyword).isdisjoint(_stems(" ".join(chosen))):
                chosen.append(keyword)
        names.append(told_apart(", ".join(chosen) or f"concept {index}", candidates, names))
    return names


def _distinct(names: list[str], labels: list[str], keywords: list[list[str]]) -> list[str]:
    """Names that would clash are `told_apart` within a class, and get their class if another has them too."""
    by_label: dict[str, list[str]] = {}
    own = []
    for index, (name, label) in enumerate(zip(names, labels, strict=True)):
        taken = by_label.setdefault(label, [])
        taken.append(told_apart(name, keywords[index], taken))
        own.append(taken[-1])
    counts = Counter(own)
    return [f"{name} ({label})" if counts[name] > 1 else name for name, label in zip(own, labels, strict=True)]


def told_apart(name: str, keywords: Sequence[str], taken: Container[str]) -> str:
    """The name or, if that is taken, the name with one more word. A bare number would look like a count."""
    new = [keyword for keyword in keywords if _stems(keyword).isdisjoint(_stems(name.replace(",", "")))]
    choices = [name, *(f"{name}, {keyword}" for keyword in new), *(f"{name} ({nth} kind)" for nth in _ORDINALS)]
    last_resorts = (f"{name} (kind {number})" for number in count(len(_ORDINALS) + 2))
    return next(choice for choice in chain(choices, last_resorts) if choice not in taken)


def _stems(phrase: str) -> set[str]:
    return {word[:4] for word in phrase.split()}
