import random
import warnings
from functools import partial

import numpy as np
import pytest
import tiny
import torch

import hf_concepts as hc
from hf_concepts.text.texts import split_rows

TEXTS, LABELS = tiny.reviews(200)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_scores_come_from_texts_that_were_not_fitted_on(explainer):
    assert (len(explainer.train), len(explainer.held_out), explainer.scores.n_texts) == (320, 80, 80)
    assert not set(explainer.train.texts) & set(explainer.held_out.texts)
    truth = dict(zip(*tiny.long_reviews(400), strict=True))
    assert explainer.held_out.labels.tolist() == [truth[text] for text in explainer.held_out.texts]
    assert explainer.scores.summary["recovery_accuracy"] > 0.9
    assert [concept.index for concept in explainer.concepts] == list(range(8))


def test_duplicates_stay_on_one_side_whatever_the_order():
    texts = [f"text {i}" for i in range(100)] + [f" TEXT  {i}" for i in range(100)]
    train, test = split_rows(texts)
    assert len(test) == 40 and not {row % 100 for row in train} & {row % 100 for row in test}
    assert sorted(199 - row for row in split_rows(texts[::-1])[1]) == test


def test_the_seed_alone_decides_and_the_random_state_is_kept(classifier):
    def weights(seed, labels=None):
        return hc.discover(classifier, TEXTS, labels, seed=seed, encoder=False, steps=30).model.encoder

    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    assert weights(1).equal(weights(1, LABELS))
    assert not weights(1).equal(weights(2))
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())


def test_200_texts_work_with_a_warning(classifier_folder):
    with pytest.warns(UserWarning, match="Only 160 texts"):
        explainer = hc.discover(str(classifier_folder), TEXTS, layer=1, encoder=False)
    assert (len(explainer.concepts), explainer.classifier.layer) == (20, 1)


@pytest.mark.parametrize(
    "options", [{"num_labels": 1}, {"num_labels": 3, "problem_type": "multi_label_classification"}]
)
def test_other_heads_and_pairs(options):
    network = tiny.model(**options)
    classifier, pairs = (
        hc.Classifier(network, tiny.tokenizer()),
        list(zip(*[tiny.reviews(400, s)[0] for s in (0, 1)], strict=True)),
    )
    network.classifier.bias.data -= classifier.activations(pairs).logits.median(0).values
    with torch.no_grad():
        summary = hc.discover(classifier, pairs, encoder=False).scores.summary
    assert summary["identity_recovery"] == 1
    assert summary["recovery_accuracy"] > (0.75 if options["num_labels"] == 1 else 0.4)


def test_one_class_for_everything_warns(classifier):
    classifier.model.classifier.bias.data[1] += 100
    with pytest.warns(UserWarning, match="predicts one class, positive, for every text"):
        hc.discover(classifier, TEXTS, encoder=False, steps=10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"texts": TEXTS[:199]}, "at least 200"),
        ({"texts": ["soup"] * 200}, "distinct texts are too few"),
        ({"labels": LABELS[:9]}, "9 labels for 200"),
        ({"n_concept": 5}, "Did you mean 'n_concepts'"),
        ({"n_concepts": 100}, "lower n_concepts"),
        ({"n_concepts": 36}, "160 texts to fit on"),
        ({"held_out": 0.8}, "40 texts to fit on"),
        ({"method": "sae"}, "Choose one of: classifsae"),
        ({"layer": 7}, "no layer 7"),
    ],
)
def test_bad_input_is_refused_before_the_slow_part(classifier, monkeypatch, arguments, message):
    monkeypatch.delattr(hc.Classifier, "read")
    with pytest.raises(ValueError, match=message):
        hc.discover(classifier, **{"texts": TEXTS} | arguments)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hidden": torch.zeros(3)}, "a row for each text"),
        ({"hidden": torch.tensor([[0.0], [1], [float("inf")]])}, "Row 2 of hidden"),
        ({"logits": torch.zeros(2, 2)}, "2 logits for 3 states"),
        ({"classes": ["a", "a"]}, "2 distinct class names"),
        ({"task": "binary"}, "does not fit"),
    ],
)
def test_bad_activations(change, message):
    with pytest.raises(ValueError, match=message):
        hc.Activations(**{"hidden": np.eye(3), "logits": np.zeros((3, 2))} | change)


@pytest.mark.parametrize("call", [hc.discover, partial(hc.compare, methods=["kmeans", "ica"])])
def test_inverted_labels_get_one_warning(classifier, call):
    for labels, expected in ((LABELS, 0), ([1 - label for label in LABELS], 1)):
        with warnings.catch_warnings(record=True, action="always") as caught:
            call(classifier, TEXTS, labels, n_concepts=4, encoder=False)
        assert sum("inverted or permuted" in str(warning.message) for warning in caught) == expected


def test_a_reloaded_explainer_is_the_same(explainer, tmp_path):
    explainer.save_pretrained(tmp_path)
    with warnings.catch_warnings(action="error", category=UserWarning):
        again = hc.Explainer.from_pretrained(tmp_path)
    assert again.concepts == explainer.concepts
    assert again.scores.to_dict() == explainer.scores.to_dict()
    held_out = explainer.held_out
    rescored = again.score(held_out.texts, held_out.labels, encoder=tiny.bag_of_words)
    assert rescored.summary == pytest.approx(explainer.scores.summary)


def test_mostly_blank_rows_are_named_as_such_and_do_not_crowd_out_the_fit(classifier):
    texts = list(dict.fromkeys(tiny.long_reviews(200)[0]))
    with pytest.raises(ValueError, match="180 of the 200 texts are blank"):
        hc.discover(classifier, texts[:20] + [""] * 180, encoder=False)
    fitted, held_out = split_rows(texts + ["n/a"] * 800)
    assert (len(fitted), len(held_out)) == (960, 40)
