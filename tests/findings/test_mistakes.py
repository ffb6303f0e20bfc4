"""What lies behind a classifier's mistakes, and which labels to doubt."""

import pytest
import tiny
import torch
from scipy import stats
from test_slices import model, states  # noqa: F401

import hf_concepts as hc
from hf_concepts.findings.confusions import concept_rows
from hf_concepts.findings.suspects import suspect_labels
from hf_concepts.modeling.reading import Reading

MAIN = [row % 4 for row in range(200)]


def test_false_positives_and_false_negatives_have_their_own_concepts(model):  # noqa: F811
    # Twenty texts with concept 3 get class 1 and are of class 0; ten with concept 0 go the other way.
    wrong = {*range(3, 80, 4), *range(0, 40, 4)}
    data = states(MAIN, labels=[(concept // 2) ^ (row in wrong) for row, concept in enumerate(MAIN)])
    table = concept_rows(Reading(model, data))
    assert table[["true", "predicted", "kind", "label", "n_mistakes", "index"]].values.tolist() == [
        ["LABEL_0", "LABEL_1", "false positive", "LABEL_1", 20, 3],
        ["LABEL_1", "LABEL_0", "false negative", "LABEL_1", 10, 0],
    ]
    false = table.iloc[0]
    assert (false["share"], false["share_right"], false["rows"]) == (1, 0, list(range(79, 0, -4)))
    assert false["p_value"] / stats.fisher_exact([[20, 0], [0, 90]], "greater").pvalue == pytest.approx(1)
    assert table.equals(concept_rows(Reading(model, data.select([*range(200)] * 3))))


def test_each_label_of_a_multi_label_head_is_counted_apart(model):  # noqa: F811
    logits = torch.tensor([[3.0, -1], [3, -1], [-2, 4], [1, 1]])
    data = hc.Activations(torch.eye(5)[:4], logits, classes=["a", "b"], task="multi_label")
    data.labels = torch.tensor([[1, 0], [0, 0], [1, 1], [-1, -1]])
    assert concept_rows(Reading(model, data))[["true", "predicted", "kind", "rows"]].values.tolist() == [
        ["not a", "a", "false positive", [1]],
        ["a", "not a", "false negative", [2]],
    ]
    assert suspect_labels(data)[["row", "label", "suggested"]].values.tolist() == [[1, "not a", "a"], [2, "a", "not a"]]


def test_spans_come_from_the_mistakes_and_their_deletion_is_run(explainer):
    texts, labels = tiny.reviews(60, seed=5)
    texts += [f"the {topic} was awful, great lovely superb {topic}" for topics in tiny.TOPICS for topic in topics]
    table = explainer.confusions(texts, labels + [0] * 24).query("true == 'negative'")
    assert len(table) and table["n_mended"].max() > 0
    assert all("great" in span for span in table["spans"].iloc[table["n_mended"].argmax()])
    for row in table.itertuples():
        assert all(any(span in texts[place] for place in row.rows) for span in row.spans)
        assert row.n_mended <= row.n_deleted <= row.n_texts <= row.n_mistakes


def test_no_mistakes_give_empty_tables_and_no_labels_an_error(explainer):
    texts = tiny.reviews(20)[0]
    predicted = explainer.classifier.read(texts).predictions.tolist()
    assert "spans" in (table := explainer.confusions(texts, predicted)) and table.empty
    assert "row" in (table := explainer.suspect_labels(texts, predicted)) and table.empty
    for ask in (explainer.confusions, explainer.suspect_labels):
        with pytest.raises(ValueError, match="Pass labels"):
            ask(texts)


def test_suspects_are_ranked_by_their_labels_probability():
    logits = torch.tensor([[0.0, 1, 0], [5, 0, 4.9], [0, 0, 9], [9, 0, 0], [3, 0, 0]])
    table = suspect_labels(hc.Activations(torch.eye(5), logits, list("abcde"), [0, 2, 2, None, 1], classes=list("xyz")))
    assert table[["row", "label", "suggested", "text"]].values.tolist() == [
        [4, "y", "x", "e"],
        [0, "x", "y", "a"],
        [1, "z", "x", "b"],
    ]
    assert table["probability"][0] == pytest.approx(float(logits[4].softmax(0)[1]))
