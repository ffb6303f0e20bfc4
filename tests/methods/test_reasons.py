import random

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from sklearn.metrics import average_precision_score

import hf_concepts as hc
from hf_concepts.classifier import rewriting
from hf_concepts.classifier.passages import read_clauses
from hf_concepts.modeling.reading import Reading
from hf_concepts.text.edits import Change, rewritten

pytestmark = pytest.mark.filterwarnings("ignore")
TEXTS, TABLE = tiny.mixed_reviews()
MIXED = "pizza soup pasta was great, gate seat pilot was rude."


def discover(classifier, texts=TEXTS, **options):
    return hc.discover(classifier, texts, **{"n_concepts": 8, "encoder": False, "steps": 60} | options)


def margin(classifier, text):
    """Positive over negative, from the plain model."""
    with torch.no_grad():
        return float(classifier.model(**classifier.tokenizer(text, return_tensors="pt")).logits.diff())


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    classifier = hc.Classifier(tiny.trained_model(mixed=True), tiny.tokenizer())
    classifier.save_pretrained(tmp_path_factory.mktemp("weighing"))
    return discover(classifier)


def test_reasons_match_what_texts_say_better_than_the_probabilities_do(found):
    texts, table = tiny.mixed_reviews(200, seed=1)
    truth = pd.DataFrame({f"{name} {mood}": table[name] == mood for name in table for mood in tiny.CLASSES})
    scores, codes = found.score(texts, truth=truth, encoder=False), found.transform(texts)
    plain = np.mean([max(average_precision_score(truth[t], codes[c]) for c in codes) for t in truth])
    assert scores.summary["match"] == pytest.approx(plain)
    assert scores.summary["match"] > scores.control["match"] + 0.15


def test_transform_has_named_columns_and_rows_that_do_not_affect_each_other(found):
    codes = found.transform(pd.Series(TEXTS[:9], index=range(10, 19)))
    assert list(codes.columns) == [concept.name for concept in found.concepts] and codes.index[0] == 10
    np.testing.assert_allclose(found.transform([TEXTS[4]]).iloc[0], codes.iloc[4], atol=1e-4)
    assert found.concepts[codes.columns[3]].index == 3
    with pytest.raises(KeyError, match="no such"):
        found.concepts["no such"]


def test_a_mixed_text_has_a_measured_reason_on_each_side(found):
    explanation, classifier = found.explain(MIXED, label="positive"), found.classifier
    for reason in explanation.reasons:
        without = rewritten(MIXED, [Change(reason.start, reason.end)])
        assert reason.text == MIXED[reason.start : reason.end]
        assert reason.effect == pytest.approx(margin(classifier, MIXED) - margin(classifier, without), abs=1e-4)
    praise, blame = explanation.reasons
    assert praise.effect > 0.5 and blame.effect < -0.5
    assert [found.concepts[reason.concept].label for reason in (praise, blame)] == ["positive", "negative"]
    assert "[[great]]" in repr(explanation)
    assert 'title="against">gate seat pilot was rude.<' in explanation._repr_html_()


def test_a_long_text_keeps_its_strongest_spans_and_none_that_the_model_does_not_read(found):
    text = " ".join(["pizza soup was great,"] * 5 + ["gate awful rude,"] + ["plot prose was lovely,"] * 30)
    explanation = found.explain(text, max_reasons=3)
    assert len(explanation.reasons) == 3 < explanation.n_spans < 15
    every = [reason.alone for reason in found.explain(text, max_reasons=None).reasons]
    kept = [reason.alone for reason in explanation.reasons]
    assert len(every) == explanation.n_spans and (min(kept), max(kept)) == pytest.approx((min(every), max(every)))


def test_effects_are_the_real_change_when_spans_are_deleted(found):
    effects, classifier = found.effects(TEXTS[:60]), found.classifier
    row = effects[effects["label"] == "positive"].iloc[0]
    changes = []
    for text in dict.fromkeys(TEXTS[:60]):
        if own := [Change(r.start, r.end) for r in found.explain(text).reasons if r.concept == row["concept"]]:
            before, after = torch.tensor([margin(classifier, t) for t in (text, rewritten(text, own))]).sigmoid()
            changes.append(float(after - before))
    assert (row["n"], row["effect"]) == (len(changes), pytest.approx(np.mean(changes), abs=1e-4))
    assert row["low"] < row["effect"] < row["high"]
    pd.testing.assert_frame_equal(found.effects(TEXTS[:60] * 3), effects, atol=1e-5)
    assert list(found.effects()["concept"].unique()) == [concept.index for concept in found.concepts.ranked()]


def test_a_concept_that_few_held_out_texts_have_is_measured_on_those_of_the_fit(found):
    explainer = discover(found.classifier, held_out=0.03)
    held, saved = (explainer.effects(texts).groupby("concept").first() for texts in (explainer.held_out.texts, None))
    rare = held["n"] < 5
    assert rare.any() and (saved["n"] >= 5).all()
    assert all(concept.effect is not None for concept in explainer.concepts)
    fitted = explainer.effects(explainer.train.texts).groupby("concept").first()
    assert saved["effect"][rare].corr(fitted["effect"][rare]) > 0.9


def test_examples_are_spans_of_their_texts(found):
    examples = found.examples(found.concepts[2].name, n=4)
    assert len(examples) == 4 and all(
        span in text for text, span in zip(examples["text"], examples["span"], strict=True)
    )
    np.testing.assert_allclose(found.transform(examples["text"]).iloc[:, 2], examples["strength"], atol=1e-4)
    assert list(found.transform(examples["span"]).to_numpy().argmax(1)) == [2] * 4


def test_the_order_of_the_rows_changes_nothing(found):
    again = discover(found.classifier, random.Random(1).sample(TEXTS, len(TEXTS)))
    assert again.concepts.names == found.concepts.names
    np.testing.assert_allclose(again.transform(TEXTS[:20]), found.transform(TEXTS[:20]), atol=1e-3)
    pd.testing.assert_frame_equal(again.effects(), found.effects(), atol=1e-4)


def test_merged_concepts_are_one_and_are_saved(found, tmp_path):
    merged = found.merge([5, 1], name="mine")
    assert len(merged.concepts) == 7 and len(found.concepts) == 8 and merged.concepts["mine"].index == 1
    before = Reading(found.model, found.held_out).spans.values
    after = Reading(merged.model, found.held_out).spans.values
    torch.testing.assert_close(after[:, 1], before[:, 1] + before[:, 5])
    merged.save_pretrained(tmp_path)
    again = hc.Explainer.from_pretrained(tmp_path)
    pd.testing.assert_frame_equal(again.transform(TEXTS[:9]), merged.transform(TEXTS[:9]))
    pd.testing.assert_frame_equal(again.effects(), merged.effects())
    with pytest.raises(ValueError, match="two or more"):
        found.merge([1, 1])


def test_a_checkpoint_holds_no_span(found, tmp_path):
    found.save_pretrained(tmp_path)
    stored = (tmp_path / "config.json").read_text() + (tmp_path / "README.md").read_text()
    assert not any(span in stored for span in found.concepts.examples.values())
    again = hc.Explainer.from_pretrained(tmp_path).explain(MIXED).reasons
    assert list(map(vars, again)) == [pytest.approx(vars(reason), abs=1e-4) for reason in found.explain(MIXED).reasons]


def test_a_name_is_scored_by_its_words(found):
    copy = found.merge([6, 7])
    best = max(copy.concepts[:6], key=lambda concept: concept.name_score)
    copy.rename({best.index: "zebra"})
    spans = Reading(copy.model, copy.held_out).spans
    own = spans.holds[:, best.index]
    chance = float(own.sum() / (own | (spans.logits.argmax(1) == tiny.CLASSES.index(best.label))).sum())
    assert copy.concepts["zebra"].name_score == pytest.approx(chance, abs=1e-4) and best.name_score > chance + 0.2
    assert hc.Concept(index=0, name="a", coherence=0.1, stability=0.2).flags == ["incoherent", "unstable"]


def test_the_count_follows_the_data(classifier):
    assert len(hc.discover(classifier, TEXTS, encoder=False, steps=5).concepts) >= 20


def test_an_edited_text_is_read_once(classifier, monkeypatch):
    seen, extract = [], rewriting.extract
    monkeypatch.setattr(rewriting, "extract", lambda *given: seen.extend(given[2]) or extract(*given))
    rewriter = rewriting.Rewriter(classifier)
    logits = rewriter.logits([MIXED[28:], MIXED[28:], MIXED])
    rewriter.logits([MIXED])
    assert sorted(seen) == ["gate seat pilot was rude.", MIXED]
    assert float(logits[2].diff()) == pytest.approx(margin(classifier, MIXED), abs=1e-4)


KINDS = {
    "decoder": lambda: hc.Classifier(tiny.model("gpt2"), tiny.tokenizer(decoder=True)),
    "encoder-decoder": lambda: hc.Classifier(tiny.model("bart"), tiny.tokenizer()),
    "prompted": lambda: hc.Classifier(tiny.model("llama", causal=True), tiny.tokenizer(True), classes=tiny.CLASSES),
    "one logit": lambda: hc.Classifier(tiny.model(num_labels=1), tiny.tokenizer(), task="binary"),
    "multi-label": lambda: hc.Classifier(tiny.model(num_labels=3), tiny.tokenizer(), task="multi_label"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_has_reasons(kind):
    explainer = discover(KINDS[kind](), TEXTS[:200], steps=5, grain="clause")
    first, second = explainer.explain(MIXED).reasons
    alone = explainer.explain(second.text, label=explainer.explain(MIXED).label)
    assert first.effect == pytest.approx(explainer.explain(MIXED).margin - alone.margin, abs=1e-3)
    assert explainer.transform(TEXTS[:30]).to_numpy().std(0).max() > 0.05


def test_pairs_have_reasons_in_both_texts(classifier):
    pairs = list(zip(TEXTS[:200], TEXTS[200:], strict=True))
    reasons = discover(classifier, pairs, steps=5, grain="clause").explain(("plot was slow.", MIXED)).reasons
    first, *others = (reason.text for reason in reasons)
    # A side's only clause gives its core. Which words those are depends on a model that never learnt pairs.
    assert first in ("plot", "was", "slow", "plot was", "was slow")
    assert others == ["pizza soup pasta was great,", "gate seat pilot was rude."]


def test_a_prompt_is_no_part_of_a_clause():
    classifier = KINDS["prompted"]()
    assert read_clauses(classifier, [MIXED]).sizes.tolist() == [6, 6]


def test_with_fewer_distinct_clauses_than_concepts_the_rest_are_dead(classifier):
    said = [f"{topic[0]} was {mood[0]}." for topic in tiny.TOPICS for mood in tiny.MOODS]
    texts = [f"{a} {b} {c}" for a in said for b in said for c in said[:4]]
    explainer = discover(classifier, texts, n_concepts=12, grain="clause")
    spans = Reading(explainer.model, explainer.train).spans
    usual = pd.Series(spans.concepts.numpy()).groupby(spans.texts).agg(lambda own: own.mode()[0])
    assert len(explainer.concepts) == 12 and usual.nunique() == len(said) and usual.min() >= 0
    # A clause's verdict is estimated in its context, so one near the boundary may have a concept on each side.
    assert sum(concept.alive for concept in explainer.concepts) <= len(said) + 1
    assert explainer.model.encode(explainer.held_out.hidden).isfinite().all()
