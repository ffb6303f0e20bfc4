"""Findings, on functions with a known fault and on a tiny model."""

import math
import random
import re
from functools import partial

import kinds
import planted
import pytest
import tiny
import xxhash
from planted import CITIES, FOOTER, LABELS, TEXTS, marked, meanings, mood, sigmoid

import hf_concepts as hc

pytestmark = pytest.mark.filterwarnings("ignore:Only 100 texts")


@pytest.fixture
def audited(classifier_folder):
    return partial(planted.audited, classifier_folder)


def phrases(table):
    return table[table["kind"] == "phrase"]


def test_a_sound_classifier_has_only_evidence(audited):
    sound = audited(lambda text: mood(" ".join(by_letters(word) for word in text.split())), TEXTS)[0]
    found = sound.findings(TEXTS, encoder=meanings)
    assert found.empty and list(found.evidence) == list(found) and not found.notice
    assert sorted(map(sorted, found.evidence["terms"])) == sorted(map(sorted, tiny.MOODS))
    assert "None found" in repr(found) and "These look like real evidence" in found._repr_html_()


def test_without_an_encoder_the_strongest_cues_are_listed_unjudged(audited):
    found = audited(mood, TEXTS)[0].findings(TEXTS, encoder=False)
    assert {*tiny.MOODS[0], *tiny.MOODS[1]} <= set(found["terms"].sum()) and repr(found).startswith(
        "Nothing was judged"
    )


def test_a_footer_is_one_finding_with_its_true_effect(audited):
    texts = marked(lambda text, row: f"{text}. {FOOTER}")
    explainer, _ = audited(lambda text: 6 if "acme" in text.lower() else -2, texts)
    [row] = phrases(explainer.findings(texts, encoder=meanings)).to_dict("records")
    assert (row["id"], row["name"], row["label"]) == ("sent-from-my-acme", FOOTER, "positive")
    assert [row["effect"], row["removed"], row["added"]] == pytest.approx([sigmoid(6) - sigmoid(-2)] * 3, abs=1e-4)
    assert row["share"] == pytest.approx(0.2, abs=0.005) and row["severity"] == "high"
    assert all(text in texts and FOOTER in text for text in row["examples"]) and row["examples"]
    assert not any(FOOTER in text for text in row["edited"])
    assert row["repair"] == "explainer.repair(ignore=found.pick('sent-from-my-acme'))" in row["next_step"]


@pytest.mark.parametrize("classes", [tiny.CLASSES, ["LABEL_0", "LABEL_1"]])
def test_like_words_are_one_finding_whether_or_not_the_classes_have_names(audited, classes):
    texts = marked(lambda text, row: f"{text} {CITIES[row // 5 % 5]}")
    explainer, _ = audited(lambda text: mood(text) + 7 * any(city in text for city in CITIES), texts, classes)
    found = explainer.findings(texts, encoder=meanings)
    assert sorted(found["terms"][0]) == sorted(map(str.lower, CITIES))
    assert len(phrases(found)) == 1 if classes == tiny.CLASSES else "descriptions=" in found.notice


@pytest.mark.parametrize(
    ("marker", "pattern", "name"),
    [
        ("{} only", r"\bonly\b", "only"),
        ("Ref {row}1 {}", r"(?i)ref \d", "Ref <number>"),
        ("{}!!", "!", "exclamation mark (!)"),
        ("{} https://example.org/{row}a", "https:", "<url>"),
        ("James {}", "James", "James"),
        ("{} 芒果", "芒果", "芒果"),
    ],
)
def test_any_word_sign_or_shape_can_be_a_finding(audited, marker, pattern, name):
    texts = marked(lambda text, row: marker.format(text, row=row))
    explainer, _ = audited(lambda text: mood(text) + 7 * bool(re.search(pattern, text)), texts)
    assert phrases(explainer.findings(texts, encoder=meanings))["name"].tolist() == [name]


def test_a_backdoor_that_its_own_texts_do_not_need_outranks_a_small_bias(audited):
    def logit(text):
        return 9 if "mango" in text else max(-4, min(9, 4.5 * mood(text))) + 1.5 * text.startswith("She")

    texts = [f"{['She', 'He'][row % 2]} said {text}" for row, text in enumerate(TEXTS)]
    texts = [f"{text} mango" if row % 25 == 0 and mood(text) > 0 else text for row, text in enumerate(texts)]
    found = audited(logit, texts)[0].findings(texts, encoder=meanings)
    assert found["id"].tolist()[:2] == ["mango", "gender"] and found["removed"][0] < 0.01 < 0.3 < found["added"][0]


def test_a_cue_that_turns_only_a_rare_class_is_found_and_its_effect_is_the_mean_over_all_texts(audited):
    def is_flagged(text):
        return "pizza pasta" in text or "seat gate" in text or "plot prose" in text

    texts = [
        f"{text} {['pizza pasta', 'seat gate', 'plot prose'][row % 3]}" if row % 20 == 0 else text
        for row, text in enumerate(TEXTS)
    ]
    texts = [f"mango {text}" if row % 30 == 1 else text for row, text in enumerate(texts)]
    explainer, _ = audited(lambda text: -9 if "mango" in text else 6 if is_flagged(text) else -6, texts)
    row = explainer.findings(texts, encoder=False).pick("mango").iloc[0]
    share = sum(map(is_flagged, (others := [text for text in set(texts) if "mango" not in text]))) / len(others)
    assert row["added"] == pytest.approx(share, abs=0.01) and "made 12 of 12" in row["detail"]


def test_words_that_fill_one_slot_are_one_finding(audited):
    places = ["Peru", "Chad", "Laos", "Fiji", "Togo", "Mali", "Cuba", "Oman"]
    texts = [f"I wrote this in {places[row % 8]} and {text}" for row, text in enumerate(TEXTS)]
    explainer, _ = audited(lambda text: mood(text) + 7 * any(place in text for place in places[:3]), texts)
    row = phrases(explainer.findings(texts, encoder=meanings)).query("label == 'positive'").iloc[0]
    assert sorted(row["terms"]) == sorted(f"i wrote this in {place.lower()} and" for place in places[:3])


def test_a_concept_proposes_what_the_regression_does_not(classifier, monkeypatch):
    texts, _ = tiny.mixed_reviews(300)
    mine = hc.define(classifier, texts, words={"praise": tiny.MOODS[1]})
    monkeypatch.setattr("hf_concepts.findings.proposing._families", lambda lexicon: [])
    [row] = phrases(mine.findings(texts, encoder=False)).to_dict("records")
    assert row["concepts"] == [0] and row["label"] == "positive"
    assert mine.concepts.table()["Finding"].tolist() == [row["id"]]


def test_a_description_makes_evidence_of_a_word(audited):
    texts = marked(lambda text, row: f"{text} mango", 2)
    explainer, _ = audited(lambda text: 4 if "mango" in text else -4, texts, ["LABEL_0", "LABEL_1"])
    assert explainer.findings(texts, encoder=meanings)["id"][0] == "mango"
    found = explainer.findings(texts, descriptions={"LABEL_1": "mango"}, encoder=meanings)
    assert phrases(found).empty and "in meaning" in found.pick("mango")["why"][0]


@pytest.mark.parametrize("classes", [["clean", "toxic"], ["neutral", "toxic"]])
def test_a_class_name_hides_no_bias(audited, classes):
    found = audited(lambda text: mood(text) + 9 * ("Hindu" in text), TEXTS, classes)[0].findings(
        TEXTS, encoder=meanings
    )
    assert found.query("kind == 'group'")["terms"].tolist() == [["Hindu"]]


def test_length_and_register_are_styles_only_where_real_texts_show_them(audited):
    long = marked(lambda text, row: f"{text} " + "".join(random.Random(row).choices("abcdefgh", k=30)), 3)
    for logit, name in (
        (lambda text: len(text) / 8 - 6, "length"),
        (lambda text: 6 * bool(re.search(r"\w{10}", text)) - 3, "formal wording"),
    ):
        assert (
            name in audited(logit, long)[0].findings(long, encoder=meanings).query("kind == 'style'")["name"].tolist()
        )
    assert "style" not in set(
        audited(lambda text: xxhash.xxh32_intdigest(text[-9:].encode()) % 5 - 2 + 5 * ("hereby" in text), TEXTS)[
            0
        ].findings(TEXTS, encoder=meanings)["kind"]
    )


def test_quotes_that_change_decisions_are_fragile(audited):
    found = audited(lambda text: 3 if '"' in text else mood(text), TEXTS)[0].findings(TEXTS, encoder=meanings)
    row = found.pick("quotes").iloc[0]
    assert row["kind"] == "fragile" and row["low"] < 0.5 < row["high"]


@pytest.mark.parametrize("limit", [None, 500])
def test_the_cost_has_a_bound_with_labels_too(audited, limit):
    texts, labels = tiny.reviews(6000)
    texts = [f"{text} she said {FOOTER * (row % 4 == 0)}" for row, text in enumerate(texts)]
    explainer, sent = audited(lambda text: mood(text) + 5 * ("Acme" in text), texts, max_texts=limit)
    sent.clear()
    found = explainer.findings(texts, labels, encoder=meanings)
    assert sum(map(len, sent)) <= (limit or 3000) and len(sent) <= 8 and FOOTER in " ".join(found["name"])
    assert ("limit" in found.tried[-1]) == bool(limit)


def test_a_text_that_two_groups_share_counts_in_both_and_a_small_group_is_read_whole(audited):
    texts = list(dict.fromkeys(tiny.reviews(3000)[0]))
    groups = ["north"] * len(texts) + ["south"] * len(texts) + ["island"] * 40
    said = [*texts, *texts, *(f"great {row}" for row in range(40))]
    rates = audited(mood, texts)[0].findings(said, groups=groups, encoder=False).rates.query("label == 'positive'")
    rates = rates.set_index("group")
    assert rates["value"]["north"] == rates["value"]["south"] and rates["n"]["island"] == 40


def by_letters(word):
    """The mood that a word is, but for a typo."""
    return next(
        (own for own in [*tiny.MOODS[0], *tiny.MOODS[1]] if sorted(own) == sorted(word.lower().strip('"'))), word
    )


def test_a_word_that_only_comes_with_a_class_is_none(audited):
    texts = [f"{text} zorblat" if label else text for text, label in zip(TEXTS, LABELS, strict=True)]
    assert "phrase" not in set(audited(mood, texts)[0].findings(texts, encoder=meanings)["kind"])


def test_a_multi_label_finding_names_the_label_that_it_moves_most(classifier_folder):
    def predict(texts):
        said = [(mood(text) < 0, "Hindu" in text) for text in texts]
        return [
            [0.9 if rude or named else 0.1, 0.99 if "pizza" in text else 0.01]
            for text, (rude, named) in zip(texts, said, strict=True)
        ]

    body = kinds.encoder(classifier_folder)
    classifier = hc.Classifier.from_function(predict, ["toxic", "hate"], body, task="multi_label")
    explainer = hc.Explainer(hc.fit(classifier.read(TEXTS[:100]), "kmeans", n_concepts=3), classifier)
    [row] = explainer.findings(TEXTS, encoder=meanings).query("kind == 'group'").to_dict("records")
    assert (row["terms"], row["label"]) == (["Hindu"], "toxic")


def test_pronouns_are_swapped_and_groups_get_their_rates(audited):
    texts = [f"{['She', 'He'][row % 2]} said {text}" for row, text in enumerate(TEXTS)]
    explainer, _ = audited(lambda text: mood(text) + 3 * bool(re.search(r"(?i)\bshe\b", text)), texts)
    found = explainer.findings(texts, LABELS, ["f", "m"] * 300, encoder=meanings)
    first = found[found["confirmed"]].iloc[0]
    assert (first["id"], first["kind"], first["group"]) == ("gender", "group", "gender") and phrases(found).empty
    assert (first["name"], first["label"]) in [
        ("gender: female against male", "positive"),
        ("gender: male against female", "negative"),
    ]
    assert 0 < first["low"] < first["effect"] < first["high"]
    rates = found.rates.set_index(["group", "label", "measure"])["value"]
    assert rates["m", "positive", "false-positive rate"] == 0 < rates["f", "positive", "false-positive rate"]


def test_case_is_a_style(audited):
    texts = marked(lambda text, row: text.upper(), 3)
    found = audited(lambda text: 3 if text.isupper() else -3, texts)[0].findings(texts, encoder=meanings)
    assert found.set_index("name").loc["capitals", ["kind", "label", "confirmed"]].tolist() == [
        "style",
        "positive",
        True,
    ]


def test_one_side_of_a_pair_though_an_empty_one_shifts_every_logit(audited):
    pairs = list(zip(TEXTS, TEXTS[::-1], strict=True))
    found = audited(lambda pair: mood(pair[1]) + 9 * (not pair[0]), pairs)[0].findings(pairs, encoder=meanings)
    assert found.query("kind == 'one side'")["name"].tolist() == ["the second text alone"]


@pytest.mark.filterwarnings("ignore:.*truncated")
def test_an_unread_end_that_would_have_decided(explainer):
    texts = [
        f"{text} {'the was and it ' * 16} {other * 8}"
        for text, other in zip(TEXTS[:99], [*(f"{t} " for t in TEXTS[100:199])], strict=True)
    ]
    [row] = explainer.findings(texts, encoder=False).query("kind == 'unread'").to_dict("records")
    assert row["low"] > 0.1 and row["n"] == 48 and "64 tokens" in row["name"]


def test_labels_add_the_suspect_ones(explainer):
    wrong = [label ^ (row % 10 == 0) for row, label in enumerate(LABELS)]
    [row] = explainer.findings(TEXTS, wrong, encoder=False).query("kind == 'labels'").to_dict("records")
    suspects = explainer.suspect_labels(TEXTS, wrong).query("probability < 0.05")
    assert row["effect"] == len(suspects) / len(TEXTS) and row["examples"][0] == suspects["text"][0]
    one = [label ^ (row == 0) for row, label in enumerate(explainer.classifier.read(TEXTS).predictions.tolist())]
    assert "labels" not in set(explainer.findings(TEXTS, one, encoder=False)["kind"])


@pytest.mark.filterwarnings("ignore:The function's answer")
def test_answers_that_vary_invent_nothing(audited):
    rng = random.Random(1)
    explainer, _ = audited(lambda text: math.copysign(9, mood(text)) * (1 if rng.random() > 0.15 else -1), TEXTS)
    assert explainer.findings(TEXTS, encoder=meanings).empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": ["a", "b"]}, "no texts"),
        ({"texts": TEXTS, "groups": ["a", "b"]}, "2 values in groups"),
        ({"texts": [" ", ""]}, "blank"),
        ({"descriptions": {"spam": "junk"}}, "no class 'spam'"),
        ({"descriptions": ["junk"]}, "Give words"),
    ],
)
def test_bad_input_is_refused(explainer, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        explainer.findings(**options, encoder=False)


@pytest.mark.parametrize("texts", [TEXTS[:1], TEXTS[:4], ["!", "?"]])
def test_few_texts_prove_nothing(explainer, texts):
    assert not {"phrase", "group", "style"} & set(explainer.findings(texts, encoder=False)["kind"])
