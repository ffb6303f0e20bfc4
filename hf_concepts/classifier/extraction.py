"""Reading the states of many texts, at one or several sites, into memory or a cache."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from ..data.activations import Activations
from ..data.agreement import warn_of_mixed_up_labels
from ..data.labels import match_labels
from ..data.progress import Progress, progress
from ..files.cache import DiskStore, MemoryStore, cache_key, shard_rows
from ..network import anatomy
from ..network.batches import in_batches, in_order, read_batch
from ..network.frames import Function
from ..network.processes import any_process
from ..network.rounding import CLOSE_CALLS, N_CHECKED
from ..network.runner import Runner, Tokens
from ..network.selfcheck import try_padding
from ..network.site import Site, as_attached, is_edited
from ..text.pairs import Text


class Watcher(Protocol):
    """Reads each shard in place of `extract`, to keep more of the same passes."""

    def has(self, rows: slice) -> bool: ...

    def read(
        self, rows: slice, tokens: Sequence[Tokens], count: Callable[[int], Any]
    ) -> tuple[list[Tensor], Tensor]: ...


def read_siblings(
    classifiers: list[Any],
    texts: Any,
    labels: Any,
    cache_dir: Any,
    attached: bool = False,
    watcher: Watcher | None = None,
) -> list[Activations]:
    """The activations of siblings, from one pass."""
    first, texts = classifiers[0], classifiers[0].as_texts(texts)
    labels = checked_labels(first, texts, labels)
    if first.answers is not None:
        first.answers.check(texts)
    stores: list[MemoryStore | DiskStore] = []
    if cache_dir is not None and attached and is_edited(first.model):
        raise ValueError("An edit is attached to the model, and would be cached as its own logits. Remove it first.")
    identity = {} if cache_dir is None else first._identity()
    for classifier in classifiers:
        classifier._checked(texts)
        shape = len(texts), classifier.site.width, classifier.n_outputs
        if cache_dir is None:
            stores.append(MemoryStore(*shape))
        else:
            stores.append(DiskStore(Path(cache_dir) / cache_key(texts, identity | {"layer": classifier.layer}), *shape))
    with as_attached(attached):
        extract(first.runner, [classifier.site for classifier in classifiers], texts, stores, watcher)
    results = []
    for classifier, store in zip(classifiers, stores, strict=True):
        hidden, logits, n_truncated = store.read()
        known = {"classes": first.classes, "task": first.task, "source": classifier.source}
        results.append(Activations(hidden, logits, texts, n_truncated=n_truncated, **known))
        results[-1].labels = labels
    with as_attached(attached):
        check_rounding(first.runner, first.site, results[0])
    first._warn_of_truncation(n_truncated, len(texts))
    warn_of_mixed_up_labels(results[0])
    return results


def checked_labels(classifier: Any, texts: Sequence[Text], labels: Any) -> Any:
    """`labels` matched to the classifier's classes, before any slow work; None stays None."""
    if labels is None:
        return None
    if classifier.task.is_score:
        warnings.warn("This model gives a score and no class, so the labels are left out.", stacklevel=4)
        return None
    matched = match_labels(labels, classifier.classes, classifier.task.is_multi_label)
    if len(matched) != len(texts):
        raise ValueError(f"There are {len(matched)} labels for {len(texts)} texts. Give one for each, or none.")
    return matched


@torch.no_grad()
def extract(
    runner: Runner,
    sites: Sequence[Site],
    texts: Sequence[Text],
    stores: Sequence[MemoryStore | DiskStore],
    watcher: Watcher | None = None,
) -> None:
    """Fill each site's store with the shards that it lacks."""
    frame = runner.frame
    with anatomy.borrowed(runner.model), progress("Reading states", len(texts), "text") as bar:
        for rows in missing_shards([*stores, watcher] if watcher else stores, len(texts), bar):
            tokens, n_truncated = runner.tokenize(frame.inputs(texts[rows]))
            n_truncated *= not isinstance(frame, Function)  # which is sent the whole text
            read = partial(watcher.read, rows) if watcher else partial(_read_shard, runner, sites)
            hidden, logits = frame.outputs(texts[rows], *read(tokens, bar.update))
            if runner.rounding is not None:
                _settle_close_calls(runner, sites, texts[rows], hidden, logits)
            for store, states in zip(stores, hidden, strict=True):
                store.put(rows, states, logits, math.ceil(n_truncated / frame.fan))


def missing_shards(stores: Sequence[MemoryStore | DiskStore | Watcher], n_rows: int, bar: Progress) -> Iterator[slice]:
    """The rows that some store lacks in some process. The bar passes over the others."""
    for rows in shard_rows(n_rows):
        if any_process(not all(store.has(rows) for store in stores)):
            yield rows
        bar.update(rows.stop - bar.n)


def _settle_close_calls(
    runner: Runner, sites: Sequence[Site], texts: Sequence[Text], hidden: list[Tensor], logits: Tensor
) -> None:
    """Put exact results in place of the rounded ones whose decision the rounding is likeliest to have changed."""
    assert runner.rounding is not None
    task, frame = runner.rounding.task, runner.frame
    if task.is_score or not (count := int(CLOSE_CALLS * len(texts))):
        return
    rows = task.leads(logits).topk(count, largest=False).indices
    close = [texts[row] for row in rows.tolist()]
    tokens, _ = runner.tokenize(frame.inputs(close))
    exact, logits[rows] = frame.outputs(close, *_read_shard(runner.exact(), sites, tokens, lambda _: None))
    for states, own in zip(hidden, exact, strict=True):
        states[rows] = own


def check_rounding(runner: Runner, site: Site, data: Activations) -> None:
    """Read some texts of `data` again exactly, until enough have been, and note what the rounding changed."""
    if runner.rounding is None or data.texts is None or (wanted := N_CHECKED - runner.rounding.n_checked) <= 0:
        return
    rows = torch.linspace(0, len(data) - 1, min(wanted, len(data))).round().long()
    store = MemoryStore(len(rows), site.width, data.logits.shape[1])
    extract(runner.exact(), [site], [data.texts[row] for row in rows.tolist()], [store])
    task, ours, theirs = data.task, data.logits[rows], store.read()[1]
    runner.rounding.record(task.agree(ours, theirs), task.outcomes(ours) - task.outcomes(theirs))


def _read_shard(
    runner: Runner, sites: Sequence[Site], tokens: Sequence[Tokens], count: Callable[[int], Any]
) -> tuple[list[Tensor], Tensor]:
    try_padding(runner, sites, tokens)
    parts = in_batches(runner, tokens, lambda rows: read_batch(runner, sites, [tokens[row] for row in rows]), count)
    *hidden, logits = in_order(parts)
    return hidden, logits
