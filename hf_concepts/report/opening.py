"""What a report opens with: each class's concepts, and how far to believe them."""

import numpy as np

from ..modeling.reading import Reading
from ..modeling.records import Concepts
from ..scoring.deletions import SLIGHT
from ..scoring.evaluation import Evaluation
from .quoting import Record

FEW_CLASSES = 6
_GOOD, _POOR = 0.5, 0.25  # shares of the concepts and of the texts


def reasons_by_class(concepts: Concepts, effects: list[Record], classes: list[str], is_score: bool) -> Record:
    """By class, the rows of the concepts that clearly add to it and of its own `unsure` ones, the most first."""
    least = SLIGHT * (max(abs(row["effect"]) for row in effects) if is_score else 1)
    found: dict[str, list[Record]] = {name: [] for name in classes}
    for row in sorted(effects, key=lambda row: row["effect"]):
        concept = concepts[row["concept"]]
        if row["effect"] <= -least and (row["high"] < 0 or (concept.unsure and concept.label in (row["label"], None))):
            found.setdefault(row["label"], []).append(row)
    listed = [row for rows in found.values() for row in rows]
    moving = sorted({row["concept"] for row in listed if row["high"] < 0})
    measured = sorted({row["concept"] for row in effects})
    idle = sorted(set(measured) - {row["concept"] for row in listed})
    shown = 5 if len(classes) <= FEW_CLASSES else 3
    return {"by_class": found, "shown": shown, "moving": moving, "idle": idle, "measured": measured}


def verdict(concepts: Concepts, reasons: Record | None, reading: Reading | None, scores: Evaluation | None) -> Record:
    """Whether the fit is "good", "partial" or "poor", and the counts that say so.

    A reason is sound if its effect is beyond chance and nothing doubts its name. A text is accounted for if it has
    a sound reason for a class that it is given. One class needs none: the absence of the others, or else the
    commonest with no reason.
    """
    listed, moving = (reasons["by_class"], reasons["moving"]) if reasons else ({}, [])
    by_class = {name: [row for row in rows if row["high"] < 0] for name, rows in listed.items()}
    sound = {index for index in moving if set(concepts[index].flags) <= {"unstable"}}
    found: Record = {"n_sound": len(sound), "n_texts": 0, "n_accounted": 0, "exempt": None, "failed": _failed(scores)}
    shares = [len(sound) / max(len(moving), 1)]
    if reading is not None and moving:
        data = reading.data
        given = data.task.membership(data.logits).numpy()
        sizes = dict(zip(data.classes, given.sum(0).tolist(), strict=True))
        bare = [name for name in sizes if sizes[name] and not listed.get(name) and not data.task.is_multi_label]
        found["exempt"] = concepts.fallback or max(bare, key=sizes.__getitem__, default=None)
        given = given & [name != found["exempt"] for name in data.classes]
        own = ([row["concept"] for row in by_class.get(name, []) if row["concept"] in sound] for name in data.classes)
        has = np.stack([reading.member[:, indices].any(1) for indices in own], axis=1)
        found |= {"n_texts": int(given.any(1).sum()), "n_accounted": int((given & has).any(1).sum())}
        shares += [found["n_accounted"] / found["n_texts"]] if found["n_texts"] else []
    # Few texts are edited, so a tie with random words is conclusive only if its whole interval says so.
    bounds = scores.intervals.get("span_effect") if scores else None
    is_open = bool(scores and bounds and bounds[1] > scores.control["span_effect"])
    # Spans that clearly decide are worth reading, however few of their concepts have a name.
    is_used = bool(scores and bounds and moving and bounds[0] > scores.control["span_effect"])
    is_poor = (min(shares) < _POOR and not is_used) or (found["failed"] and not is_open)
    grade = "poor" if is_poor else "partial" if min(shares) < _GOOD or found["failed"] else "good"
    return found | {"grade": grade}


def _failed(scores: Evaluation | None) -> list[str]:
    """The checks that the listed concepts fail. For concepts of spans, those of the state test only an estimate."""
    if scores is None or not scores.n_edited:
        return scores.problems if scores else []
    is_weak = scores.summary["span_effect"] <= scores.control["span_effect"]
    return ["Deleting a text's leading concept moves the classifier no more than deleting random words."] * is_weak
