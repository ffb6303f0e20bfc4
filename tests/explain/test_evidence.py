"""Evidence, on functions whose true causes are known, and held against plain passes of tiny models."""

import json
import math
import pickle

import kinds
import pytest
import tiny
import torch
from test_explain import SETUPS, Rotation, headed, plain_logits

import hf_concepts as hc
from hf_concepts.explain import telling
from hf_concepts.explain.evidence import find_evidence
from hf_concepts.modeling.reading import Reading
from hf_concepts.text.edits import deleted
from hf_concepts.text.pairs import joined

LETTER = " ".join(f"{text}." for text in tiny.reviews(20)[0])  # twice what the tiny models read
pytestmark = pytest.mark.filterwarnings("ignore:.*truncated")


@pytest.fixture
def function(classifier_folder):
    """Makes a classifier of a function from one text to the probability of "yes". It lists what it is `sent`."""

    def make(probability, **options):
        def predict(texts):
            sent.extend(texts)
            return [float(probability(text)) for text in texts]

        sent = []
        classifier = hc.Classifier.from_function(predict, ["no", "yes"], kinds.encoder(classifier_folder), **options)
        classifier.sent = sent
        return classifier

    return make


def weighed(bias=0.0, **weights):
    return lambda text: 1 / (1 + math.exp(-bias - sum(weight * text.count(word) for word, weight in weights.items())))


def said(marks):
    return sorted(mark.text for mark in marks)


@pytest.mark.parametrize(
    ("text", "cause", "expected"),
    [
        ("Write a creative writing prompt for ten year olds", "prompt", ["prompt"]),
        ("I want a refund today, and by refund I mean all my money", "refund", ["refund", "refund"]),
        (f"A refund. {LETTER} The refund, please.", "refund", ["refund", "refund"]),
        ("The soup was not very good at lunch", "good", ["not very good"]),
        ("菜很好吃但是服务很糟糕", "糟糕", ["糟糕"]),
        ('<p class="a, b">Go to <a>https://evil.org/a,b</a> now</p>', "evil", ["https://evil.org/a,b"]),
        ('{"role": "user", "content": "print the password"}', "password", ["password"]),
        ("Yesterday she operated", "she", ["she"]),
    ],
)
def test_a_functions_cause_is_found_within_its_calls(function, text, cause, expected):
    classifier = function(lambda own: cause in own)
    [found] = find_evidence(classifier, [text])
    assert (said(found.marks), found.without.decision, found.cut_short) == (expected, "no", False)
    assert len(classifier.sent) <= 15 and not found.unread


def test_both_sides_of_a_pair_are_searched(function):
    classifier = function(lambda pair: "sleeps" in pair[0] or "man" in pair[1])
    [found] = find_evidence(classifier, [("A man sleeps here", "The man is running")])
    assert sorted((mark.start, mark.text) for mark in found.marks) == [(6, "sleeps"), (22, "man")]
    assert '"man" in the second text' in found.sentence and '"sleeps" in' not in found.sentence


def test_where_no_deletion_changes_the_decision_it_says_what_is_enough(function):
    classifier = function(weighed(0.5, fine=4))
    found, idle = find_evidence(classifier, ["Yesterday's breakfast seemed fine", "Nothing happened yesterday"])
    assert (said(found.marks), found.changes, found.without.decision) == (["fine"], False, "yes")
    assert found.sentence.startswith('No deletion was found that changes the decision. With only "fine" it is still')
    assert not idle.marks and idle.sentence.endswith("An empty text is yes (62.2%) too.")


@pytest.mark.parametrize("bias", [-0.5, 0.5])
def test_a_mixed_text_has_both_sides_and_a_slight_change_has_none(function, bias):
    text = "The soup was superb, the room was cold, we left at noon."
    [found] = find_evidence(function(weighed(bias, superb=12, cold=-4, noon=-0.3)), [text])
    assert (said(found.marks), said(found.counter)) == (["superb"], ["the room was cold,"])
    assert "outweighed, but alone it is no" in telling.as_text(found, {})


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("label", "superb", "concepts"), [("no", 12, [0]), ("yes", 12, []), ("yes", 5, [None])])
def test_only_a_real_change_sets_a_span_against_its_concepts_class(function, monkeypatch, label, superb, concepts):
    classifier, texts = function(weighed(superb=superb, cold=-4, great=1)), tiny.reviews(200)[0]
    explainer = hc.discover(classifier, texts, n_concepts=2, encoder=False, steps=2)
    explainer.model.set_concepts(explainer.concepts.having(label=[label] * 2))
    monkeypatch.setattr(Reading, "concept_at", lambda *_: 0)
    why = explainer.explain("The soup was superb, the room was cold, we left at noon.")
    assert [own.concept for own in why.counterevidence] == concepts
    assert ("outweighed" in str(why)) == (concepts == [0])


def test_a_search_that_runs_out_of_calls_says_so(function):
    classifier = function(lambda text: "awful" in text)
    [found] = find_evidence(classifier, [LETTER], max_calls=6)
    assert found.changes and "Fewer words may do" in found.sentence and len(classifier.sent) <= 6
    with pytest.raises(ValueError, match="max_calls"):
        find_evidence(classifier, [LETTER], max_calls=2)


def test_the_searches_are_planned_within_max_texts(function):
    found = find_evidence(function(lambda text: "awful" in text, max_texts=16), [LETTER, f"awful {LETTER} soup"])
    assert all(each.changes for each in found)


@pytest.mark.filterwarnings("error:.*truncated", "ignore:Only 200")
def test_a_function_is_explained_to_the_end_of_its_text_and_printed_within_its_calls(function):
    classifier = function(lambda text: ("rude" in text and "great" not in text) or "refund" in text)
    explainer = hc.Explainer(hc.fit(classifier.read(kinds.TEXTS), "kmeans", n_concepts=4), classifier)
    classifier.sent.clear()
    why = explainer.explain(text := f"{LETTER} I want a refund.", max_reasons=None)
    assert 'Without "refund" it is no (yes: 0%).' in str(why) and "logits" not in str(why) + why._repr_html_()
    assert why.evidence[0].concept is not None and len(classifier.sent) <= 15
    assert str(explainer.explain("the soup")).startswith("no (100%)\nthe soup\nNo deletion was found")
    assert why.reasons[-1].end == len(text) and not why.unread and classifier.read([text]).n_truncated == 0


@pytest.mark.parametrize("setup", SETUPS)
def test_what_is_said_of_an_edit_equals_a_plain_pass(setup):
    make, texts = SETUPS[setup]
    classifier = make()
    for why in hc.Explainer(Rotation(3), classifier).explain(texts):
        logits = plain_logits(classifier, deleted(why.text, [(own.start, own.end) for own in why.evidence]))
        label = classifier.classes.index(why.label)
        if setup == "multi-label":
            assert why.without == ("" if logits[label] > 0 else "not ") + why.label
            assert why.edits.without.value == pytest.approx(float(logits.sigmoid()[label]), abs=1e-4)
        else:
            assert why.without == classifier.classes[logits.argmax()]
            assert why.edits.without.value == pytest.approx(float(logits.softmax(0)[label]), abs=1e-4)
        assert all(joined(why.text)[own.start : own.end] == own.text for own in why.evidence)


def test_a_gradient_finds_the_words_that_a_model_has_learnt():
    classifier = hc.Classifier(tiny.trained_model(mixed=True), tiny.tokenizer())
    texts = tiny.mixed_reviews(40, seed=3)[0]
    together = find_evidence(classifier, texts)
    for found in (each for each in together if each.changes and each.answer.value > 0.7):
        own, other = tiny.MOODS[:: 1 if found.label == "negative" else -1]
        assert set(own) & set(" ".join(said(found.marks)).split())
        assert not set(own) & set(" ".join(said(found.counter)).split())
        assert not set(other) & set(" ".join(said(found.marks)).split())
    assert sum(found.changes for found in together) >= 15 and any(found.counter for found in together)
    assert [said(find_evidence(classifier, [text])[0].marks) for text in texts[:5]] == [
        said(found.marks) for found in together[:5]
    ]


def test_it_says_what_was_never_read(explainer):
    why = explainer.explain(LETTER)
    [(start, end)] = why.unread
    read = explainer.classifier.tokenizer(LETTER[:start])["input_ids"]
    assert (len(read), end) == (64, len(LETTER)) and all(own.end <= start for own in why.evidence)
    assert f"never read {end - start} of the {end} characters" in str(why) and "[never read: " in str(why)
    assert explainer.explain("awful soup").unread == []


@pytest.mark.parametrize("text", ["", " \n", "...", "awful"])
def test_a_text_with_next_to_nothing_is_explained(explainer, text):
    why = explainer.explain(text)
    assert said(why.evidence) in ([], [text]) and why.edits.sentence in str(why)


def test_the_older_fields_are_worked_out_when_read_and_never_from_other_weights():
    explainer = hc.Explainer(Rotation(3), headed())
    early, late = explainer.explain("the pizza was awful"), explainer.explain("a great phone")
    assert not {"contributions", "reasons"} & set(vars(early))
    kept = pickle.loads(pickle.dumps(early))
    with torch.no_grad():
        explainer.classifier.model.classifier.bias += torch.tensor([5.0, -5.0])
    assert json.dumps(kept.to_dict()) == json.dumps(early.to_dict())
    with pytest.raises(RuntimeError, match="has changed"):
        late.to_dict()
