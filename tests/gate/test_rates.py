"""Each group's rates, against counts made by hand."""

import numpy as np
import pandas as pd
import pytest
import torch
from hf_concepts.findings.people import gaps
from scipy import stats

import hf_concepts as hc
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
