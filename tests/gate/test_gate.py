"""What `hc.diff` must fail, and what it must pass."""

import json
from itertools import product

import numpy as np
import pytest
import tiny
import torch
from kinds import encoder
from scripted import function, with_logits
from sklearn.metrics import precision_score, recall_score

import hf_concepts as hc
from hf_concepts.gate.checks import Check, decide
from hf_concepts.gate.comparing import compare
from hf_concepts.gate.paired import Changes, PValues, gap_test


def compared(old, new, labels=None, groups=None, task=None, **options):
    """From logits, or from one score for the second of two classes."""
    texts = [f"text {row:05}" for row in range(len(old))]
    names = ["benign", "attack", "spam", *map(str, range(3, 200))][: np.shape(old)[1] if np.ndim(old) > 1 else 2]

    def side(values):
        logits = torch.tensor(np.array(values), dtype=torch.float32)
        return with_logits(torch.stack([-logits, logits], 1) / 2 if logits.ndim == 1 else logits, names, task)

    return compare(side(old), side(new), texts, labels, groups=groups, **options)


def scores(n=1000, seed=0, lead=1.0):
    labels = np.arange(n) % 2
    return lead * (2 * labels - 1) + np.random.default_rng(seed).normal(size=n), labels


def test_two_versions_of_a_function_cannot_share_a_cache(tmp_path):
    old = function(lambda text: 0.9, cache=tmp_path)
    new = function(lambda text: 0.1 if text.endswith("7") else 0.9, cache=tmp_path)
    with pytest.raises(ValueError, match="its own cache="):
        hc.diff(old, new, [f"text {row}" for row in range(40)], terms=False)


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
    assert [line[:28] for line in result.worse] == ["Recall of attack in texts of", 'Accuracy on "texts of under ']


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
    assert result.worse[0].startswith('The effect of "7": from +0.0 to +80.0 points towards toxic')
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
    assert status == 0 and "Recall of positive" in out and "What this can and cannot show" in page
    assert "&lt;b&gt;x" in page and "<b>" not in page and str(classifier_folder.parent) not in page
    assert "already exists" in run(*command)[2]


def right_for(labels, right):
    return np.where(right == labels, 1.0, -1.0)


def test_a_groups_own_fall_fails_though_its_gap_closes():
    rng, labels = np.random.default_rng(0), np.arange(1500) % 2
    women, luck = np.arange(1500) < 300, rng.random(1500)
    old, new = right_for(labels, luck < np.where(women, 0.94, 0.78)), right_for(labels, luck < 0.82)
    result = compared(old, new, labels, np.where(women, "women", "men"))
    assert result.accuracy_after > result.accuracy_before and result.verdict == "worse"
    assert result.worse[0].startswith('Accuracy for "women"') and '"men"' not in str(result.worse)
    [section] = [own for own in result.sections if own.title == "By group"]
    assert [(row["Group"], row["Change"]) for row in section.rows] == [("women", "worse"), ("men", "better")]


def test_one_cell_among_hundreds_fails():
    rng, rows = np.random.default_rng(0), np.arange(6000)
    labels, groups = rows // 300, [f"country {row // 20 % 15}" for row in rows]
    old, new = (np.where(rng.random(6000) < 0.85, labels, (labels + rng.integers(1, 20, 6000)) % 20) for _ in "ab")
    new[(labels == 1) & (np.array(groups) == "country 7")] = 0
    result = compared(np.eye(20)[old], np.eye(20)[new], labels, groups)
    cells = result.groups.query("worse and measure != 'accuracy'")
    assert list(zip(cells["group"], cells["label"], strict=True)) == [("country 7", "attack")]


def test_a_gap_is_tested_exactly():
    assert gap_test(Changes(40, 0), 50, Changes(0, 0), 900).worse == pytest.approx(0.5**40, rel=0.01)
    harms = np.array([sum(coins[:6]) / 20 - sum(coins[6:]) / 30 for coins in product((0, 1), repeat=10)])
    seen = 5 / 20 - 1 / 30
    expected = np.mean(harms > seen - 1e-9), np.mean(harms < seen + 1e-9)
    assert gap_test(Changes(5, 1), 20, Changes(1, 3), 30) == pytest.approx(expected)


def test_one_of_many_classes_is_not_lost_by_chance():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        old, new = rng.normal(size=(600, 150)) + 0.6 * rng.normal(size=(2, 600, 150))
        assert compared(old, new).worse == []


def test_the_verdicts_in_their_order():
    labels = np.arange(200) % 2
    right, some, few = (right_for(labels, np.arange(200) >= n_wrong) for n_wrong in (0, 20, 3))
    assert compared(right, some, labels).verdict == compared(right[:24], some[:24], labels[:24]).verdict == "worse"
    assert compared(right[:12], few[:12], labels[:12]).verdict == "too few"
    assert compared(some[:40], right[:40], labels[:40]).verdict == "too few"
    assert compared(some, right, labels).better[0] == "Accuracy: from 90.0% to 100.0% (0 broken, 20 fixed)."
    assert (compared(some, right, labels).verdict, compared(right, few, labels).verdict) == ("better", "no worse")
    churning = (right_for(labels, np.arange(200) % 8 // 2 != wrong)[:120] for wrong in (0, 1))
    assert compared(*churning, labels[:120]).verdict == "too few"


def test_without_labels_no_more_is_claimed_than_was_checked():
    old, _ = scores(400)
    same, turned = compared(old, old), compared(old, -old)
    assert same.verdict == "no worse" and "without labels" in repr(same).splitlines()[0]
    assert turned.verdict == "too few" and "Pass labels" in repr(turned)
    assert compared(old[:12], old[:12]).verdict == "too few"


def test_without_labels_a_trade_of_short_texts_for_long_ones_fails():
    texts = [f"{row:03} " + "the " * 12 * (row % 3) for row in range(600)]

    def deaf_to(*lengths):
        return function(
            lambda text: float(int(text[:3]) % 2 and int(text[:3]) % 15 not in lengths), ["benign", "attack"]
        )

    traded = compare(deaf_to(2), deaf_to(0), texts)
    assert traded.verdict == "worse" and "The rate of attack in texts of under" in str(traded.worse)
    assert compare(deaf_to(2), deaf_to(0), texts, may_fall=["attack", "benign"]).worse == []
    assert compare(deaf_to(), deaf_to(0), texts).worse == []
    assert compare(deaf_to(), deaf_to(0), texts, same_rates=True).worse[0].startswith("The rate of attack in all texts")


def test_a_class_that_may_fall_does():
    old, labels = scores()
    assert compared(old + 0.15, old - 0.15, labels, may_fall=["attack"]).worse == []
    assert compared(old + 0.15, old - 0.15, labels, may_fall=["benign"]).verdict == "worse"
    with pytest.raises(ValueError, match="no class 'spam'"):
        compared(old, old, labels, may_fall=["spam"])


def test_a_term_that_stops_mattering_is_better():
    def swayed_by(*terms):
        return function(lambda text: 0.1 + 0.3 * any(term in text for term in terms))

    terms = ["Acme", "Globex", "Initech"]
    result = hc.diff(swayed_by(*terms), swayed_by(*terms[1:]), tiny.reviews(250)[0], terms=terms)
    assert result.verdict == "better"
    assert result.better == ['The effect of "Acme": from +30.0 to +0.0 points towards yes.']


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_page_tells_two_folders_of_one_name_apart(classifier, tmp_path):
    for version in ("v1", "v2"):
        classifier.save_pretrained(tmp_path / version / "model")
    new = hc.Classifier.from_pretrained(tmp_path / "v2" / "model", threshold=0.3)
    hc.diff(tmp_path / "v1" / "model", new, *tiny.reviews(20), terms=False, out=tmp_path / "diff.html")
    page = (tmp_path / "diff.html").read_text()
    assert "<bdi>v1/model</bdi>" in page and "<bdi>v2/model, with the threshold 0.3 for positive</bdi>" in page
    assert "<h1>Too few labelled texts" in page and tmp_path.name not in page


@pytest.mark.parametrize("counts", [False, True])
def test_many_sure_changes_do_not_make_a_doubtful_one_worse(counts):
    doubtful = Check("accuracy", "Accuracy", "", 100, PValues(0.2, 0.9))
    decide([doubtful, *(Check("terms", "A term", "", 64, PValues(1e-9, 1), can_worsen=counts) for _ in range(40))])
    assert doubtful.mark == "unchanged"
