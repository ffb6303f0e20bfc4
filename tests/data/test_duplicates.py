"""A text that is repeated is no new evidence."""

import numpy as np
import pytest
import tiny
from scipy import stats

import hf_concepts as hc
from hf_concepts.data.duplicates import distinct_rows, effective_size, row_groups
from hf_concepts.data.intervals import effective_counts, share_interval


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


@pytest.fixture
def repeated(explainer):
    """Distinct held-out rows with a fifth of their labels wrong, and five copies of them."""
    once = explainer.held_out.select(np.flatnonzero(distinct_rows(explainer.held_out)))
    once.labels[::5] = 1 - once.labels[::5]
    return once, once.select(list(range(len(once))) * 5)


def test_repeats_do_not_narrow_the_scores_intervals(explainer, repeated):
    once, many = (hc.score(explainer.model, data, explainer.classifier, tiny.bag_of_words) for data in repeated)
    for name in ("recovery_accuracy", "flip_rate", "live_flip_rate"):
        assert many.intervals[name] == pytest.approx(once.intervals[name])
    low, high = many.intervals["conceptsim"]
    assert low < many.summary["conceptsim"] < high and high - low > 0.8 * np.ptp(once.intervals["conceptsim"])


def test_repeats_do_not_sharpen_the_audit(explainer, repeated):
    for table in (
        explainer.errors,
        lambda data: explainer.drift(data, data.select((data.labels == 0).nonzero()[:, 0])),
    ):
        once, many = (table(data)[["low", "high", "p_value"]] for data in repeated)
        np.testing.assert_allclose(many, once, atol=1e-12)
    once, many = (explainer.try_edit(dict.fromkeys(range(8), -1.0), data) for data in repeated)
    assert many.p_value == once.p_value < 1 and len(many.broken) == 5 * len(once.broken)
