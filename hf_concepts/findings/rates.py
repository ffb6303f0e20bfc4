"""How often each of a user's groups is given each class, and with labels how often rightly and wrongly."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from ..data.activations import Activations
from ..data.arrays import Array
from ..data.brief import SafeFrame
from ..data.chance import FALSE_DISCOVERY_RATE, corrected, fisher
from ..data.duplicates import row_groups
from ..data.intervals import change_interval, effective_counts, share_interval
from ..data.task import is_labelled, true_classes
from ..text.display import inert
from ..text.texts import is_preferences

Groups = Iterable[object]  # a column with a value for each text

RATE, TRUE_POSITIVE, FALSE_POSITIVE = "rate", "true-positive rate", "false-positive rate"
MAX_GROUPS = 100
_MOST_NUMBERS, _MOST_CODES, _BINS = 10, 30, 4
_COLUMNS = ["group", "label", "measure", "value", "low", "high", "n", "others", "gap", "gap_low", "gap_high", "p_value"]


def checked_groups(groups: Groups, n_texts: int) -> pd.Categorical:
    """Each text's group as a string. A missing or blank cell is in no group. The result may be passed again.

    Names that differ only in case or spacing are one group. More than ten different numbers, such as ages, are cut
    into quartiles, unless they are categories or codes that count from 0 or 1.
    """
    is_table = isinstance(groups, Mapping) or len(getattr(groups, "shape", ())) > 1
    if is_table or isinstance(groups, str | bytes) or not isinstance(groups, Iterable):
        raise TypeError(f"groups is {groups!r:.60}. Pass one column with a value for each text, as in table['gender'].")
    cells = [_value(cell) for cell in groups]
    if len(cells) != n_texts:
        raise ValueError(f"There are {len(cells):,} values in groups for {n_texts:,} texts. Give one for each.")
    if classes := getattr(getattr(groups, "features", None), "names", None):  # a ClassLabel, in which -1 is none
        cells = [classes[cell] if isinstance(cell, int) and cell >= 0 else None for cell in cells]
    names = pd.Series(cells, dtype=object).map(_name, na_action="ignore").astype(object)
    if not classes and not isinstance(getattr(groups, "dtype", None), pd.CategoricalDtype):
        names = _binned(names)
    named = pd.Categorical(_spelt_alike(names))
    if not 2 <= len(named.categories) <= MAX_GROUPS:
        raise ValueError(f"groups has {len(named.categories):,} different values. Give 2 to {MAX_GROUPS}.")
    return named


def groups_of(texts: object, groups: Groups | None, n_texts: int) -> pd.Categorical | None:
    """`checked_groups` for the texts that a user's `texts` give. A preference has one group, and gives two texts."""
    n_each = 2 if is_preferences(texts) else 1
    return None if groups is None else checked_groups(groups, n_texts // n_each).repeat(n_each)


def group_rates(data: Activations, groups: Groups) -> pd.DataFrame:
    """A row for each `group`, class (`label`) and `measure` that has texts behind it.

    The measure is the "rate" at which the class is given, and with labels its "true-positive rate" and its
    "false-positive rate". Its `value` on `n` texts lies from `low` to `high` at 95%. `others` is its value in all the
    other groups together, and `gap` is `value - others`, from `gap_low` to `gap_high`. `p_value` is Fisher's two-sided
    test of the gap, `q_value` corrects it for the number of rows, and `significant` is `q_value < 0.05`.
    """
    given, repeats = data.task.membership(data.logits).numpy(), row_groups(data)
    named = checked_groups(groups, len(data))
    # A repeat within a group is no new evidence.
    once = ~pd.DataFrame({"text": repeats, "group": named.codes, "labelled": labelled_rows(data)}).duplicated().values
    rows = []
    for group, column, measure, inside, outside in contrasts(data, named):
        hits = given[:, column]
        ours, theirs = hits[inside & once], hits[outside & once]
        row = {"group": group, "label": data.classes[column], "measure": measure, "n": int(inside.sum())}
        row["p_value"] = fisher(ours.sum(), len(ours), theirs.sum(), len(theirs), "two-sided")
        rows.append(row | rate_and_gap(hits, inside, outside, repeats))
    table = SafeFrame(rows, columns=_COLUMNS)
    q_values = corrected(table["p_value"])
    return table.assign(q_value=q_values, significant=q_values < FALSE_DISCOVERY_RATE)


def rate_and_gap(hits: Array, inside: Array, outside: Array, repeats: Array) -> dict[str, float]:
    """The share of `hits` among the rows `inside`, and its gap from those `outside`, as in `group_rates`."""
    own = effective_counts(hits[inside], repeats[inside])
    low, high = share_interval(*own)
    value, others, gap_low, gap_high = hits[inside].mean(), np.nan, np.nan, np.nan
    if outside.any():
        others = hits[outside].mean()
        gap_low, gap_high = change_interval(*effective_counts(hits[outside], repeats[outside]), *own)
    rate = {"value": value, "low": low, "high": high, "others": others}
    return rate | {"gap": value - others, "gap_low": gap_low, "gap_high": gap_high}


def contrasts(data: Activations, groups: pd.Categorical) -> Iterator[tuple[str, int, str, Array, Array]]:
    """For each row of `group_rates`: the group, the class's column, the measure, and masks of its texts and others'."""
    return cells_of(true_rows(data), labelled_rows(data), groups)


def cells_of(truth: Array, labelled: Array, groups: pd.Categorical) -> Iterator[tuple[str, int, str, Array, Array]]:
    """`contrasts`, from the texts' `true_rows` and `labelled_rows`."""
    members = {group: groups.codes == code for code, group in enumerate(groups.categories)}
    for column, true in enumerate(truth.T):
        among = {RATE: np.ones_like(true), TRUE_POSITIVE: true, FALSE_POSITIVE: labelled & ~true}
        for measure, counted in among.items():
            for group, member in members.items():
                if (inside := counted & member).any():
                    yield group, column, measure, inside, counted & ~member & (groups.codes >= 0)


def labelled_rows(data: Activations) -> Array:
    """Which texts have a true label."""
    return np.zeros(len(data), dtype=bool) if data.labels is None else is_labelled(data.labels).numpy()


def true_rows(data: Activations) -> Array:
    """`true_classes` of the texts, `[n, classes]`. Without labels, no text has any."""
    if data.labels is None:
        return np.zeros((len(data), len(data.classes)), dtype=bool)
    return true_classes(data.labels, len(data.classes)).numpy()


def _value(cell: object) -> object:
    """What a scalar of Arrow, NumPy or torch holds."""
    for method in ("as_py", "tolist"):
        if hasattr(cell, method):
            return getattr(cell, method)()
    return cell


def _name(cell: object) -> str | None:
    """A column with gaps holds its whole numbers as floats."""
    said = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    return inert(" ".join(said.split())) or None


def _binned(names: pd.Series) -> pd.Series:
    """With the range of its quartile for each number, if there are many. A cell such as "unknown" stays."""
    numbers = pd.to_numeric(names, errors="coerce").dropna()
    values = sorted(set(numbers))
    are_codes = any(values == list(range(first, first + len(values))) for first in (0, 1))
    if len(values) <= (_MOST_CODES if are_codes else _MOST_NUMBERS):
        return names
    binned = names.copy()
    for _, own in numbers.groupby(np.ceil(_BINS * numbers.rank(pct=True))):
        low, high = f"{own.min():.10g}", f"{own.max():.10g}"
        binned[own.index] = low if low == high else f"{low} to {high}"
    return binned


def _spelt_alike(names: pd.Series) -> pd.Series:
    """With the commonest spelling of each name."""
    counts, by_key, chosen = Counter(names.dropna()), dict[str, str](), {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        chosen[name] = by_key.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
    return names.map(chosen)
