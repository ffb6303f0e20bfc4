"""How often each of a user's groups is given each class, and with labels how often rightly and wrongly."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from ..data.activations import Activations
from ..data.arrays import Array
from ..data.chance import FALSE_DISCOVERY_RATE, corrected, fisher
from ..data.duplicates import row_groups
from ..data.intervals import change_interval, effective_counts, share_interval
from ..data.task import is_labelled
from ..text.display import inert

Groups = Iterable[object]  # a column with a value for each text

RATE, TRUE_POSITIVE, FALSE_POSITIVE = "rate", "true-positive rate", "false-positive rate"
MAX_GROUPS = 100
_COLUMNS = ["group", "label", "measure", "value", "low", "high", "n", "others", "gap", "gap_low", "gap_high", "p_value"]


def checked_groups(groups: Groups, n_texts: int) -> pd.Categorical:
    """Each text's group as a string. A missing or blank cell is in no group. The result may be passed again."""
    is_table = isinstance(groups, Mapping) or len(getattr(groups, "shape", ())) > 1
    if is_table or isinstance(groups, str | bytes) or not isinstance(groups, Iterable):
        raise TypeError(f"groups is {groups!r:.60}. Pass one column with a value for each text, as in table['gender'].")
    cells = pd.Series(list(groups), dtype=object)
    if len(cells) != n_texts:
        raise ValueError(f"There are {len(cells):,} values in groups for {n_texts:,} texts. Give one for each.")
    named = pd.Categorical(cells.map(_name, na_action="ignore"))
    if not 2 <= len(named.categories) <= MAX_GROUPS:
        raise ValueError(f"groups has {len(named.categories):,} different values. Give 2 to {MAX_GROUPS}.")
    return named


def group_rates(data: Activations, groups: Groups) -> pd.DataFrame:
    """A row for each `group`, class (`label`) and `measure` that has texts behind it.

    The measure is the "rate" at which the class is given, and with labels its "true-positive rate" and its
    "false-positive rate". Its `value` on `n` texts lies from `low` to `high` at 95%. `others` is its value in all the
    other groups together, and `gap` is `value - others`, from `gap_low` to `gap_high`. `p_value` is Fisher's two-sided
    test of the gap, `q_value` corrects it for the number of rows, and `significant` is `q_value < 0.05`.
    """
    given, repeats = data.task.membership(data.logits).numpy(), row_groups(data)
    named = checked_groups(groups, len(data))
    once, rows = first_in_group(data, named), []
    for group, column, measure, inside, outside in contrasts(data, named):
        hits = given[:, column]
        own = effective_counts(hits[inside], repeats[inside])
        low, high = share_interval(*own)
        row = {"group": group, "label": data.classes[column], "measure": measure, "value": hits[inside].mean()}
        row |= {"low": low, "high": high, "n": int(inside.sum())}
        if outside.any():
            gap_low, gap_high = change_interval(*effective_counts(hits[outside], repeats[outside]), *own)
            ours, theirs = hits[inside & once], hits[outside & once]
            row["p_value"] = fisher(ours.sum(), len(ours), theirs.sum(), len(theirs), "two-sided")
            row |= {"others": hits[outside].mean(), "gap": hits[inside].mean() - hits[outside].mean()}
            row |= {"gap_low": gap_low, "gap_high": gap_high}
        rows.append(row)
    table = pd.DataFrame(rows, columns=_COLUMNS)
    q_values = corrected(table["p_value"])
    return table.assign(q_value=q_values, significant=q_values < FALSE_DISCOVERY_RATE)


def contrasts(data: Activations, groups: pd.Categorical) -> Iterator[tuple[str, int, str, Array, Array]]:
    """For each row of `group_rates`: the group, the class's column, the measure, and masks of its texts and others'."""
    truth = true_classes(data)
    for column in range(len(data.classes)):
        among = {RATE: np.ones(len(data), dtype=bool)}
        if truth is not None:
            among |= {TRUE_POSITIVE: truth[:, column], FALSE_POSITIVE: labelled_rows(data) & ~truth[:, column]}
        for measure, counted in among.items():
            for code, group in enumerate(groups.categories):
                if (inside := counted & (groups.codes == code)).any():
                    yield group, column, measure, inside, counted & ~inside & (groups.codes >= 0)


def first_in_group(data: Activations, groups: pd.Categorical) -> Array:
    """A mask of each text's first row within each group, since a repeat is no new evidence."""
    rows = pd.DataFrame({"text": row_groups(data), "group": groups.codes, "labelled": labelled_rows(data)})
    return np.asarray(~rows.duplicated())


def labelled_rows(data: Activations) -> Array:
    """Which texts have a true label."""
    return np.zeros(len(data), dtype=bool) if data.labels is None else is_labelled(data.labels).numpy()


def true_classes(data: Activations) -> Array | None:
    """Whether each text truly has each class, `[n, classes]`; None without any label."""
    if data.labels is None or not (labelled := labelled_rows(data)).any():
        return None
    labels = data.labels.numpy()
    has = labels == 1 if data.task.is_multi_label else labels[:, None] == np.arange(len(data.classes))
    return np.asarray(has & labelled[:, None])


def _name(cell: object) -> str | None:
    """A column with gaps holds its whole numbers as floats."""
    return inert(str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()) or None
