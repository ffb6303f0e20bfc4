import copy
import pickle

import pytest
import tiny
import torch
import transformers

import hf_concepts as hc
from hf_concepts.data.task import Task
from hf_concepts.text.edits import Change, rewritten

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PARTS = tiny.reviews(600)[0]
TEXTS = [f"{first}. {second}" for first, second in zip(PARTS[::2], PARTS[1::2], strict=True)]


@pytest.fixture(scope="module")
def rater(classifier_folder):
    """Scores far from zero, which rise with the good moods."""
    network = transformers.AutoModelForSequenceClassification.from_pretrained(classifier_folder)
    head, network.classifier = network.classifier, torch.nn.Linear(32, 1)
    network.classifier.load_state_dict({"weight": 3 * head.weight.diff(dim=0), "bias": torch.tensor([100.0])})
    network.config.update({"num_labels": 1, "problem_type": "regression"})
    return hc.Classifier(network.eval(), tiny.tokenizer())


@pytest.fixture(scope="module")
def rated(rater):
    return hc.discover(rater, TEXTS, n_concepts=6, encoder=False)


def score(rater, text):
    return rater.model(**rater.tokenizer(text, return_tensors="pt")).logits.item()


def test_concepts_lie_on_both_sides_of_the_mean(rated):
    assert rated.model.task.pivot == pytest.approx(float(rated.train.logits.mean())) == rated.held_out.task.pivot
    assert {concept.label for concept in rated.concepts} == {"low score", "high score"}
    assert rated.scores.summary["recovery_accuracy"] > 0.9


def test_a_reason_is_the_change_in_the_score(rater, rated):
    text = "the soup was very awful. the pilot was great"
    found = rated.explain(text)
    assert found.margin == pytest.approx(score(rater, text), abs=1e-3)
    assert found.baseline + sum(found.contributions.values()) + found.remainder == pytest.approx(found.margin)
    for reason in found.reasons:
        without = score(rater, rewritten(text, [Change(reason.start, reason.end)]))
        assert reason.effect == pytest.approx(found.margin - without, abs=1e-3)
    shown = repr(found)
    strongest = max(found.reasons, key=lambda reason: abs(reason.effect))
    assert (strongest.effect > 0) == ("great" in strongest.text)
    assert f'Without "great" the score is {score(rater, "the soup was very awful. the pilot was"):.3g} (-' in shown
    assert "((awful))" in shown
    assert "%" not in shown and "logits" not in shown


def test_effects_are_in_the_scores_units(rated):
    rows = rated.effects().query("label == 'high score' and n >= 5").set_index("concept")
    assert rows["effect"].abs().max() > 2 and (rows["low"] <= rows["effect"]).all()
    for index, effect in rows["effect"].items():
        assert (effect < 0) == (rated.concepts[index].label == "high score")
        assert f"{abs(effect):+.3g}" in repr(rated.concepts)


def test_the_pivot_survives_copies_and_checkpoints(rater, rated, tmp_path):
    task = rated.model.task
    assert task == "regression" and copy.deepcopy(task).pivot == pickle.loads(pickle.dumps(task)).pivot > 50
    rated.save_pretrained(tmp_path)
    assert hc.Explainer.from_pretrained(tmp_path, rater).explain(TEXTS[0]).pivot == task.pivot
    assert rater.task is Task.REGRESSION


def test_a_score_is_told_from_a_logit():
    reranker = {"sentence_transformers": {"activation_fn": "torch.nn.modules.linear.Identity"}}
    tasks = [hc.Classifier(tiny.model(num_labels=1, **config), tiny.tokenizer()).task for config in ({}, reranker)]
    assert tasks == ["binary", "regression"]


def test_a_score_takes_no_labels(rater):
    with pytest.warns(UserWarning, match="labels are left out"):
        assert rater.activations(TEXTS[:2], [3.5, 1.0]).labels is None


def test_the_query_of_a_scored_pair_is_no_reason(rated):
    found = rated.explain(("was the soup great", "the soup was awful. the pilot was great"))
    assert [reason.text for reason in found.reasons] == ["the soup was awful.", "the pilot was great"]
