import json
import re
from pathlib import Path

import pytest
import tiny
import torch
import transformers
from kinds import encoder

import hf_concepts as hc
from hf_concepts.data.task import Task
from hf_concepts.training.copying import plain_copy

TEXTS = tiny.long_reviews(200)[0]
ABC = ["a", "b", "c"]


def chances(classifier, texts=TEXTS):
    data = classifier.read(texts)
    return data.task.probabilities(data.logits)


@pytest.mark.parametrize(
    ("kind", "threshold", "probabilities", "given"),
    [
        ("single_label", 0.3, [[0.8, 0.2], [0.7, 0.3], [0.6, 0.4]], ["a", "b", "b"]),
        ("single_label", {"a": 0.3}, [[0.2, 0.8], [0.4, 0.6]], ["b", "a"]),
        ("single_label", {"c": 0.2}, [[0.6, 0.1, 0.3], [0.4, 0.5, 0.1]], ["c", "b"]),
        ("single_label", {"c": 0.9}, [[0.15, 0.05, 0.8], [0.03, 0.02, 0.95]], ["a", "c"]),
        ("single_label", {"b": 0.1, "c": 0.3}, [[0.3, 0.3, 0.4], [0.9, 0.05, 0.05]], ["b", "a"]),
        ("binary", 0.8, [[0.7], [0.9]], ["a", "b"]),
        ("binary", {"a": 0.2}, [[0.7], [0.9]], ["a", "b"]),
        ("multi_label", 0.3, [[0.4, 0.2, 0.9], [0.1, 0.1, 0.1]], ["ac", ""]),
        ("multi_label", {"b": 0.1, "c": 0.95}, [[0.4, 0.2, 0.9], [0.6, 0.05, 0.99]], ["b", "ac"]),
    ],
)
def test_a_class_is_given_from_its_threshold(kind, threshold, probabilities, given):
    shares = torch.tensor(probabilities)
    logits, classes = shares.log() if kind == "single_label" else shares.logit(), ABC[: max(2, shares.shape[1])]
    task = Task(Task(kind).at(threshold, classes).value)
    has = task.membership(logits)
    assert ["".join(name for name, own in zip(classes, row, strict=True) if own) for row in has] == given
    assert (task.margins(logits) > 0).equal(has) and task.centred.membership(3 * task.centre(logits)).equal(has)
    assert task.probabilities(logits)[:, -shares.shape[1] :].allclose(shares)


def test_a_sure_decision_still_has_a_gradient():
    logits = torch.tensor([[0.0, 40.0]], requires_grad=True)
    Task.SINGLE_LABEL.at(0.3, ABC[:2]).decision_logits(logits)[0, 1].backward()
    assert logits.grad.tolist() == [[-1, 1]]


@pytest.mark.parametrize(
    ("threshold", "classes", "message"),
    [
        *((bad, ABC[:2], "above 0 and below 1") for bad in (0, 1, 30, float("nan"), "0.3", True, [0.3])),
        ({"d": 0.3}, ABC, "one or more of the classes"),
        ({}, ABC, "one or more of the classes"),
        (0.3, ABC, "Name the class"),
        (0.3, ["unsafe", "safe"], "{'unsafe': 0.3}"),
    ],
)
def test_a_threshold_that_is_unclear_is_refused(threshold, classes, message):
    with pytest.raises(ValueError, match=message):
        hc.Classifier(tiny.model(num_labels=len(classes)), tiny.tokenizer(), classes=classes, threshold=threshold)


def test_every_way_to_build_one_takes_it_and_keeps_it(classifier, classifier_folder, tmp_path):
    pipe = transformers.pipeline("text-classification", str(classifier_folder), device="cpu")
    embedder, options = encoder(classifier_folder), {"threshold": 0.02}
    built = [
        hc.Classifier(pipe, **options),
        hc.Classifier.from_pretrained(classifier_folder, **options),
        hc.Classifier.from_embeddings(embedder, torch.nn.Linear(32, 2), tiny.CLASSES, **options),
        hc.Classifier.from_function(lambda batch: [0.02] * len(batch), tiny.CLASSES, embedder, **options),
        hc.tune(classifier_folder, *tiny.reviews(40), tiny.CLASSES, max_steps=1, **options),
    ]
    built[1].save_pretrained(tmp_path)
    for each in [*built, hc.Classifier.from_pretrained(tmp_path), plain_copy(built[1], hc.Classifier, TEXTS)]:
        assert each.threshold == {"positive": 0.02}
        assert each.read(TEXTS[:30]).predictions.equal((chances(each, TEXTS[:30])[:, 1] >= 0.01999).long())
    assert chances(built[1]).allclose(chances(classifier))


def test_a_threshold_shares_the_cache_of_states(classifier, tmp_path):
    cut = float(chances(classifier)[:, 1].quantile(0.9))
    plain, strict = (each.read(TEXTS, cache_dir=tmp_path) for each in (classifier, classifier.with_threshold(cut)))
    assert len(list(tmp_path.iterdir())) == 1 and strict.predictions.sum() == 20 < plain.predictions.sum()


def test_a_scores_threshold_is_its_pivot():
    scorer = hc.Classifier(tiny.model(num_labels=1), tiny.tokenizer(), task="regression", threshold=-2.5)
    assert scorer.read(TEXTS[:9]).task.pivot == scorer._judged_as(Task("regression:1.0")).threshold == -2.5


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_concepts_checkpoints_and_commands_decide_by_it(classifier, run, tmp_path):
    positive = chances(classifier)[:, 1]
    cut = float(positive.quantile(0.8))
    between = TEXTS[int(((positive > 0.5) & (positive < cut)).nonzero()[0])]
    hc.discover(classifier.with_threshold(cut), TEXTS, n_concepts=4, encoder=False).save_pretrained(tmp_path)
    for other in (None, classifier):
        explainer = hc.Explainer.from_pretrained(tmp_path, other)
        why = explainer.explain(between)
        assert explainer.model.task.thresholds == [None, cut]
        assert why.label == "negative" and why.probability < 0.5 and why.margin > 0
    for flags, label in [
        ([], "negative"),
        (["--threshold", "0.5"], "positive"),
        (["--threshold=positive=.4"], "positive"),
    ]:
        assert json.loads(run("explain", tmp_path, between, "--json", "--no-words", *flags)[1])["label"] == label
    assert "once for each label" in run("explain", tmp_path, between, "--threshold", "0.3", "--threshold", "a=0.1")[2]


def test_tasks_are_not_compared_by_identity():
    """One with a threshold is not the member that it equals."""
    sources = {path: path.read_text("utf-8") for path in Path(hc.__file__).parent.rglob("*.py")}
    assert [path.name for path, source in sources.items() if re.search(r" is (not )?Task\.", source)] == []
