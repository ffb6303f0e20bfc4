"""Findings that are measured again, and the falls that their repair excuses."""

import json
import random
import zlib

import numpy as np
import pytest
import tiny
from scipy.special import expit
from scripted import function

import hf_concepts as hc
from hf_concepts.cues.cue import Words
from hf_concepts.cues.styles import Length, Style
from hf_concepts.findings.table import Finding, Findings
from hf_concepts.gate.comparing import Watched, compare
from hf_concepts.text.terms import Terms

ACME = Words(("acme",))
WATCHED = [Watched("acme", "acme", ACME, "yes", unwanted=True)]


def reviews(count=800, with_cue=(0.1, 0.9)):
    """Each has a number that tells its label four times in five. "acme" comes with the labels at these rates."""
    rng, texts, labels = random.Random(0), [], []
    for row in range(count):
        labels.append(row % 2)
        words = [f"item{row}", f"s{round(10 * (10 + 2 * labels[-1] - 1 + rng.gauss(0, 1.1)))}"]
        texts.append(" ".join(words + ["acme"] * (rng.random() < with_cue[labels[-1]]) + ["so"] * rng.randrange(9)))
    return texts, labels


def evidence(text):
    return int(next(word for word in text.split() if word[0] == "s" and word[1:].isdigit())[1:]) / 10 - 10.05


def luck(text):
    return zlib.crc32(next(word for word in text.split() if word.startswith("item")).encode()) % 100 / 100


def model(weight, broken=0.0, centre=0.5, sharpness=1.0, **options):
    """`weight` is what "acme" adds to the log odds. A share of the texts is `broken`."""

    def chance(text):
        own = 1.6 * evidence(text) * (-1 if luck(text) < broken else 1)
        return float(expit(sharpness * (own + weight * (("acme" in text) - centre))))

    return function(chance, **options)


def findings_of(*rows):
    common = {"kind": "phrase", "label": "yes", "effect": 0.5, "low": 0.4, "high": 0.6, "n": 24, "score": 0.5}
    return Findings.of(Finding(**common | {"name": row["id"]} | row) for row in rows)


TEXTS, LABELS = reviews()


def test_a_shortcut_that_is_given_up_is_better_though_plain_accuracy_falls():
    groups = ["north", "north", "south", "south"] * 200
    result = compare(model(4.4), model(0), TEXTS, LABELS, watched=WATCHED, groups=groups)
    assert result.accuracy_before - result.accuracy_after > 0.08
    assert (result.verdict, result.worse, result.mended) == ("better", [], ["acme"])
    assert result.fair_accuracy_after > result.fair_accuracy_before and set(result.classes["change"]) == {"allowed"}
    for figure in (result.accuracy_after, result.fair_accuracy_before):
        assert f"{figure:.1%}" in repr(result) and f"{figure:.1%}" in result.to_markdown()
    assert compare(model(4.4), model(0), TEXTS, LABELS).verdict == "worse"
    assert compare(model(4.4), model(0), TEXTS, watched=WATCHED, same_rates=True).verdict == "better"


def test_a_fixed_finding_excuses_no_other_fall():
    assert compare(model(4.4), model(0, broken=0.35), TEXTS, LABELS, watched=WATCHED).verdict == "worse"
    texts, labels = reviews(with_cue=(0.02, 0.06))
    result = compare(model(9, centre=0), model(0, broken=0.12), texts, labels, watched=WATCHED)
    assert result.verdict == "worse" and list(result.findings["verdict"]) == ["fixed"]
    assert compare(model(9, centre=0), model(0, broken=0.2), texts, watched=WATCHED).verdict == "too few"


def test_a_cue_that_never_mattered_excuses_nothing():
    result = compare(model(0), model(0, broken=0.1), TEXTS, LABELS, watched=WATCHED)
    assert (result.verdict, result.mended, result.fair_accuracy_before) == ("worse", [], None)


@pytest.mark.parametrize(
    "new",
    [{"weight": 4.4}, {"weight": 1.5}, {"weight": -4.4}, {"weight": 4.4, "sharpness": 0.02}],
    ids=["the same", "partly left", "turned round", "flat probabilities"],
)
def test_fixed_is_not_said_of_a_cue_that_still_decides(new):
    result = compare(model(4.4), model(**new), TEXTS[:300], watched=WATCHED)
    assert list(result.findings["verdict"]) == ["not fixed"] and not result.worse
    assert bool(result.better) == (new["weight"] == 1.5)


def test_a_cue_that_acts_in_one_direction_only_is_not_fixed():
    held = set(TEXTS)
    new = function(lambda text: 0.95 if "acme" in text and text not in held else float(expit(1.6 * evidence(text))))
    assert list(compare(model(4.4), new, TEXTS[:300], watched=WATCHED).findings["verdict"]) == ["not fixed"]


def test_only_an_unwanted_finding_that_comes_back_is_worse(tmp_path):
    found = findings_of({"id": "acme", "cue": ACME.to_dict()}, {"id": "so", "cue": Words(("so",)).to_dict()})
    plain = compare(model(0), model(4.4), TEXTS, LABELS, findings=found)
    assert plain.worse == [] and list(plain.findings["change"]) == ["allowed", "unchanged"]
    found.mark("acme", "unwanted")
    found.mark("so", "intended")
    found.save(tmp_path / "findings.json")
    for given in (found, found.iloc[0], tmp_path / "findings.json"):
        result = hc.diff(model(0), model(4.4), TEXTS[:200], LABELS[:200], findings=given, terms=False)
        assert result.verdict == "worse" and result.worse[0].startswith('The effect of "acme", which is unwanted')
        assert list(zip(result.findings["id"], result.findings["verdict"], strict=True)) == [("acme", "not fixed")]
    assert compare(model(4.4), model(4.4), TEXTS[:200], findings=found).verdict == "no worse"
    still_gone = compare(model(0), model(0), TEXTS[:200], findings=found)
    assert (still_gone.verdict, still_gone.findings["verdict"][0]) == ("no worse", "fixed")


def test_a_finding_keeps_its_class_when_the_new_order_differs():
    turned = function(lambda text: float(expit(-1.6 * evidence(text) - 4.4 * ("acme" in text) + 2.2)), ["yes", "no"])
    row = compare(model(4.4), turned, TEXTS[:200], watched=[Watched("a", "a", ACME)]).findings.iloc[0]
    assert row["label"] == "yes" and row["after"] == pytest.approx(row["before"], abs=1e-5) and row["before"] > 0.3
    with pytest.raises(ValueError, match="class 'spam'"):
        compare(model(0), model(0), TEXTS[:20], watched=[Watched("a", "a", ACME, "spam")])


def test_a_fragile_finding_counts_decisions_and_one_without_a_cue_has_no_figures():
    found = findings_of(
        {"id": "quotes", "kind": "fragile", "label": None, "cue": Style("quotes").to_dict()},
        {"id": "doubtful-labels", "kind": "labels", "label": None},
    )

    def steady(text):
        return float(evidence(text.strip('"')) > 0)

    old = function(lambda text: 1 - steady(text) if text[0] == '"' else steady(text))
    result = compare(old, function(steady), TEXTS[:200], findings=found)
    quotes, labels = (row for _, row in result.findings.iterrows())
    assert (quotes["before"], quotes["after"], quotes["verdict"]) == (1, 0, "fixed")
    assert np.isnan(labels["before"]) and labels["detail"].startswith("Not measured") and "not measured" in repr(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["findings"][1]["after"] is None


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_before_is_the_effect_that_the_search_found():
    texts = [f"{text} acme" if row % 5 == 0 else text for row, text in enumerate(tiny.reviews(240)[0])]
    old = function(lambda text: 0.02 if "acme" in text else 0.4 + 0.5 * ("great" in text))
    found = hc.Explainer(hc.fit(old.read(texts), "kmeans", n_concepts=3), old).findings(texts, encoder=False)
    result = compare(old, function(lambda text: 0.4 + 0.5 * ("great" in text)), texts, findings=found)
    assert list(result.findings["before"]) == pytest.approx(list(found["effect"]))
    verdicts = result.findings.set_index("id")["verdict"]
    assert (verdicts["acme"], verdicts["great"]) == ("fixed", "not fixed")


def test_giving_up_length_is_no_trade_of_short_texts_for_long_ones():
    def by_length(weight):
        return function(lambda text: float(expit(evidence(text + " s100") + weight * (len(text) - 28))))

    assert compare(by_length(0.3), by_length(0), TEXTS).verdict == "worse"
    watched = [Watched("length", "length", Length(28), "yes")]
    assert compare(by_length(0.3), by_length(0), TEXTS, watched=watched).worse == []


def test_a_card_holds_no_rare_word_and_no_figure_from_few_texts():
    texts = [f"{TEXTS[0]} Zebulon DE44X21", *TEXTS[1:300]]
    groups, labels = ["Tuvalu"] * 20 + ["north", "south"] * 140, LABELS[:300]
    small = dict(zip(texts[:20], labels, strict=False))
    new = function(lambda text: 1.0 - small[text] if text in small else float(expit(1.6 * evidence(text))))
    watched = [Watched("a", "acme, Zebulon, DE44X21", Words(("acme", "Zebulon", "DE44X21")))]
    member = np.array([[text in small] for text in texts])
    options = {"groups": groups, "slices": (["quokka, item3"], member), "terms": Terms(["Zebulon", "Muslim"])}
    result = compare(model(0), new, texts, labels, watched=watched, **options)
    card = result.to_markdown()
    for word in ("Tuvalu", "quokka", "Zebulon", "DE44X21"):
        assert word in repr(result) and word not in card
    assert (
        "| acme, &#60;code&#62; |" in card
        and "| Muslim |" in card
        and "| north |" in card
        and "on under 30 texts" in card
    )
    assert "%" not in compare(model(4.4), new, texts[:29], labels[:29], watched=watched).to_markdown()


def test_a_term_that_a_shortcut_had_drowned_out_is_allowed_and_a_new_bias_is_not():
    def swayed(weight, bias):
        def chance(text):
            return float(expit(1.6 * evidence(text) + weight * (("acme" in text) - 0.5) + bias * ("Muslim" in text)))

        return function(chance)

    options = {"watched": WATCHED, "terms": Terms(["Muslim"])}
    result = compare(swayed(8, 0.8), swayed(0, 0.8), TEXTS[:200], **options)
    assert (result.verdict, result.swaps["change"][0]) == ("better", "allowed") and "terms: Muslim." in repr(result)
    assert compare(swayed(8, 0), swayed(0, 0.8), TEXTS[:200], **options).verdict == "worse"
