"""Concepts that one word or marker nearly determines."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..cues.markers import Patterns
from ..data.activations import Activations
from ..data.arrays import Array
from ..modeling.reading import Reading
from ..scoring.evaluation import Evaluation
from ..text.texts import text_hashes

MAX_SEARCHED = 10_000  # distinct texts searched for patterns; more are sampled
_MIN_TEXTS = 8  # that have both the pattern and the concept
_MIN_RECALL, _MIN_PRECISION, _MIN_CORRELATION = 0.8, 0.7, 0.6
_MIN_FLIP_RATE, _MIN_TVD, _MIN_LABEL_GAP = 0.1, 0.25, 0.5
_HINT_COLUMNS = ["index", "name", "label", "pattern", "precision", "recall", "live_flip_rate", "tvd"]
_HINT_COLUMNS += ["correlation", "n_texts", "shared_with", "shared_names"]


def pattern_counts(data: Activations) -> tuple[list[int], Patterns]:
    """The rows that are searched, in a random order, and their patterns."""
    if data.texts is None:
        raise ValueError("Shortcuts are looked for in the texts. Put them in the Activations.")
    # Copies of a text count once, so that its wording does not pass for a marker.
    rows = np.unique(text_hashes(data.texts), return_index=True)[1][::-1][:MAX_SEARCHED].tolist()
    return rows, Patterns([data.texts[row] for row in rows])


def shortcut_hints(reading: Reading, evaluation: Evaluation) -> pd.DataFrame:
    """The concepts that one pattern nearly determines and that move the label, strongest first."""
    data, member = reading.data, reading.member
    rows, held = pattern_counts(data)
    concepts, hints = reading.concepts, []
    best = _best_patterns(member[rows], held.holds, held.names, [concept.label for concept in concepts])
    effects = evaluation.per_concept[["live_flip_rate", "tvd"]].astype(float)
    for index, found in best.items():
        # Concepts that share a marker stand in for each other, so each alone understates it.
        group, label = [index, *found["shared_with"]], concepts[index].label
        flip_rate, tvd = effects.loc[group].sum()
        inside = member[:, group].max(1)
        if flip_rate >= _MIN_FLIP_RATE or tvd >= _MIN_TVD or _sets_usual_label(data, inside, label):
            hint = {"index": index, "name": concepts[index].name, "label": label} | found | effects.loc[index].to_dict()
            hint["shared_names"] = [concepts[other].name for other in found["shared_with"]]
            strength = found["correlation"] * max(flip_rate, tvd, _MIN_FLIP_RATE)
            hints.append(((strength, effects.loc[index].fillna(0).max()), hint))
    hints.sort(key=lambda pair: pair[0], reverse=True)
    return pd.DataFrame([hint for _, hint in hints], columns=_HINT_COLUMNS)


def _sets_usual_label(data: Activations, inside: Array, label: str | None) -> bool:
    """Whether `label` is that of the average text, and yet comes far more often with these texts than with others.

    Removal leaves about the average state, so it cannot show the effect of that class's concepts.
    """
    if label not in data.classes:
        return False
    column = data.classes.index(label)
    given = data.task.membership(data.logits)[:, column].numpy()
    usual = data.task.membership(data.logits.mean(0, keepdim=True))[0, column]
    return bool(usual and given[inside].mean() - given[~inside].mean() >= _MIN_LABEL_GAP)


def _best_patterns(member: Array, holds: Any, names: list[str], labels: list[str | None]) -> dict[int, dict[str, Any]]:
    """For each concept that has one, the pattern that best determines it. `holds` is sparse, `[n, patterns]`."""
    together = (sparse.csr_array(member.T, dtype=np.int32) @ holds).tocoo()
    recall = together.data / member.sum(0)[together.row]
    close = (together.data >= _MIN_TEXTS) & (recall >= _MIN_RECALL)
    groups: dict[tuple[int, str | None], dict[int, float]] = {}
    for index, pattern, share in zip(together.row[close], together.col[close], recall[close], strict=True):
        groups.setdefault((int(pattern), labels[index]), {})[int(index)] = float(share)
    candidates = []
    for (pattern, _), group in groups.items():
        marked, inside = holds[:, [pattern]].toarray()[:, 0] > 0, member[:, list(group)].max(1)
        if marked.all() or inside.all():
            continue
        precision, correlation = float(inside[marked].mean()), float(np.corrcoef(marked, inside)[0, 1])
        if precision >= _MIN_PRECISION and correlation >= _MIN_CORRELATION:
            name = names[pattern]
            found = {"pattern": name, "precision": precision, "correlation": correlation, "n_texts": int(marked.sum())}
            # Of patterns that go together, the whole code tells more than its parts or its shape.
            rank = round(correlation, 2), len(name.replace("<number>", "#")), "<number>" not in name, name
            for index, share in group.items():
                candidates.append((rank, index, found | {"recall": share, "shared_with": sorted(set(group) - {index})}))
    return {index: found for _, index, found in sorted(candidates, key=lambda candidate: candidate[:2])}
