import warnings

import datasets
import numpy as np
import pandas as pd
import pytest
import tiny
import torch

import hf_concepts as hc
from hf_concepts.data.agreement import warn_of_mixed_up_labels
from hf_concepts.data.labels import class_names, match_labels

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TWO = ["NEGATIVE", "POSITIVE"]
THREE = ["negative", "neutral", "positive"]
GENERIC = ["LABEL_0", "LABEL_1"]


def column(values, names, nested=False):
    feature = datasets.ClassLabel(names=names)
    features = datasets.Features(label=datasets.List(feature) if nested else feature)
    return datasets.Dataset.from_dict({"label": values}, features=features)["label"]


@pytest.mark.parametrize(
    "labels",
    [
        [1, 0, None],
        [1, 0, -1],
        ["1", " 0 ", ""],
        ["1.0", "0E+00", "-1"],
        ["positive", "Negative ", None],
        ["pos", "neg", " "],
        ["positive", 0, -1],
        [True, False, None],
        ["TRUE", "false", ""],
        [np.int32(1), torch.tensor(0), pd.NA],
        np.array([1.0, 0.0, np.nan]),
        torch.tensor([1, 0, -1]),
        pd.Series([1, 0, None], dtype="Int64", index=[7, 3, 5]),
        pd.Series(["positive", "negative", None], dtype="category"),
        datasets.Dataset.from_dict({"label": [1, 0, None]})["label"],
    ],
    ids=range(15),
)
def test_spellings_of_the_same_labels(labels):
    matched = match_labels(labels, TWO)
    assert matched.dtype == torch.int64
    assert matched.tolist() == [1, 0, -1]


@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        (["Sci/Tech", "world"], ["World", "SciTech"], [1, 0]),
        (["non-offensive", "offensive"], ["offensive", "non_offensive"], [1, 0]),
        (["c#", "c++", "c"], ["C", "C++", "C#"], [2, 1, 0]),
        (["us", "US"], ["US", "us"], [1, 0]),
        (["label_1", "LABEL_0"], GENERIC, [1, 0]),
        ([True, False], ["true", "false"], [0, 1]),
        ([-1, 1], ["-1", "1"], [0, 1]),
        ([1, 2, 3, -1], ["1", "2", "3"], [0, 1, 2, -1]),
        ([0, 1, 2], ["1", "2", "3"], [0, 1, 2]),
        ([], TWO, []),
    ],
)
def test_matching(labels, classes, expected):
    assert match_labels(labels, classes).tolist() == expected


@pytest.mark.parametrize(
    ("labels", "classes", "message"),
    [
        ([-1, 1], TWO, "-1 may be a class"),
        ([-1, 0, 1], THREE, "-1 may be a class"),
        ([1, 2], TWO, "count from 1"),
        ([0, 1, 7], TWO, "indices from 0 to 1"),
        (["good", "bad"], TWO, r"\['bad', 'good'\].*\['NEGATIVE', 'POSITIVE'\].*Rename"),
        (["negative", "positive"], GENERIC, "name them with classes="),
        (["A-"], ["A", "B"], "do not match"),
        (["Us"], ["US", "us"], "do not match"),
        ([0.5, 1.0], TWO, "0.5"),
        ([True, False], THREE, "do not match"),
        ([[0, 1]], TWO, "is a list"),
    ],
)
def test_guesses_are_refused(labels, classes, message):
    with pytest.raises(ValueError, match=message):
        match_labels(labels, classes)


@pytest.mark.parametrize(("labels", "message"), [([1, 2], "hold no 0"), ([-1, -1], "0 of 3"), ([-1, 0, 2], "2 of 3")])
def test_doubtful_numbers_warn(labels, message):
    with pytest.warns(UserWarning, match=message):
        assert match_labels(labels, THREE).tolist() == labels


@pytest.mark.parametrize("labels", ["label", pd.DataFrame({"a": [1]}), 3], ids=["str", "frame", "int"])
def test_labels_must_be_a_column(labels):
    with pytest.raises(TypeError, match="Give a list"):
        match_labels(labels, TWO)


@pytest.mark.parametrize(
    ("names", "classes", "expected"),
    [
        (["pos", "neg"], TWO, [1, 0, -1]),
        (["pos", "neg"], GENERIC, [0, 1, -1]),
        (["positive", "negative", "unused"], TWO, [1, 0, -1]),
        (GENERIC, TWO, [0, 1, -1]),
        (["1", "0"], GENERIC, [1, 0, -1]),
        (["-1", "1"], GENERIC, [0, 1, -1]),
        (["neutral", "positive"], THREE, [1, 2, -1]),
    ],
)
def test_class_label_goes_by_name(names, classes, expected):
    assert match_labels(column([0, 1, -1], names), classes).tolist() == expected


@pytest.mark.parametrize(
    ("names", "classes"), [(["ham", "spam"], TWO), (THREE, GENERIC), (["-1", "1"], TWO), (["1", "2"], TWO)]
)
def test_class_label_mismatch_shows_both_sets(names, classes):
    with pytest.raises(ValueError, match=f"{names[0]}.*{classes[0]}"):
        match_labels(column([0, 1], names), classes)


@pytest.mark.parametrize(
    "labels",
    [
        [["negative", "Positive"], [], None, ["neutral"]],
        [[2, 0], [], None, 1],
        [[1, 0, 1], [0, 0, 0], [-1, -1, -1], [0, 1, 0]],
        np.array([[1, 0, 1], [0, 0, 0], [np.nan] * 3, [0, 1, 0]]),
        ["negative; positive", "[]", "", "['neutral']"],
        ["[1 0 1]", "[0, 0, 0]", None, "0,1,0"],
        column([[0, 1], [], None, [2]], ["pos", "neg", "neu"], nested=True),
    ],
    ids=range(7),
)
def test_multi_label(labels):
    expected = [[1, 0, 1], [0, 0, 0], [-1, -1, -1], [0, 1, 0]]
    assert match_labels(labels, THREE, multi_label=True).tolist() == expected


@pytest.mark.parametrize("labels", [[[0, 1, 0, 0]], [[1, -1, 0]], [["happy"]], [[0, 3]]])
def test_multi_label_mismatch(labels):
    with pytest.raises(ValueError, match="neutral"):
        match_labels(labels, THREE, multi_label=True)


@pytest.mark.parametrize(
    ("labels", "names", "indices"),
    [
        (["spam", "Ham", "SPAM", None], ["Ham", "SPAM"], [1, 0, 1, -1]),
        ([10, 2, 1.0], ["1", "2", "10"], [2, 1, 0]),
        ([1, -1], ["-1", "1"], [1, 0]),
        ([2, -1, 0, 1], ["0", "1", "2"], [2, -1, 0, 1]),
        ([True, False], ["False", "True"], [1, 0]),
        (column([1, 0], ["z", "a"]), ["z", "a"], [1, 0]),
    ],
    ids=range(6),
)
def test_class_names_match_their_labels(labels, names, indices):
    assert class_names(labels) == class_names(labels if hasattr(labels, "features") else labels[::-1]) == names
    assert match_labels(labels, names).tolist() == indices


def test_class_names_of_lists():
    assert class_names([["b", "a"], [], ["c"]]) == ["a", "b", "c"]
    assert class_names(np.eye(3)) == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [([-1, 0, 1], "may be a class"), ([0.2, 0.7], "scores"), (["a", None], "two classes")],
)
def test_class_names_refuses(labels, message):
    with pytest.raises(ValueError, match=message):
        class_names(labels)


def mixed_up(labels, predicted, task=None):
    logits = predicted - 0.5 if task else torch.nn.functional.one_hot(predicted).float()
    with warnings.catch_warnings(record=True, action="always") as caught:
        warn_of_mixed_up_labels(hc.Activations(logits, logits, labels=labels, task=task))
    return " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("order", [[1, 0], [1, 2, 0], [2, 1, 0], [*range(18), 19, 18]])
def test_inverted_or_permuted_labels_warn_and_a_weak_classifier_does_not(order):
    generator, n = torch.Generator().manual_seed(0), len(order)
    truth, noise = torch.randint(n, (2, 40 * n), generator=generator)
    predicted = torch.where(torch.arange(40 * n) % 10 < 7, truth, noise)
    assert f"'LABEL_{order[-1]}' as 'LABEL_{n - 1}'" in mixed_up(torch.tensor(order)[truth], predicted)
    assert not mixed_up(truth, predicted) + mixed_up(truth, noise) + mixed_up(truth, torch.full_like(truth, n - 1))
    assert not mixed_up([None] * len(truth), predicted)


def test_multi_label_columns_in_another_order_or_inverted_warn():
    predicted = (torch.rand(60, 3, generator=torch.Generator().manual_seed(0)) < 0.4).long()
    assert "'LABEL_1' as 'LABEL_2'" in mixed_up(predicted[:, [0, 2, 1]], predicted, "multi_label")
    assert "as its opposite" in mixed_up(1 - predicted, predicted, "multi_label")
    assert not mixed_up(predicted, predicted, "multi_label")


def test_reading_texts_checks_their_labels(classifier):
    texts, labels = tiny.reviews(30)
    with pytest.warns(UserWarning, match="'negative' as 'positive'"):
        classifier.activations(texts, [1 - label for label in labels])


@pytest.mark.parametrize("gapped", [[1, None, None], [None, 0, 1], [1.0, float("nan"), 0.0], "1,,0", [True, None, ""]])
def test_a_multi_hot_row_with_a_gap_is_unlabelled(gapped):
    with pytest.warns(UserWarning, match="1 of 1 rows of 0 and 1 have a missing value"):
        assert match_labels([gapped], list("abc"), multi_label=True).tolist() == [[-1, -1, -1]]
    with pytest.warns(UserWarning, match="1 of 2 rows"):
        assert match_labels([[0, 1, 1], gapped], list("abc"), multi_label=True).tolist() == [[0, 1, 1], [-1, -1, -1]]


def test_a_gap_keeps_its_place_only_in_a_row_of_0_and_1():
    padded = [[2, None, None], [0, 1, None]]
    assert match_labels(padded, list("abc"), multi_label=True).tolist() == [[0, 0, 1], [1, 1, 0]]
    assert match_labels(["1,0,", "0,0,"], list("ab"), multi_label=True).tolist() == [[1, 0], [0, 0]]
    assert match_labels([["b", None]], list("abc")).tolist() == [1]
    assert class_names([[1, None, None], [None, 0, None]]) == ["0", "1", "2"]
    with pytest.raises(ValueError, match="one label a text"):
        match_labels([[None, None, 1]], list("abc"))
