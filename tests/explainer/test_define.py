import json
import warnings

import numpy as np
import pandas as pd
import pytest
import tiny

import hf_concepts as hc
from hf_concepts.text.clauses import clauses
from hf_concepts.text.edits import spliced

TEXTS, TABLE = tiny.mixed_reviews()
NEW, NEW_TABLE = tiny.mixed_reviews(100, seed=1)
MIXED = "pizza soup pasta was great, gate seat pilot was rude."


@pytest.fixture(scope="module")
def mine(classifier_folder):
    table = TABLE[["pizza"]].assign(books=TABLE["novel"] != "unsaid").astype(object)
    table.iloc[::7] = None
    examples = {"phones": ["phone screen signal was slow", "battery camera phone was great", "charger screen was rude"]}
    with warnings.catch_warnings(action="ignore"):
        return hc.define(classifier_folder, TEXTS, words={"travel": tiny.TOPICS[2]}, examples=examples, columns=table)


def test_each_way_of_defining_finds_its_texts(mine):
    codes = mine.transform(NEW)
    truth = {f"pizza={value}": NEW_TABLE["pizza"] == value for value in ("negative", "positive", "unsaid")}
    truth |= {
        name: NEW_TABLE[c] != "unsaid" for name, c in (("travel", "flight"), ("phones", "battery"), ("books", "novel"))
    }
    assert sorted(codes.columns) == sorted(truth)
    for name, has in truth.items():
        assert codes[name][has].mean() > codes[name][~has].mean() + (0.1 if name == "phones" else 0.4), name
    assert mine.concepts["travel"].detection > 0.9 and mine.model.absent == [mine.concepts["pizza=unsaid"].index]


def test_what_cannot_be_detected_warns(classifier):
    coin = np.random.default_rng(0).random(len(TEXTS)) < 0.5
    with pytest.warns(UserWarning) as caught:
        found = hc.define(classifier, TEXTS, words={"zebra": "zebra", "soup": "soup"}, columns={"coin": coin})
    assert [str(w.message).split(":")[0] for w in caught] == ["'zebra'", "'coin'"]
    assert found.concepts["coin"].flags == ["hard to detect"]
    assert found.transform(["a zebra was great"])["zebra"][0] == 1
    with pytest.raises(ValueError, match="donors"):
        found.what_if(NEW, add="zebra")


def test_what_if_gives_the_real_probabilities_of_the_texts_it_shows(mine):
    texts = [MIXED, "plot prose novel was slow."]
    result = mine.what_if(texts, remove=["travel"])
    assert result.texts == ["pizza soup pasta was great.", texts[1]]
    assert (result.after[1] == result.before[1]).all() and "1 of 2" in repr(result)
    result = mine.what_if(texts, remove="pizza", add="pizza=negative")
    np.testing.assert_allclose(result.after, mine.classifier.read(result.texts).logits.softmax(1), atol=1e-5)
    assert "great" not in result.texts[0] and result.texts[0].endswith(", gate seat pilot was rude.")
    assert result.texts[1].startswith(texts[1] + " ") and len(result.texts[1]) > len(texts[1]) + 10
    one = mine.what_if(texts, remove="pizza", add="pizza=negative", n_wordings=1)
    assert (one.low == one.high).all() and (one.mean == one.after).all()
    assert (result.low < result.mean).all() and (result.mean < result.high).all()
    with pytest.raises(ValueError, match="n_wordings is 0"):
        mine.what_if(texts, add="travel", n_wordings=0)
    assert (result.low <= result.after).all() and (result.after <= result.high).all()
    assert mine.what_if([MIXED], add="pizza=unsaid").texts == ["gate seat pilot was rude."]


@pytest.mark.parametrize(
    ("text", "gone", "new", "edited"),
    [
        ("Nice room, slow staff. We left.", [1], [], "Nice room. We left."),
        ("Nice room, slow staff. We left.", [0, 1], ["good food"], "Good food. We left."),
        ("It was hot and the staff were slow.", [1], ["Good food"], "It was hot and good food."),
        ("Nice room, but slow staff.", [0], [], "slow staff."),
        ("We ate. Nice room. However, the staff were slow.", [1], [], "We ate. the staff were slow."),
        ("We ate, nice room, but slow staff.", [1], [], "We ate, but slow staff."),
        ("Nice room but slow staff.", [1], ["Quick staff"], "Nice room and quick staff."),
        ("Nice room but slow staff.", [0], ["An ugly room"], "An ugly room and slow staff."),
        ("Nice room. But slow staff.", [0], ["An ugly room"], "An ugly room. slow staff."),
        ("Nice room. Butter was served.", [0], [], "Butter was served."),
        (("Any good?", "But slow staff."), [0], [], ("", "But slow staff.")),
        ("Nice room", [], ["I ate well", "The wine was good"], "Nice room. I ate well, the wine was good."),
        ("菜很好吃。", [], ["服务太慢了"], "菜很好吃。服务太慢了。"),
        (("Any good?", "Nice room, slow staff."), [0, 1], [], ("", "slow staff.")),
    ],
)
def test_an_edit_is_punctuated(text, gone, new, edited):
    spans = clauses(text)
    assert spliced(text, [spans[index] for index in gone], new, spans[-1][1]) == edited


def test_an_addition_goes_where_the_classifier_reads_it(mine):
    text = "plot prose novel was slow. " * 30
    with pytest.warns(UserWarning, match="truncated"):
        assert mine.what_if([text], add="travel").texts[0].endswith(text)


@pytest.mark.filterwarnings("ignore")
def test_it_is_an_ordinary_explainer(mine, tmp_path):
    labels = ["positive" if "great" in text else "negative" for text in NEW]
    assert [reason.name for reason in mine.explain(MIXED).reasons] == ["pizza=positive", "travel"]
    effects = mine.effects().set_index(["name", "label"])["effect"]
    assert effects["pizza=positive", "positive"] < 0 < effects["pizza=negative", "positive"]
    assert len(mine.errors(NEW, labels)) == 6
    drift = mine.drift(NEW, [text for text in TEXTS if "gate" in text]).set_index("name")
    assert drift["significant"]["travel"]
    assert "pizza=positive" in mine.report(tmp_path / "report.html").read_text()
    mine.save_pretrained(tmp_path / "saved")
    assert "charger screen was rude" not in (tmp_path / "saved" / "config.json").read_text()
    again = hc.Explainer.from_pretrained(tmp_path / "saved")
    pd.testing.assert_frame_equal(again.transform(NEW), mine.transform(NEW))
    assert all(again.what_if(NEW, add="travel").changed)
    merged = mine.merge(["travel", "books"], "away")
    assert merged.what_if([MIXED], remove="away").texts == ["pizza soup pasta was great."]
    np.testing.assert_allclose(merged.transform(NEW)["pizza=unsaid"], mine.transform(NEW)["pizza=unsaid"])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "0 concepts"),
        ({"words": ["cheap"]}, "by the concept's name"),
        ({"words": {"price": []}}, "0 words"),
        ({"words": {"books": "plot"}, "columns": {"books": [True, False] * 200}}, "name of its own"),
        ({"columns": TABLE[:10]}, "10 rows"),
    ],
)
def test_a_bad_definition_is_refused_before_any_model_is_loaded(given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hc.define("no/model", TEXTS, **given)


def test_the_commands(run, classifier_folder, tmp_path):
    data, out = tmp_path / "reviews.csv", tmp_path / "out"
    TABLE.assign(text=TEXTS).mask(TABLE.reindex(columns=[*TABLE, "text"]) == "unsaid").to_csv(data, index=False)
    given = ["--words", "travel=gate, seat,pilot", "--column", "pizza", "--example", "phones=phone screen was slow"]
    status, output, _ = run("define", classifier_folder, data, "--out", out, *given, "--json")
    assert status == 0
    assert [c["name"] for c in json.loads(output)["concepts"]] == [
        "travel",
        "phones",
        "pizza=negative",
        "pizza=positive",
    ]
    result = json.loads(run("what-if", out, data, "--remove", 0, "--json", "--out", tmp_path / "edits.csv")[1])
    assert not any("gate" in text for text in result["texts"]) and len(result["after"]) == len(TEXTS)
    assert list(pd.read_csv(tmp_path / "edits.csv")["text"]) == TEXTS


@pytest.mark.filterwarnings("ignore")
def test_one_example_finds_some_spans(classifier):
    found = hc.define(classifier, TEXTS, examples={"meals": "pizza soup pasta was great"})
    assert 0 < found.concepts["meals"].activation_rate < 0.1
    assert all(found.what_if(NEW[:3], add=np.int64(0)).changed)
    assert found.what_if(NEW[:3], remove=[]).texts == NEW[:3]
    assert len(found.examples(found.concepts["meals"], n=2)) == 2


def test_confusions_show_the_spans_of_each_concept_that_shares_a_clause(classifier):
    with warnings.catch_warnings(action="ignore"):
        twice = hc.define(classifier, TEXTS, words={"one": tiny.TOPICS[2], "same": tiny.TOPICS[2]})
    given = classifier.read(NEW).predictions.numpy()
    found = twice.confusions(NEW, np.where(NEW_TABLE["flight"] != "unsaid", 1 - given, given))
    spans = found.groupby("name")["spans"].sum()
    assert spans["one"] and spans["one"] == spans["same"]
