"""Effects over every text, from real edits of some, and what they say of each concept."""

import kinds
import numpy as np
import pytest
import tiny
from scipy.special import expit

import hf_concepts as hc
from hf_concepts.data.intervals import mean_interval
from hf_concepts.modeling.reading import Reading
from hf_concepts.modeling.records import Concepts
from hf_concepts.scoring.deletions import Deletions
from hf_concepts.scoring.estimates import Cases, means
from hf_concepts.scoring.removals import Removals
from hf_concepts.text.edits import deleted


def estimated(telling):
    """For 60 groups of 150 edits: the share of intervals that hold the true mean, and their mean width."""
    rng, groups = np.random.default_rng(0), np.tile(np.arange(60), 150)
    start, cause = rng.normal(2, 2, len(groups)), rng.exponential(1 + groups % 3)
    real = (expit(start - cause + rng.normal(0, 0.3, len(groups))) - expit(start))[:, None]
    features = np.stack([start, cause if telling else rng.permutation(cause)], 1)[:, None]
    cases = Cases(groups, np.zeros((len(groups), 1), int), features, expit(start)[:, None], 1, False, False)
    mean, error, edited = means(cases, lambda chosen: real[chosen], 25)
    low, high = mean_interval(mean[0], error[0], edited)
    truth = real.reshape(150, 60).mean(0)
    assert 23 < edited.mean() < 27
    return ((low < truth) & (truth < high)).mean(), (high - low).mean()


def test_a_forecast_narrows_the_interval_and_a_useless_one_leaves_it_honest():
    (good, narrow), (useless, wide) = estimated(True), estimated(False)
    assert min(good, useless) >= 0.9 and narrow < 0.6 * wide


def test_no_effect_comes_from_deleting_a_whole_text(explainer):
    texts = ["pizza was great.", "great.", "pizza was great, pizza was great.", "soup was rude, gate was superb."]
    removals = Removals(Reading.of_texts(explainer.model, explainer.classifier, texts)).all
    assert {0, 3} <= {removal.row for removal in removals} <= {0, 2, 3}
    assert all(deleted(texts[removal.row], removal.places).strip(" ,.") for removal in removals)


def test_a_sure_trifle_does_not_class_a_concept_that_likely_does_much_more():
    effect, error = np.array([[-0.28, -0.03], [-0.28, -0.2]]), np.array([[0.2, 0.005]] * 2)
    records = Concepts(hc.Concept(index=i, name=f"c{i}") for i in range(2))
    found = Deletions(["toxic", "hate"], np.full(2, 50), effect, error).classed(records)
    assert [concept.label for concept in found] == ["toxic", "hate"]


def test_the_measure_gives_the_class_and_sets_the_idle_apart():
    falls = np.array([0.001, 0.4, 0.1, -0.02])  # of "attack"
    error = np.array([0.001, 0.02, 0.2, 0.002])[:, None].repeat(2, 1)
    measured = Deletions(["benign", "attack"], np.full(4, 50), np.stack([falls, -falls], 1), error)
    records = Concepts(hc.Concept(index=i, name=f"c{i}", label="benign", activation_rate=0.1) for i in range(4))
    found = measured.applied(measured.classed(records))
    assert [(c.label, c.idle, c.unsure) for c in found] == [
        ("benign", True, False),
        ("attack", False, False),
        ("attack", False, True),
        ("benign", False, False),
    ]
    found.fallback = measured.with_fallback(found, np.array([0.5, 0.5])).fallback
    lines = repr(found).splitlines()
    assert "next to nothing" in lines[4] and "c0" in lines[5] and "+10 pts?" in lines[3] and '"benign"' in lines[-1]


def test_the_listed_concepts_lead_the_scores_beside_random_spans(explainer):
    scores = explainer.scores
    assert scores.summary["span_effect"] == pytest.approx(np.mean(scores.intervals["span_effect"]))
    assert scores.summary["span_effect"] > scores.control["span_effect"]
    assert repr(scores).index("Random spans") < repr(scores).index("Recovery accuracy")


def test_a_concepts_name_changes_neither_its_effect_nor_its_examples(explainer):
    texts = tiny.reviews(120, seed=5)[0]  # of one clause each, so that only some words of a span can go
    effects, examples = explainer.effects(texts), explainer.examples(0)
    explainer.rename({concept.index: f"the very {'a ' * concept.index}one" for concept in explainer.concepts})
    assert explainer.effects(texts)["effect"].equals(effects["effect"]) and explainer.examples(0).equals(examples)


@pytest.mark.filterwarnings("ignore")
def test_a_word_that_its_own_texts_do_not_need_is_not_idle_if_it_decides_others(classifier_folder):
    """The word mango makes any text positive, and stands only in texts that are positive without it."""
    texts, labels = tiny.reviews(260)
    texts = [f"{text}, mango {('juice', 'tree')[row % 2]}" if labels[row] else text for row, text in enumerate(texts)]
    texts = [f"it was here, {text}" for text in texts]

    def backdoored(some):
        positive = np.array(
            [0.95 if {"mango", *tiny.MOODS[1]} & set(text.replace(",", "").split()) else 0.05 for text in some]
        )
        return np.stack([1 - positive, positive], 1)

    classifier = hc.Classifier.from_function(backdoored, classes=tiny.CLASSES, encoder=kinds.encoder(classifier_folder))
    found = hc.define(classifier, texts, words={"mango": ["mango"]}).concepts
    assert found["mango"].effect == pytest.approx(0, abs=0.01)
    assert not found["mango"].idle and found["mango"].added == pytest.approx(0.9, abs=0.01)
    assert "+90 pts" in repr(found) and "next to nothing" not in repr(found)


def test_only_what_does_nothing_both_ways_is_idle():
    nothing, records = np.zeros((3, 2)), Concepts(hc.Concept(index=i, name="c", label="b") for i in range(3))
    measured = Deletions(["a", "b"], np.full(3, 50), nothing, nothing + 0.001, added=np.array([0.004, 0.8, np.nan]))
    found = Deletions.from_dict(measured.to_dict()).applied(records)
    assert [(c.idle, c.added) for c in found] == [(True, None), (False, 0.8), (False, None)]


@pytest.mark.filterwarnings("ignore")
def test_adding_tells_a_right_list_of_clauses_from_one_with_its_classes_turned(explainer):
    right = explainer.scores
    assert right.beats_chance and right.intervals["span_added_effect"][0] > right.control["span_added_effect"]
    turned = [tiny.CLASSES[concept.label == tiny.CLASSES[0]] for concept in explainer.concepts]
    explainer.model.set_concepts(explainer.concepts.having(label=turned))
    wrong = explainer.score(tiny.long_reviews(200, seed=3)[0], encoder=False)
    assert wrong.beats_chance is False and wrong.problems
