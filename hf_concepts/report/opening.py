"""What a report opens with: each class's concepts, and how far to believe them."""

import numpy as np

from ..modeling.reading import Reading
from ..modeling.records import Concepts
from ..scoring.deletions import SLIGHT
from ..scoring.evaluation import Evaluation
from .quoting import Record

FEW_CLASSES = 6
_GOOD, _POOR = 0.5, 0.25  # shares of the concepts and of the texts
_TESTS = {"deleted": "span_effect", "added": "span_added_effect"}


def reasons_by_class(concepts: Concepts, effects: list[Record], classes: list[str], is_score: bool) -> Record:
    """For each class, the strongest first: the rows of the concepts that clearly add to it (`by_class`), those of its
    own concepts whose effect may be chance (`unsure`), and its concepts that act only when `added`."""
    least = SLIGHT * (max(abs(row["effect"]) for row in effects) if is_score else 1)
    clear, unsure = ({name: list[Record]() for name in classes} for _ in range(2))
    for row in sorted(effects, key=lambda row: row["effect"]):
        concept = concepts[row["concept"]]
        if row["effect"] <= -least and row["high"] < 0:
            clear.setdefault(row["label"], []).append(row)
        elif row["effect"] <= -least and concept.unsure and concept.label in (row["label"], None):
            unsure.setdefault(row["label"], []).append(row)
    moving, doubted = ({row["concept"] for rows in own.values() for row in rows} for own in (clear, unsure))
    added = sorted((c for c in concepts if c.added and c.index not in moving), key=lambda c: -(c.added or 0))
    measured = {row["concept"] for row in effects}
    return {
        "by_class": clear,
        "unsure": unsure,
        "added": {name: [c.index for c in added if c.label == name] for name in classes},
        "shown": 5 if len(classes) <= FEW_CLASSES else 3,
        "moving": sorted(moving),
        "idle": sorted(measured - moving - doubted - {c.index for c in added}),
        "measured": sorted(measured),
    }


def verdict(concepts: Concepts, reasons: Record | None, reading: Reading | None, scores: Evaluation | None) -> Record:
    """Whether the fit is "good", "partial" or "poor", and the counts that say so.

    A reason is sound if its effect is beyond chance and nothing doubts its name. A text is accounted for if it has
    a sound reason for a class that it is given. One class needs none: the absence of the others, or else the
    commonest with no reason. No fit is good that was set against random words and did not clearly beat them.
    """
    by_class, moving = (reasons["by_class"], reasons["moving"]) if reasons else ({}, [])
    sound = {index for index in moving if set(concepts[index].flags) <= {"unstable"}}
    found: Record = {"n_sound": len(sound), "n_texts": 0, "n_accounted": 0, "exempt": None}
    # The problems of a fit to spans are those of its estimate in the state, which the page does not list.
    found["failed"] = scores.problems if scores and not scores.n_edited else []
    found["beats_chance"] = scores and scores.beats_chance
    found["tests"] = _tests_against_chance(scores)
    shares = [len(sound) / max(len(moving), 1)]
    if reading is not None and moving:
        data = reading.data
        given = data.task.membership(data.logits).numpy()
        sizes = dict(zip(data.classes, given.sum(0).tolist(), strict=True))
        bare = [name for name in sizes if sizes[name] and not by_class.get(name) and not data.task.is_multi_label]
        found["exempt"] = concepts.fallback or max(bare, key=sizes.__getitem__, default=None)
        given = given & [name != found["exempt"] for name in data.classes]
        own = ([row["concept"] for row in by_class.get(name, []) if row["concept"] in sound] for name in data.classes)
        has = np.stack([reading.member[:, indices].any(1) for indices in own], axis=1)
        found |= {"n_texts": int(given.any(1).sum()), "n_accounted": int((given & has).any(1).sum())}
        shares += [found["n_accounted"] / found["n_texts"]] if found["n_texts"] else []
    # Spans that clearly decide are worth reading, however few of their concepts have a name.
    is_used = bool(moving and found["beats_chance"])
    if found["failed"] or _loses_to_chance(scores) or (min(shares) < _POOR and not is_used):
        return found | {"grade": "poor"}
    return found | {"grade": "partial" if min(shares) < _GOOD or found["beats_chance"] is False else "good"}


def _tests_against_chance(scores: Evaluation | None) -> dict[str, bool]:
    """For each edit that was tried on held-out texts, whether the concepts clearly did more than random words."""
    if scores is None:
        return {}
    tried = {edit: name for edit, name in _TESTS.items() if name in scores.intervals}
    return {edit: bool(scores.intervals[name][0] > scores.control[name]) for edit, name in tried.items()}


def _loses_to_chance(scores: Evaluation | None) -> bool:
    """Whether random words clearly do more in every test. Few texts are edited, so a tie proves little."""
    if scores is None or scores.beats_chance is None:
        return False
    tested = [name for name in _TESTS.values() if name in scores.intervals]
    return all(scores.intervals[name][1] <= scores.control[name] for name in tested)
