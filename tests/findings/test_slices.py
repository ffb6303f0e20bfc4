"""Errors by concept and drift, on concepts that are the states' own columns."""

import numpy as np
import pytest
import torch
from scipy import stats

import hf_concepts as hc
from hf_concepts.data.intervals import change_interval
from hf_concepts.findings.drift import drift
from hf_concepts.findings.errors import errors_by_concept
from hf_concepts.modeling.reading import Reading
from hf_concepts.naming.keywords import Vocabulary

LABELS = ["LABEL_0", "LABEL_0", "LABEL_1", "LABEL_1", None]


class Columns(hc.ConceptModel):
    def encode(self, hidden):
        return hidden


@pytest.fixture
def model():
    model = Columns(hc.ConceptConfig(hidden_size=5, n_concepts=5))
    model.set_concepts(
        [hc.Concept(index=i, name=f"c{i}", label=label, threshold=label and 0.5) for i, label in enumerate(LABELS)]
    )
    return model


def states(main, texts=None, labels=None):
    """Each row has one concept, more strongly in later rows. Concepts 2 and 3 make class 1."""
    main = torch.tensor(main)
    hidden = torch.nn.functional.one_hot(main, 5) * torch.linspace(1, 2, len(main))[:, None]
    return hc.Activations(hidden, torch.nn.functional.one_hot(main // 2, 2), texts, labels)


def test_errors_single_out_the_failing_concept(model):
    main = [row % 4 for row in range(200)]
    wrong = [*range(1, 80, 4), 0, 2]
    labels = [c // 2 if row not in wrong else 1 - c // 2 for row, c in enumerate(main)]
    labels[197] = None
    table = errors_by_concept(Reading(model, states(main, labels=labels)))
    assert table["n_texts"].tolist() == [50, 49, 50, 50, 0]
    assert table["significant"].tolist() == [False, True, False, False, False]
    row = table.loc[1]
    assert row["mistakes"] == list(range(77, 0, -4))
    assert row["low"] < row["error_rate"] == 20 / 49 < row["high"]
    assert row["other_error_rate"] == 2 / 150
    assert row["p_value"] == pytest.approx(stats.fisher_exact([[20, 29], [2, 148]], "greater").pvalue)
    assert row["q_value"] / row["p_value"] == pytest.approx(4)  # the dead concept is no test
    assert table.loc[4, ["error_rate", "low", "q_value"]].isna().all()


def test_errors_need_labels(model):
    with pytest.raises(ValueError, match="true labels"):
        errors_by_concept(Reading(model, states([0, 1, 2])))


def test_drift_flags_only_what_moved(model):
    table = drift(Reading(model, states([0, 1, 2, 3] * 50)), Reading(model, states([0, 1, 2, 2] * 25)))
    assert table["change"].tolist() == [0, 0, 0.25, -0.25, 0]
    assert table["significant"].tolist() == [False, False, True, True, False]
    assert ((table["low"] > 0) | (table["high"] < 0)).equals(table["significant"])


def test_the_interval_of_a_change_covers_it():
    rng = np.random.default_rng(0)
    bounds = np.array([change_interval(rng.binomial(60, 0.1), 60, rng.binomial(90, 0.3), 90) for _ in range(300)])
    assert 0.92 <= ((bounds[:, 0] <= 0.2) & (bounds[:, 1] >= 0.2)).mean() <= 0.98


@pytest.mark.parametrize(
    ("frame", "topic", "other"),
    [
        ("Die {} war heute {}", "Größe", "Farbe"),
        ("Сегодня {} была {}", "доставка", "погода"),
        ("كان {} اليوم {}", "التوصيل", "الطقس"),
        ("आज {} बहुत {}", "डिलीवरी", "मौसम"),
        ("오늘 {} 정말 {}", "배송", "날씨"),
        ("今天的{}非常{}", "快递", "天气"),
        ("今日の{}はとても{}", "配達", "天気"),
    ],
)
def test_keywords_in_other_scripts(frame, topic, other):
    texts = [frame.format(word, tail) for word in (topic, other) for tail in "abcdefghij"]
    keywords = list(Vocabulary(texts).keywords(range(10)))
    assert any(topic.lower() in keyword for keyword in keywords[:3])
    assert not any(other.lower() in keyword for keyword in keywords)
