"""Findings that no edit shows: concepts that come with mistakes, doubtful labels, and gaps between a user's groups."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..cues.trial import Trial
from ..data.activations import Activations
from ..data.chance import LEAST_EFFECT
from ..data.intervals import share_interval
from ..modeling.reading import Reading
from ..text.clauses import clauses
from ..text.texts import as_texts
from .errors import errors_by_concept
from .harm import RAREST, harm
from .rates import RATE, TRUE_POSITIVE, contrasts, labelled_rows
from .suspects import SUSPECT, suspect_labels
from .table import Finding
from .telling import N_EXAMPLES, slug

_UNCONFIRMED: dict[str, Any] = {"confirmed": False, "why": "This is a correlation. No edit has shown a cause."}


def mistakes(reading: Reading, trial: Trial) -> Iterator[Finding]:
    """Each is scored by the share of all decisions that its excess of mistakes makes up."""
    if reading.model.of_spans is not None and not reading.is_read and trial.classifier.answers:
        # A function is sent each clause, and most of the budget is kept for the cues.
        costs = np.cumsum([len(clauses(text)) for text in reading.texts])
        if not (n_paid := int((costs <= trial.left / 4).sum())):
            return
        reading, trial.left = reading.select(range(n_paid)), trial.left - costs[n_paid - 1]
    if not (n_labelled := labelled_rows(reading.data).sum()):
        return
    for index, row in errors_by_concept(reading).query("significant").iterrows():
        rate, low, high, n, other = row[["error_rate", "low", "high", "n_texts", "other_error_rate"]]
        yield Finding(
            id=slug(f"mistakes {row['name']}"),
            kind="mistakes",
            name=row["name"],
            effect=rate,
            low=low,
            high=high,
            n=n,
            share=n / n_labelled,
            score=(rate - other) * n / n_labelled,
            detail=f"{rate:.0%} of the texts with this concept get the wrong class, and {other:.0%} of the others.",
            next_step="Read these mistakes with explainer.confusions(), and train on more texts like them.",
            examples=[reading.texts[at] for at in row["mistakes"][:N_EXAMPLES]],
            concepts=[index],
            **_UNCONFIRMED,
        )


def labels(data: Activations) -> Iterator[Finding]:
    """Nearly every data set has a doubtful label, so it takes surely more than one in a hundred."""
    suspects, n = suspect_labels(data).query(f"probability < {SUSPECT}"), int(labelled_rows(data).sum())
    low, high = share_interval(count := len(suspects), n)
    if low >= RAREST:
        yield Finding(
            id="doubtful-labels",
            kind="labels",
            name="labels that may be wrong",
            effect=count / n,
            low=low,
            high=high,
            n=n,
            score=count / n,
            detail=f"Of {n:,} labels searched, the classifier gives {count:,} a probability under {SUSPECT:.0%}.",
            next_step="Read them with explainer.suspect_labels(). Either the label or the classifier is wrong.",
            examples=suspects["text"][:N_EXAMPLES].tolist(),
            confirmed=False,
            why="The classifier disagrees strongly with these labels.",
        )


def gaps(data: Activations, groups: pd.Categorical, rates: pd.DataFrame) -> Iterator[Finding]:
    """The surest gap in the table of `group_rates`. With labels it is one of errors, since true rates may differ."""
    counted = rates["measure"] != RATE if (rates["measure"] != RATE).any() else True
    clear = rates[counted & rates["significant"] & (rates["gap"].abs() >= LEAST_EFFECT)]
    if clear.empty:
        return
    # Each gap has mirror images. It is told of the group that fares worse, and as texts missed if it can be.
    is_miss = clear["measure"] == TRUE_POSITIVE
    order = {"worse": is_miss == (clear["gap"] < 0), "sure": clear[["gap_low", "gap_high"]].abs().min(axis=1).round(6)}
    at = pd.DataFrame(order).assign(miss=is_miss).sort_values(["worse", "sure", "miss"]).index[-1]
    row, (_, column, _, inside, _) = rates.loc[at], list(contrasts(data, groups))[at]
    apart = inside & (data.task.membership(data.logits)[:, column].numpy() == (row["gap"] > 0))
    texts, said = as_texts(data.texts), f"The {row['measure']} of “{row['label']}” is {row['value']:.0%}"
    yield Finding(
        id=slug(f"gap {row['group']}"),
        kind="group",
        name=f"your groups: {row['group']}, {row['measure']}",
        label=row["label"],
        effect=row["gap"],
        low=row["gap_low"],
        high=row["gap_high"],
        n=row["n"],
        score=harm(order["sure"][at], row["n"] / len(data)),
        detail=f"{said} for {row['group']}, and {row['others']:.0%} for the other groups.",
        next_step="Look for a cue that this group's texts share, or train on more of them.",
        examples=[texts[index] for index in np.flatnonzero(apart)[:N_EXAMPLES]],
        **_UNCONFIRMED,
    )
