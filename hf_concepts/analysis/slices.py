"""The texts that have a concept: how often the classifier errs on them, and what marker they share."""

from typing import Any

import numpy as np
import pandas as pd
import regex
from scipy import sparse, stats
from sklearn.feature_extraction import DictVectorizer

from ..data.activations import Activations
from ..data.task import is_labelled
from ..data.texts import joined
from ..modeling.model import ConceptModel
from .evaluation import Evaluation
from .intervals import share_interval
from .keywords import terms
from .scores import check_states
from .similarity import Array, members

FALSE_DISCOVERY_RATE = 0.05

MAX_SEARCHED = 10_000  # distinct texts searched for patterns; more are sampled
_READ = 5000  # characters of a text
_MIN_TEXTS = 8  # that have both the pattern and the concept
_MIN_RECALL, _MIN_PRECISION, _MIN_CORRELATION = 0.8, 0.7, 0.6
_MIN_FLIP_RATE, _MIN_TVD, _MIN_LABEL_GAP = 0.1, 0.25, 0.5
_HINT_COLUMNS = ["index", "name", "label", "pattern", "precision", "recall", "live_flip_rate", "tvd"]
_HINT_COLUMNS += ["correlation", "n_texts", "shared_with"]

_PIECE = regex.compile(r"[\p{L}\p{M}]+|\d+|[^\p{L}\p{M}\d\s]+")
_CODE = regex.compile(r"[^\s\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]+")
_DIGITS = regex.compile(r"\d+")


def membership(model: ConceptModel, data: Activations) -> tuple[Array, Array]:
    """The activations `[n, concepts]`, and whether each text has each concept: lies above its threshold.

    The thresholds are those of the fit, so that they mean the same on any set of texts.
    """
    check_states(model, data)
    codes = model.encode_all(data.hidden).numpy()
    if model.config.concepts is None:
        return codes, members(codes)[0]
    return codes, codes > np.array([np.inf if c.threshold is None else c.threshold for c in model.concepts])


def corrected(p_values: Any) -> Array:
    """Benjamini and Hochberg's q-values. A test that could not be made, NaN, does not count as one."""
    q_values = np.array(p_values, dtype=float)
    if (made := ~np.isnan(q_values)).any():
        q_values[made] = stats.false_discovery_control(q_values[made].clip(0, 1))
    return q_values


def errors_by_concept(model: ConceptModel, data: Activations) -> pd.DataFrame:
    """The classifier's error rate on the labelled texts that have each concept, by concept index.

    `low` and `high` bound the rate at 95%. `p_value` is Fisher's one-sided test of its being above
    `other_error_rate`, that of the remaining texts; `q_value` corrects it for the number of concepts, and
    `significant` is `q_value < 0.05`. `mistakes` lists rows of `data`, strongest activation first.
    What cannot be measured, such as the rate of a concept that no text has, is NaN.
    """
    codes, member = membership(model, data)
    if data.labels is None or not (labelled := is_labelled(data.labels).numpy()).any():
        raise ValueError("Errors cannot be counted without true labels. Pass labels with the texts.")
    wrong = ~data.task.matches(data.logits, data.labels).numpy() & labelled
    n_all, n_wrong, rows = int(labelled.sum()), int(wrong.sum()), []
    for concept in model.concepts:
        inside = member[:, concept.index] & labelled
        mistakes = np.flatnonzero(inside & wrong)
        size, count = int(inside.sum()), len(mistakes)
        low, high = share_interval(count, size) if size else (np.nan, np.nan)
        rows.append(
            {
                "name": concept.name,
                "n_texts": size,
                "n_errors": count,
                "error_rate": count / size if size else np.nan,
                "low": low,
                "high": high,
                "other_error_rate": (n_wrong - count) / (n_all - size) if size < n_all else np.nan,
                "p_value": stats.hypergeom.sf(count - 1, n_all, n_wrong, size) if 0 < size < n_all else np.nan,
                "mistakes": mistakes[np.argsort(-codes[mistakes, concept.index], kind="stable")].tolist(),
            }
        )
    frame = pd.DataFrame(rows).rename_axis("index")
    q_values = corrected(frame["p_value"])
    return frame.assign(q_value=q_values, significant=q_values < FALSE_DISCOVERY_RATE, mistakes=frame.pop("mistakes"))


def patterns(text: str) -> set[str]:
    """What could serve as a marker: words, phrases, numbers, punctuation, and codes with or without their digits."""
    text = text[:_READ].lower()
    found = {*_PIECE.findall(text), *_CODE.findall(text)}
    return found | {_DIGITS.sub("<number>", piece) for piece in found} | terms(text)


def shortcut_hints(model: ConceptModel, data: Activations, evaluation: Evaluation) -> pd.DataFrame:
    """The concepts that one pattern nearly determines and that move the label, strongest first.

    `recall` is the share of the concept's texts that hold the pattern, and `precision` the share of the
    pattern's `n_texts` texts that have the concept. A common marker may be split over several concepts of a
    class: those are listed in `shared_with`, and count together in `precision`, `correlation` and the order.

    A hint is no verdict: "terrible" may rightly decide a review, where a file's footer may not.
    """
    member = membership(model, data)[1]
    if data.texts is None:
        raise ValueError("Shortcuts are looked for in the texts. Put them in the Activations.")
    # Copies of a text count once, so that its wording does not pass for a marker.
    distinct = list({text: row for row, text in enumerate(data.texts)}.values())
    rows = np.random.default_rng(0).permutation(distinct)[:MAX_SEARCHED]
    vectorizer = DictVectorizer(dtype=np.int32)
    holds = vectorizer.fit_transform(dict.fromkeys(patterns(joined(data.texts[row])), 1) for row in rows).tocsc()
    concepts, hints = model.concepts, []
    best = _best_patterns(member[rows], holds, vectorizer.feature_names_, [concept.label for concept in concepts])
    effects = evaluation.per_concept[["live_flip_rate", "tvd"]].astype(float)
    for index, found in best.items():
        # Concepts that share a marker stand in for each other, so each alone understates it.
        group, label = [index, *found["shared_with"]], concepts[index].label
        flip_rate, tvd = effects.loc[group].sum()
        inside = member[:, group].max(1)
        if flip_rate >= _MIN_FLIP_RATE or tvd >= _MIN_TVD or _sets_usual_label(data, inside, label):
            hint = {"index": index, "name": concepts[index].name, "label": label} | found | effects.loc[index].to_dict()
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
