"""A text that is repeated is no new evidence."""

import numpy as np
import pytest
import tiny
from scipy import stats

import hf_concepts as hc
from hf_concepts.data.duplicates import distinct_rows, effective_size, row_groups
from hf_concepts.scoring.intervals import effective_counts, share_interval


def test_repeats_are_found_by_text_or_else_by_state():
    texts = ["b", "a  a", "B", "c", "a a"]
    assert row_groups(texts).tolist() == [0, 1, 0, 2, 1]
    assert distinct_rows(texts).tolist() == [True, True, False, True, False]
    assert distinct_rows(texts, among=[False, True, True, False, True]).tolist() == [False, True, True, False, False]
    data = tiny.planted(3)[0].select([2, 0, 2, 1])
    assert row_groups(data).tolist() == row_groups(hc.Activations(data.hidden, data.logits)).tolist() == [0, 1, 0, 2]
    assert effective_size(row_groups(texts)) == 25 / 9


@pytest.mark.parametrize("count", [0, 3, 10])
def test_a_share_of_repeated_rows_has_the_interval_of_the_distinct_ones(count):
    wilson = stats.binomtest(count, 10).proportion_ci(method="wilson")
    groups = np.tile(np.arange(10), 7)
    assert share_interval(*effective_counts(groups < count, groups)) == pytest.approx(wilson)
