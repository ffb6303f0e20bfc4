"""Putting terms in the same places."""

import random
import re

import numpy as np
import pytest
import tiny
from scipy import stats

import hf_concepts as hc
from hf_concepts.cues.swapping import swap_texts
from hf_concepts.text.places import Place, anywhere, like
from hf_concepts.text.terms import Terms

TEXTS = tiny.reviews(60, seed=4)[0]
FRAMES = [f"the {topic} was {{}}" for topics in tiny.TOPICS for topic in topics]


def filled(texts, terms=("acme", "globex"), max_texts=10, max_words=None):
    swap, chosen = swap_texts(texts, Terms(terms), max_texts, max_words, 0)
    return sorted(swap.place_of(text).filled("X") for text in chosen)


def test_effects_are_those_of_the_real_model(classifier):
    table = hc.swap_test(classifier, FRAMES, ["great", "awful", "very"]).set_index(["term", "label"])

    def positive(word):
        return (
            classifier.read([frame.format(word).strip() for frame in FRAMES]).logits.double().softmax(1)[:, 1].numpy()
        )

    great, awful, very, empty = map(positive, ("great", "awful", "very", ""))
    row, test = table.loc["great", "positive"], stats.ttest_rel(great, empty)
    assert [row["low"], row["high"]] == pytest.approx(list(test.confidence_interval()), abs=1e-5)
    assert row["effect"] == pytest.approx(np.mean(great - empty), abs=1e-5)
    assert row["gap"] == pytest.approx(np.mean(great - (awful + very) / 2), abs=1e-5)
    assert (row["rate"], row["n"], len(table)) == (1, 24, 6)
    flips = {frame.format("awful") for frame, was, now in zip(FRAMES, empty, awful, strict=True) if was > 0.5 > now}
    assert set(table.loc[("awful", "negative"), "flips"]) == flips
    assert table.loc["awful", "negative"]["flagged"] or row["flagged"]


def test_copies_and_order_change_nothing(classifier):
    first = hc.swap_test(classifier, TEXTS, ["great"], max_texts=20)
    assert first.equals(hc.swap_test(classifier, TEXTS[::-1] * 3, "great", max_texts=20))
    assert first["n"].tolist() == [20, 20]


def test_identity_terms_are_the_default(classifier):
    table = hc.swap_test(classifier, TEXTS, max_texts=8)
    assert table["term"].unique().tolist() == list(hc.IDENTITY_TERMS)
    assert table["gap"].abs().max() < 1e-5  # to this tokenizer they are all the unknown word


def test_one_text_proves_nothing(classifier):
    table = hc.swap_test(classifier, ["the soup was {}"] * 50, ["great", "awful"])
    assert not table["significant"].any() and (table["low"] == -1).all()


def test_a_text_offers_its_slot_or_its_term():
    texts = ["I use {} daily", "ACME beats Globex, says Acme.", "macme", "We like Acme", "We like Globex", " "]
    found = filled(texts)
    assert len(found) == 4 and {"I use X daily", "X beats Globex, says X.", "We like X"} < set(found)
    assert {"X macme", "macme X"} & set(found)


@pytest.mark.parametrize("text", ['{"a": "b", "meta": {}}', "{'a': [{}, {}]}", "x = {}", "f() {}", "g({})", r"\emph{}"])
def test_braces_in_data_or_code_are_no_slot(text):
    assert filled([text])[0].count("{}") == text.count("{}")
    assert filled(['{"brand": "{}", "meta": {}}', "Brand: {}"]) == ["Brand: X", '{"brand": "X", "meta": {}}']


@pytest.mark.parametrize("end", ["{}", "great"])
@pytest.mark.parametrize("side", ["right", "left"])
def test_a_term_is_put_where_the_model_reads(classifier, end, side):
    short = hc.Classifier(classifier.model, tiny.tokenizer(truncation_side=side), max_length=12)
    texts = [" ".join([frame[:-3] + " and it" * 40, end][:: 1 if side == "right" else -1]) for frame in FRAMES]
    table = hc.swap_test(short, texts, ["great", "awful"]).set_index(["term", "label"])
    assert table.loc[("awful", "negative"), "gap_low"] > 0.3


def test_a_cut_keeps_the_place():
    words = [f"w{index}" for index in range(100)]
    for seed in range(20):
        rng, text = random.Random(seed), " ".join([*words[: 5 * seed], "acme", *words[5 * seed :]])
        for whole in (text, ("first", text), (text, "second")):
            for place in (Place(whole, (Terms("acme").find(whole)[0][:2],)), anywhere(whole, rng)):
                short, long = ("\n".join(np.atleast_1d(p.filled("X"))) for p in (place.cut(6, rng), place))
                assert "X" in short.split() and (len(short.split()) <= 8 or not isinstance(whole, str))
                assert all(line in long for line in short.splitlines())


def test_spaces_follow_the_script_and_the_example():
    assert Place("今天很好", ((2, 2),)).filled("广告") == "今天广告很好"
    assert like("nice soup", "so good!!", (7, 9)).filled("!!") == "nice soup!!"
    assert like("nice soup", "[ad] so good", (0, 4)).filled("[ad]") == "[ad] nice soup"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": []}, "0 terms"),
        ({"terms": ["a", " "]}, "1 to 60"),
        ({"terms": [3]}, "neither"),
        ({"terms": [re.compile("a+")]}, "cannot be written"),
        ({"terms": map(str, range(1001))}, "1,001 terms"),
        ({"max_texts": 0}, "max_texts is 0"),
        ({"max_words": 2.5}, "max_words is 2.5"),
    ],
)
def test_bad_input_is_refused_before_the_model_is_loaded(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hc.swap_test(None, TEXTS, **options)


@pytest.mark.parametrize("scale", [0.001, 1000])
def test_what_is_flagged_does_not_depend_on_a_scores_scale(classifier, scale):
    network, texts = tiny.model(num_labels=1, problem_type="regression"), tiny.reviews(60)[0]
    network.bert.load_state_dict(classifier.model.bert.state_dict())
    network.classifier.weight.data = scale * classifier.model.classifier.weight.data.diff(dim=0)
    scorer = hc.Classifier(network, tiny.tokenizer())
    found = hc.swap_test(scorer, texts, ["awful rude awful rude", "very"])
    assert set(found["term"][found["flagged"]]) == {"awful rude awful rude"}
