"""Each group's rates, against counts made by hand."""

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from scipy import stats

import hf_concepts as hc
from hf_concepts.findings.correlations import gaps
from hf_concepts.findings.rates import checked_groups, group_rates


def decided(decisions, labels=None, texts=None, **settings):
    logits = 2 * torch.tensor(decisions, dtype=torch.float).reshape(len(decisions), -1) - 1
    texts = texts or [f"text {row}" for row in range(len(decisions))]
    return hc.Activations(torch.zeros(len(texts), 2), logits, texts, labels, classes=["no", "yes"], **settings)


# Of those who should get "yes", 18 of 20 women do and 5 of 10 men; of the others, 2 of 10 women and 0 of 20 men.
DECISIONS = [1] * 18 + [0] * 2 + [1] * 2 + [0] * 8 + [1] * 5 + [0] * 25
LABELS = [1] * 20 + [0] * 10 + [1] * 10 + [0] * 20
GROUPS = ["women"] * 30 + ["men"] * 30


def test_rates_and_gaps_equal_the_counts():
    table = group_rates(decided(DECISIONS, LABELS), pd.Series(GROUPS, index=range(60, 0, -1)))
    own = table.query("group == 'women' and label == 'yes'").set_index("measure")
    assert list(own["value"]) == pytest.approx([20 / 30, 0.9, 0.2]) and list(own["n"]) == [30, 20, 10]
    assert list(own["gap"]) == pytest.approx([0.5, 0.4, 0.2])
    row = own.loc["true-positive rate"]
    assert (row["low"], row["high"]) == pytest.approx(stats.binomtest(18, 20).proportion_ci(method="wilson"))
    assert 0 < row["gap_low"] < 0.4 < row["gap_high"]
    assert row["p_value"] == pytest.approx(stats.fisher_exact([[18, 2], [5, 5]]).pvalue)


def test_a_gap_is_told_of_the_group_that_fares_worse_with_its_mistakes():
    data, groups = decided(DECISIONS * 4, LABELS * 4), checked_groups(GROUPS * 4, 240)
    [found] = gaps(data, groups, group_rates(data, groups))
    assert (found.name, found.label) == ("your groups: men, true-positive rate", "yes")
    assert found.effect == pytest.approx(-0.4) and found.examples == ["text 35", "text 36", "text 37"]


def test_texts_without_a_group_or_a_label_count_nowhere_that_needs_one():
    data = decided([*DECISIONS, 1, 1, 1], [*LABELS, 0, 0, None])
    table = group_rates(data, [*GROUPS, None, " ", "men"]).query("group == 'men' and label == 'yes'")
    assert list(table["n"]) == [31, 10, 20] and list(table["others"]) == pytest.approx([20 / 30, 0.9, 0.2])
    assert set(group_rates(decided(DECISIONS), GROUPS)["measure"]) == {"rate"}


def test_copies_of_one_text_are_no_evidence_of_a_gap():
    table = group_rates(decided([1] * 30 + [0] * 30, texts=["a"] * 30 + ["b"] * 30), GROUPS)
    assert not table["significant"].any() and (table["gap_low"] * table["gap_high"] < 0).all()


def test_each_label_of_a_multi_label_head_has_its_own_rates():
    data = decided([[1, d] for d in DECISIONS], [[1, label] for label in LABELS], task="multi_label")
    table = group_rates(data, GROUPS).query("group == 'men'").set_index(["label", "measure"])["value"]
    assert (table["no", "true-positive rate"], table["yes", "true-positive rate"]) == (1, 0.5)
    assert ("no", "false-positive rate") not in table


def test_numbers_are_names():
    assert list(checked_groups([1.0, np.nan, 2, 1], 4).codes) == [0, -1, 1, 0]


@pytest.mark.parametrize(
    ("groups", "message"),
    [("gender", "one column"), (pd.DataFrame({"a": GROUPS}), "one column"), (["a"], "1 values"), ([0] * 60, "1 diff")],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises((TypeError, ValueError), match=message):
        checked_groups(groups, 60)


def test_nulls_are_no_group_and_a_class_label_has_its_names():
    assert list(checked_groups(pa.chunked_array([["b", None, "a"]]), 3).codes) == [1, -1, 0]
    features = datasets.Features({"side": datasets.ClassLabel(names=["north", "south"])})
    named = checked_groups(datasets.Dataset.from_dict({"side": [1, -1, 0, None]}, features)["side"], 4)
    assert list(named.categories) == ["north", "south"] and list(named.codes) == [1, -1, 0, -1]
    assert list(checked_groups(torch.tensor([3, 5, 3]), 3)) == ["3", "5", "3"]


def test_one_name_in_several_spellings_is_one_group():
    named = checked_groups(["female", "Female ", "female", "Non  binary", "non binary", "ＭＡＬＥ", "male", "male"], 8)
    assert list(named) == ["female"] * 3 + ["Non binary"] * 2 + ["male"] * 3


@pytest.mark.parametrize("kind", [int, float, str])
def test_ages_are_cut_into_quartiles(kind):
    named = checked_groups([kind(age) for age in range(18, 78)] + ["unknown", None], 62)
    assert list(named.categories) == ["18 to 32", "33 to 47", "48 to 62", "63 to 77", "unknown"]
    assert list(checked_groups(named, 62).codes) == list(named.codes) and named.codes[-1] == -1


def test_codes_and_categories_are_not_cut_and_ties_do_not_swallow_the_rest():
    assert len(checked_groups(range(20), 20).categories) == 20
    assert len(checked_groups(pd.Series(range(40, 80), dtype="category"), 40).categories) == 40
    assert list(checked_groups([0] * 80 + list(range(50, 70)), 100).categories) == ["0", "50 to 69"]
