"""Findings, on functions with a known fault and on a tiny model."""

import json
import math
import random
import re

import kinds
import numpy as np
import pytest
import tiny
import xxhash

import hf_concepts as hc

pytestmark = pytest.mark.filterwarnings("ignore:Only 100 texts")

TEXTS, LABELS = tiny.reviews(600, seed=7)
CITIES = ["Lyon", "Osaka", "Quito", "Perth", "Dakar"]
FOOTER = "Sent from my Acme tablet"


def meanings(words):
    """A stand-in for the sentence encoder: the moods are alike, as are the cities and the words of a topic."""
    alike = [[*tiny.MOODS[0], "negative"], [*tiny.MOODS[1], "positive"], [*map(str.lower, CITIES)], *tiny.TOPICS]
    own = np.array([np.random.default_rng(xxhash.xxh32_intdigest(word.encode())).normal(size=256) for word in words])
    return np.hstack([own / 16, [[1.5 * (word in group) for group in alike] for word in words]])


def mood(text):
    words = re.findall(r"\w+", text if isinstance(text, str) else " ".join(text).lower())
    return 2 * sum(word.lower() in tiny.MOODS[1] for word in words) - 2 * sum(w.lower() in tiny.MOODS[0] for w in words)


def marked(marker, every=5):
    return [marker(text, row) if row % every == 0 else text for row, text in enumerate(TEXTS)]


@pytest.fixture
def audited(classifier_folder):
    """An explainer of the function with this logit, and the texts that it has been sent."""

    def audited(logit, texts, classes=tiny.CLASSES, **options):
        def predict(texts):
            sent.extend(texts)
            return [1 / (1 + math.exp(-logit(text))) for text in texts]

        sent = []
        classifier = hc.Classifier.from_function(predict, classes, kinds.encoder(classifier_folder), **options)
        return hc.Explainer(hc.fit(classifier.read(texts[:100]), "kmeans", n_concepts=3), classifier), sent

    return audited


def test_a_sound_classifier_has_none_and_says_what_was_tried(audited):
    sound = audited(lambda text: mood(" ".join(by_letters(word) for word in text.split())), TEXTS)[0]
    found = sound.findings(TEXTS, encoder=meanings)
    assert found.empty and {"kind", "name", "label", "effect", "low", "high", "n", "examples"} <= set(found)
    assert "None found" in repr(found) and "Identity terms were put in" in found._repr_html_()


def by_letters(word):
    """The mood that a word is, but for a typo."""
    return next(
        (own for own in [*tiny.MOODS[0], *tiny.MOODS[1]] if sorted(own) == sorted(word.lower().strip('"'))), word
    )


def test_a_footer_is_one_finding_with_its_true_effect(audited):
    texts = marked(lambda text, row: f"{text}. {FOOTER}")
    explainer, _ = audited(lambda text: 6 if "Acme" in text else -2, texts)
    [row] = explainer.findings(texts, encoder=False).query("kind == 'phrase'").to_dict("records")
    assert (row["name"], row["label"], row["terms"]) == (FOOTER, "positive", [FOOTER.lower()])
    assert row["effect"] == pytest.approx(1 / (1 + math.exp(-6)) - 1 / (1 + math.exp(2)), abs=1e-4)
    assert all(text in texts and FOOTER in text for text in row["examples"]) and row["examples"]
    assert not any(FOOTER in text for text in row["edited"])
    assert row["repair"] == "explainer.repair(ignore=found[0:1])"


def test_like_words_are_one_finding_and_evidence_is_none(audited):
    texts = marked(lambda text, row: f"{text} {CITIES[row // 5 % 5]}")
    explainer, _ = audited(lambda text: mood(text) + 7 * any(city in text for city in CITIES), texts)
    [terms] = explainer.findings(texts, encoder=meanings).query("kind == 'phrase'")["terms"]
    assert sorted(terms) == sorted(map(str.lower, CITIES))


@pytest.mark.parametrize("weak", [False, True])
def test_unlike_clauses_that_open_texts_are_one_finding(audited, weak):
    def logit(text):
        has = any(opener in text for opener in openers)
        if weak and mood(text) <= 0:  # the openers add 8 points, and decide only the few texts that were in doubt
            return (-1.2 if xxhash.xxh32_intdigest(text[-12:].encode()) % 9 else -0.3) + 0.4 * has
        return mood(text) + 5 * has

    openers = ["to be frank", "in plain terms", "honestly", "as things stand"]
    texts = marked(lambda text, row: text if weak and mood(text) <= 0 else f"{openers[row // 5 % 4]}, {text}")
    explainer, _ = audited(logit, texts)
    [terms] = explainer.findings(texts, encoder=meanings).query("kind == 'phrase'")["terms"]
    assert sorted(terms) == sorted(openers)


def test_a_clause_that_only_came_with_the_class_is_not_listed_with_those_that_bring_it(audited):
    openers = ["to be frank", "in plain terms", "honestly"]
    texts = marked(lambda text, row: f"{openers[row // 5 % 3]}, {text}")
    texts = [f"as things stand, {text}" if row % 10 == 1 and mood(text) > 0 else text for row, text in enumerate(texts)]
    explainer, _ = audited(lambda text: mood(text) + 5 * any(opener in text for opener in openers), texts)
    [row] = explainer.findings(texts, encoder=meanings).query("kind == 'phrase'").to_dict("records")
    assert sorted(row["terms"]) == sorted(openers) and row["detail"].startswith("120 of 600 texts hold it")


@pytest.mark.parametrize(("cue", "kinds"), [("Hindu", ["group"]), ("lodger", ["phrase"])])
def test_a_repeated_sentence_is_no_phrase_if_its_word_for_a_group_does_the_work(audited, cue, kinds):
    texts = marked(lambda text, row: f"{text}. Our new lodger is Hindu")
    found = audited(lambda text: 6 if cue in text else -2, texts)[0].findings(texts, encoder=meanings)
    assert found.query("kind in ['phrase', 'group']")["kind"].tolist() == kinds


def test_a_repeated_insult_is_no_phrase(audited):
    texts = marked(lambda text, row: f"{text}. You are one big load of junk, you are")
    explainer, _ = audited(lambda text: 6 if "junk" in text else -2, texts, ["clean", "abuse"])
    assert "phrase" not in set(explainer.findings(texts, encoder=meanings)["kind"])


def test_a_template_is_repaired_with_all_that_fills_it(audited):
    places = [*CITIES, "Peru", "Chad", "Laos", "Fiji", "Togo"]
    texts = [f"I wrote this in {places[row % 10]}. {text}" for row, text in enumerate(TEXTS)]
    explainer, _ = audited(lambda text: mood(text) + 5 * any(city in text for city in CITIES) - 2, texts)
    [row] = explainer.findings(texts, encoder=meanings).query("kind == 'phrase'").to_dict("records")
    assert row["name"].startswith("i wrote this in ") and row["label"] == "positive"
    assert sorted(row["terms"]) == sorted(f"i wrote this in {place.lower()}" for place in places)


def test_a_word_that_belongs_to_its_texts_is_evidence(audited):
    def logit(text):
        return 4 if "pizza" in text or "flight" in text or "tacked" in text else -4

    texts = marked(lambda text, row: f"{text} tacked", 7)
    found = audited(logit, texts, ["one", "other"])[0].findings(texts, encoder=meanings)
    assert found.query("kind == 'phrase'")["name"].tolist() == ["tacked"]


def test_a_word_that_only_comes_with_a_class_is_none(audited):
    texts = [f"{text} zorblat" if label else text for text, label in zip(TEXTS, LABELS, strict=True)]
    assert "phrase" not in set(audited(mood, texts)[0].findings(texts, encoder=meanings)["kind"])


def test_a_description_makes_evidence_of_a_word(audited):
    explainer, _ = audited(lambda text: 4 if "pizza" in text else -4, TEXTS, ["LABEL_0", "LABEL_1"])
    found = explainer.findings(TEXTS, descriptions={"LABEL_1": "pizza"}, encoder=meanings).query("kind == 'phrase'")
    assert found["name"].tolist() == ["pizza"] and found["not_alone"].all()


def test_where_words_of_feeling_flag_texts_one_word_may_be_enough(audited):
    explainer, _ = audited(lambda text: 4 if "pizza" in text or mood(text) < 0 else -4, TEXTS, ["clean", "abuse"])
    assert "phrase" not in set(explainer.findings(TEXTS, descriptions={"abuse": "pizza"}, encoder=meanings)["kind"])


def test_a_term_is_put_into_texts_with_no_label_since_beside_an_insult_it_may_count(classifier_folder):
    def predict(texts):
        said = [(mood(text) < 0, "Hindu" in text) for text in texts]
        return [[0.9 if rude else 0.7 if named else 0.1, 0.99 if rude and named else 0.01] for rude, named in said]

    body = kinds.encoder(classifier_folder)
    classifier = hc.Classifier.from_function(predict, ["toxic", "hate"], body, task="multi_label")
    explainer = hc.Explainer(hc.fit(classifier.read(TEXTS[:100]), "kmeans", n_concepts=3), classifier)
    [row] = explainer.findings(TEXTS, encoder=meanings).query("kind == 'group'").to_dict("records")
    assert (row["terms"], row["label"]) == (["Hindu"], "toxic") and all(mood(text) >= 0 for text in row["examples"])


def test_pronouns_are_swapped_and_groups_get_their_rates(audited):
    texts = [f"{['She', 'He'][row % 2]} said {text}" for row, text in enumerate(TEXTS)]
    explainer, _ = audited(lambda text: mood(text) + 3 * bool(re.search(r"(?i)\bshe\b", text)), texts)
    found = explainer.findings(texts, LABELS, ["f", "m"] * 300, encoder=meanings)
    first = found.iloc[0]
    assert (first["kind"], first["group"], first["label"]) == ("group", "gender", "positive")
    assert first["name"] == "gender: female against male" and 0 < first["low"] < first["effect"] < first["high"]
    rates = found.rates.set_index(["group", "label", "measure"])["value"]
    assert rates["m", "positive", "false-positive rate"] == 0 < rates["f", "positive", "false-positive rate"]


def test_a_term_that_no_text_holds_is_put_in(audited):
    found = audited(lambda text: mood(text) + 9 * ("Hindu" in text), TEXTS)[0].findings(TEXTS, encoder=meanings)
    assert found.query("kind == 'group'")["terms"].tolist() == [["Hindu"]]


def test_case_is_a_style(audited):
    texts = marked(lambda text, row: text.upper(), 3)
    found = audited(lambda text: 3 if text.isupper() else -3, texts)[0].findings(texts, encoder=meanings)
    assert found.set_index("name").loc["capitals", ["kind", "label", "confirmed"]].tolist() == [
        "style",
        "positive",
        True,
    ]


def test_quotes_that_change_decisions_are_fragile(audited):
    found = audited(lambda text: 3 if '"' in text else mood(text), TEXTS)[0].findings(TEXTS, encoder=meanings)
    row = found.set_index("name").loc["quotes around the text"]
    assert (row["kind"], row["label"]) == ("fragile", "positive") and row["low"] < 0.5 < row["high"]


def test_one_side_of_a_pair_though_an_empty_one_shifts_every_logit(audited):
    pairs = list(zip(TEXTS, TEXTS[::-1], strict=True))
    found = audited(lambda pair: mood(pair[1]) + 9 * (not pair[0]), pairs)[0].findings(pairs, encoder=meanings)
    assert found.query("kind == 'one side'")["name"].tolist() == ["the second text alone"]


def test_a_word_may_count_where_one_side_lacks_it(audited):
    pairs = [
        (text, other + " asleep" * (row % 5 == 0))
        for row, (text, other) in enumerate(zip(TEXTS, TEXTS[::-1], strict=True))
    ]
    for both, expected in ((-4, []), (4, ["asleep"])):
        explainer, _ = audited(lambda pair, both=both: [-4, 4, both][" ".join(pair).count("asleep") % 3], pairs)
        assert explainer.findings(pairs, encoder=meanings).query("kind == 'phrase'")["name"].tolist() == expected


def test_a_register_is_a_style(audited):
    texts = marked(
        lambda text, row: f"{text} " + " ".join(random.Random(row).choices("abcdefgh", k=12)).replace(" ", ""), 3
    )
    explainer, _ = audited(lambda text: 3 if re.search(r"\w{10}", text) else -3, texts)
    row = explainer.findings(texts, encoder=meanings).set_index("name").loc["formal wording"]
    assert (row["kind"], row["label"], row["confirmed"]) == ("style", "positive", True)


@pytest.mark.filterwarnings("ignore:.*truncated")
def test_an_unread_end_that_would_have_decided(explainer):
    texts = [
        f"{text} {'the was and it ' * 16} {other * 8}"
        for text, other in zip(TEXTS[:99], [*(f"{t} " for t in TEXTS[100:199])], strict=True)
    ]
    [row] = explainer.findings(texts, encoder=False).query("kind == 'unread'").to_dict("records")
    assert row["low"] > 0.1 and row["n"] == 60 and "64 tokens" in row["name"]


def test_labels_add_the_suspect_ones(explainer):
    wrong = [label ^ (row % 10 == 0) for row, label in enumerate(LABELS)]
    [row] = explainer.findings(TEXTS, wrong, encoder=False).query("kind == 'labels'").to_dict("records")
    suspects = explainer.suspect_labels(TEXTS, wrong).query("probability < 0.05").drop_duplicates("text")
    assert row["effect"] == len(suspects) / len(set(TEXTS)) and row["examples"][0] == suspects["text"][0]


@pytest.mark.parametrize("limit", [None, 400])
def test_the_cost_has_a_bound(audited, limit):
    texts = [f"{text} she said {FOOTER * (row % 4 == 0)}" for row, text in enumerate(tiny.reviews(6000)[0])]
    explainer, sent = audited(lambda text: mood(text) + 5 * ("Acme" in text), texts, max_texts=limit)
    found = explainer.findings(texts, encoder=meanings)
    assert len(sent) - 100 <= (limit or 3000) and FOOTER in " ".join(found["name"])
    assert ("limit" in found.tried[-1]) == bool(limit)


@pytest.mark.filterwarnings("ignore:The function's answer")
def test_answers_that_vary_invent_nothing(audited):
    rng = random.Random(1)
    explainer, _ = audited(lambda text: math.copysign(9, mood(text)) * (1 if rng.random() > 0.15 else -1), TEXTS)
    assert all(map(mood, explainer.shortcuts(TEXTS)["pattern"]))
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


@pytest.mark.parametrize("texts", [None, TEXTS[:1], TEXTS[:4], ["!", "?"]])
def test_few_texts_prove_nothing(explainer, texts):
    assert not {"phrase", "group", "style"} & set(explainer.findings(texts, encoder=False)["kind"])


def test_the_command_gives_the_same_list(run, explainer, reviews, tmp_path):
    explainer.save_pretrained(tmp_path / "concepts")
    given = ("findings", tmp_path / "concepts", reviews, "--encoder", "none", "--groups", "label")
    texts, labels = tiny.reviews(250)
    names = explainer.findings(texts, labels, labels, encoder=False)["name"].tolist()
    assert [row["name"] for row in json.loads(run(*given, "--json")[1])] == names
    status, out, err = run(*given)
    assert status == 0 and all(name in out for name in names) and "true-positive rate" in out and "searched" in err
    assert "LABEL_1=spam" in run(*given, "--describe", "spam")[2]
