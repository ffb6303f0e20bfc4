"""What a report opens with: each class's concepts, and how far to believe them."""

from collections.abc import Sequence

import numpy as np

from ..modeling.reading import Reading
from ..modeling.records import Concept
from .attention import Record

FEW_CLASSES = 6
_LEAST = 0.02  # that a concept adds to a class, to be one of its reasons; of a score, a share of the largest effect
_GOOD, _POOR = 0.5, 0.25  # shares of the concepts and of the texts


def reasons_by_class(effects: list[Record], classes: list[str], is_score: bool) -> Record:
    """By class, the rows of the concepts that add at least `least` to it, the most first."""
    least = _LEAST * (max(abs(row["effect"]) for row in effects) if is_score else 1)
    found: dict[str, list[Record]] = {name: [] for name in classes}
    for row in sorted(effects, key=lambda row: row["effect"]):
        if row["effect"] <= -least:
            found.setdefault(row["label"], []).append(row)
    return {"by_class": found, "least": least, "shown": 5 if len(classes) <= FEW_CLASSES else 3}


def verdict(concepts: Sequence[Concept], reasons: Record | None, reading: Reading | None, problems: bool) -> Record:
    """Whether the fit is "good", "partial" or "poor", and the counts that say so.

    A reason is sound if its effect is beyond chance and nothing doubts its name. A text is accounted for if it has
    a sound reason for a class that it is given. Texts of a class with no reason at all are not counted.
    """
    by_class = {name: rows for name, rows in (reasons["by_class"] if reasons else {}).items() if rows}
    sound = {
        name: [
            row["concept"] for row in rows if row["high"] < 0 and set(concepts[row["concept"]].flags) <= {"unstable"}
        ]
        for name, rows in by_class.items()
    }
    moving = {row["concept"] for rows in by_class.values() for row in rows}
    counts = {"n_moving": len(moving), "n_sound": len(set().union(*sound.values())), "n_texts": 0, "n_accounted": 0}
    shares = [counts["n_sound"] / max(len(moving), 1)]
    if reading is not None and moving:
        data = reading.data
        given = data.task.membership(data.logits).numpy() & [name in sound for name in data.classes]
        has = np.stack([reading.member[:, sound.get(name, [])].any(1) for name in data.classes], axis=1)
        counts |= {"n_texts": int(given.any(1).sum()), "n_accounted": int((given & has).any(1).sum())}
        shares += [counts["n_accounted"] / counts["n_texts"]] if counts["n_texts"] else []
    grade = "poor" if problems or min(shares) < _POOR else "partial" if min(shares) < _GOOD else "good"
    return counts | {"grade": grade}
