"""What `hc.diff` must fail, and what it must pass."""

import json

import numpy as np
import pytest
import tiny
import torch
from kinds import encoder
from sklearn.metrics import precision_score, recall_score

import hf_concepts as hc
from hf_concepts.findings.rates import checked_groups
from hf_concepts.gate.diffing import differences


def compared(old, new, labels=None, groups=None, task=None):
    """From logits, or from one score for the second of two classes."""

    def side(values):
        logits = torch.tensor(np.array(values), dtype=torch.float32)
        logits = torch.stack([-logits, logits], 1) / 2 if logits.ndim == 1 else logits
        data = hc.Activations(logits, logits, [f"text {i}" for i in range(len(logits))], classes=names, task=task)
        data.labels = None if labels is None else torch.tensor(np.array(labels))
        return data

    names = ["benign", "attack", "spam"][: np.shape(old)[1] if np.ndim(old) > 1 else 2]
    named = None if groups is None else checked_groups(groups, len(old))
    return differences(side(old), side(new), list(range(len(names))), [], None, None, groups=named)


def scores(n=1000, seed=0, lead=1.0):
    labels = np.arange(n) % 2
    return lead * (2 * labels - 1) + np.random.default_rng(seed).normal(size=n), labels


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_short_attacks_that_are_traded_for_long_ones_fail(classifier_folder):
    texts = [f"{text} {row:03} " + "the " * 12 * (row % 3) for row, text in enumerate(tiny.reviews(600)[0])]
    row_of, labels = {text: row for row, text in enumerate(texts)}, np.arange(600) % 2

    def deaf_to(length):
        def predict(own):
            return [float(row % 2 and row % 15 != length) for row in map(row_of.get, own)]

        return hc.Classifier.from_function(predict, ["benign", "attack"], encoder(classifier_folder))

    result = hc.diff(deaf_to(2), deaf_to(0), texts, labels, terms=False)
    assert result.accuracy_after == result.accuracy_before
    assert [line[:28] for line in result.worse] == ['Accuracy on "texts of under ']


def test_lost_attacks_fail_though_accuracy_holds_and_a_shift_is_no_gain():
    old, labels = scores()
    result = compared(old + 0.15, old - 0.15, labels)
    row = result.classes.loc["attack"]
    assert abs(result.accuracy_after - result.accuracy_before) < 0.01 and row["n_won"] == 0
    assert any(line.startswith("Recall of attack") for line in result.worse)
    assert row["recall_after"] == pytest.approx(recall_score(labels, old > 0.15))
    assert row["precision_after"] == pytest.approx(precision_score(labels, old > 0.15))
    assert row["false_positives_after"] == row["false_positives_before"] > 0.1
    better = compared(old, old + 2 * labels - 1, labels)
    assert better.worse == [] and better.classes["false_positives_after"].max() < 0.02


def test_tied_scores_are_compared_at_equal_recall():
    labels = [1] * 10 + [0] * 10
    result = compared([1] * 5 + [-1] * 15, [1] * 14 + [-1] * 6, labels)
    assert result.classes.loc["attack", "false_positives_after"] == pytest.approx(0.2)


def test_a_fall_in_precision_alone_fails():
    labels = np.array([0] * 400 + [1] * 400 + [2] * 20)
    old, new = labels.copy(), labels.copy()
    old[:12], old[400:412], new[12:24], new[412:424] = 1, 0, 2, 2
    result = compared(np.eye(3)[old], np.eye(3)[new], labels)
    assert result.worse == ["Precision of spam: from 100.0% to 45.5%."]


@pytest.mark.parametrize("labelled", [False, True])
def test_a_rare_class_that_is_lost_fails(labelled):
    old = np.array([[1, 1, -1]] * 100 + [[1, 1, 1]] * 5)
    result = compared(old, old * [1, 1, 0], (old > 0).astype(int) if labelled else None, task="multi_label")
    assert "The class spam is all but lost: it goes from 5 texts to 0." in result.worse
    assert compared(old, old * [1, 1, 0], [[1, 1, 0]] * 105, task="multi_label").worse == []


def test_a_gap_between_groups_fails_when_it_widens_and_not_when_it_closes():
    old, labels = scores(2000)
    groups = np.where(np.arange(2000) % 4 < 2, "a", "b")
    new = old + np.where(groups == "a", 0.4, -0.4)
    result = compared(old, new, labels, groups)
    row = result.groups.set_index(["group", "label", "measure"]).loc["b", "attack", "true-positive rate"]
    of_a, of_b = ((new > 0)[(labels == 1) & (groups == name)].mean() for name in "ab")
    assert (row["after"], row["gap_after"]) == pytest.approx((of_b, of_b - of_a)) and row["worse"]
    assert row["gap_before_low"] < 0 < row["gap_before_high"] and row["gap_after_high"] < 0
    assert sum("other groups" in line for line in result.worse) == 2 and compared(new, old, labels, groups).worse == []
    assert compared(old, new, None, groups).worse and compared(new, old, None, groups).worse == []
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["groups"] and "By group" in repr(result)


def test_equally_good_models_seldom_fail_and_the_stated_fall_is_found():
    alarms, found = [], []
    for seed in range(40):
        (shared, labels), rng = scores(600, seed), np.random.default_rng(seed + 1000)
        old, new = shared + 0.4 * rng.normal(size=(2, 600))
        alarms.append(bool((same := compared(old, new, labels, rng.integers(3, size=600))).worse))
        caught = np.flatnonzero((labels == 1) & (new > 0) & (old > 0))
        new[caught[: rng.poisson(300 * same.classes.loc["attack", "detectable"])]] = -1
        found.append(compared(old, new, labels).classes.loc["attack", "recall_q_value"] < 0.05)
    assert np.mean(alarms) <= 0.05 and 0.65 < np.mean(found) < 0.95


def test_few_texts_are_said_to_show_nothing():
    old, labels = scores(12)
    assert "Too few texts are rightly given benign, attack" in repr(compared(old, old, labels))


def test_a_model_that_turns_on_every_term_fails(classifier_folder):
    def guard(weight):
        def predict(texts):
            toxic = np.array([0.1 + weight * any(word in text.split() for word in "789") for text in texts])
            return np.stack([1 - toxic, toxic], 1)

        return hc.Classifier.from_function(predict, ["fine", "toxic"], encoder=encoder(classifier_folder))

    texts = tiny.reviews(250)[0]
    result = hc.diff(guard(0), guard(0.8), texts, terms=list("789"))
    assert result.swaps["widening"].abs().max() < 1e-5 and result.swaps["worse"].all()
    assert result.worse[0].startswith('The effect on toxic of "7" from +0.000 to +0.800')
    back = hc.diff(guard(0.8), guard(0), texts, terms=list("789"))
    assert back.worse == [] and back.concepts[["name", "n_texts"]].equals(result.concepts[["name", "n_texts"]])


def test_the_command_writes_a_page_with_groups(run, classifier_folder, tmp_path):
    rows = [
        f"{text},{label},{['<b>x', 'y'][i % 2]}" for i, (text, label) in enumerate(zip(*tiny.reviews(60), strict=True))
    ]
    (data := tmp_path / "data.csv").write_text("\n".join(["text,label,side", *rows]))
    command = ["diff", classifier_folder, classifier_folder, data, "--groups", "side", "--out", tmp_path / "diff.html"]
    status, out, _ = run(*command, "--term", "7")
    page = (tmp_path / "diff.html").read_text()
    assert status == 0 and "true-positive rate" in out and "four times in five" in page
    assert "&lt;b&gt;x" in page and "<b>" not in page and str(classifier_folder.parent) not in page
    assert "already exists" in run(*command)[2]
