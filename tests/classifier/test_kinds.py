"""One contract for every kind of classifier: the whole `Explainer`, held against the kind's own library."""

import numpy as np
import pytest
import torch
from kinds import KINDS, TEXTS

import hf_concepts as hc
from hf_concepts.classifier.passages import read_clauses
from hf_concepts.report.contents import report_contents
from hf_concepts.text.edits import Change, rewritten

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
MIXED = "the soup was very awful. the pilot was great"
NAMED = ("logistic", "setfit")  # their checkpoints load with no classifier given
READ_ALONE = ("function", "zero_shot", "dynamic_int8", "forest")
REPAIRABLE = ("slow_tokenizer", "regression")


@pytest.fixture(scope="module", params=KINDS)
def case(request, classifier_folder):
    classifier, predict = KINDS[request.param](classifier_folder)
    explainer = hc.discover(classifier, TEXTS, n_concepts=4, encoder=False, steps=20, grain="clause")
    return request.param, explainer, lambda texts: torch.tensor(np.array(predict(texts)), dtype=torch.float64)


def test_the_outputs_are_its_own_librarys(case):
    name, explainer, predict = case
    data, close = explainer.held_out, {"atol": 0.02 if name == "dynamic_int8" else 1e-4, "rtol": 0}
    torch.testing.assert_close(data.task.outcomes(data.logits.double()), predict(data.texts), **close)
    alone = read_clauses(explainer.classifier, data.texts[:9])
    torch.testing.assert_close(data.task.outcomes(alone.logits.double()), predict(alone.texts), **close)
    assert (explainer.model.span_finder is None) == (name in READ_ALONE)
    assert explainer.scores.summary["identity_recovery"] == 1


def test_a_reason_is_what_its_own_library_gives_without_the_span(case):
    name, explainer, predict = case
    found, classes = explainer.explain(MIXED), explainer.classifier.classes
    if name != "slow_tokenizer":  # which takes "awful." for one unknown word
        assert [reason.text for reason in found.reasons] == ["the soup was very awful.", "the pilot was great"]
    outcomes = predict([MIXED, *(rewritten(MIXED, [Change(r.start, r.end)]) for r in found.reasons)])
    logits = outcomes if found.against is None else outcomes.clamp(min=1e-6).log()
    margins = logits[:, classes.index(found.label)] - (logits[:, classes.index(found.against)] if found.against else 0)
    close = 0.1 if name == "dynamic_int8" else 2e-3
    assert [r.effect for r in found.reasons] == pytest.approx((margins[0] - margins[1:]).tolist(), abs=close)
    assert found.baseline + sum(found.contributions.values()) + found.remainder == pytest.approx(found.margin)
    [after] = predict([rewritten(MIXED, [Change(r.start, r.end) for r in found.evidence])])
    assert (
        found.edits.without.value == pytest.approx(float(after[classes.index(found.label)]), abs=0.1)
        or not found.against
    )
    assert "pilot" in repr(found) and "pilot" in found._repr_html_()


def test_effects_report_save_and_reload(case, tmp_path):
    name, explainer, _ = case
    effects = explainer.effects().dropna()
    assert set(effects["label"]) == set(explainer.classifier.classes) and effects["effect"].abs().max() > 0
    page = explainer.report(tmp_path / "report.html").read_text()
    assert all(concept.keywords[0] in page for concept in explainer.concepts if concept.keywords)
    explainer.save_pretrained(tmp_path / "saved")
    kinds = {path.suffix for path in (tmp_path / "saved").rglob("*.*")}
    assert kinds <= {".json", ".safetensors", ".md", ".svg"}
    again = hc.Explainer.from_pretrained(tmp_path / "saved", None if name in NAMED else explainer.classifier)
    assert again.transform(TEXTS[:5]).to_numpy() == pytest.approx(explainer.transform(TEXTS[:5]).to_numpy(), abs=1e-4)
    assert again.explain(MIXED).margin == pytest.approx(explainer.explain(MIXED).margin, abs=1e-4)


def test_the_report_offers_a_repair_only_where_there_is_one(case):
    name, explainer, _ = case
    contents = report_contents(explainer.model, None, None, explainer.classifier)
    assert (contents["no_repair"] is None) == (name in REPAIRABLE)
    if name in ("logistic", "function"):  # which are not the encoder that they use
        assert contents["title"] is None or contents["title"].startswith("a classifier built on")


def test_words_are_attributed_where_there_is_a_gradient(case):
    name, explainer, _ = case
    if name in ("function", "dynamic_int8"):
        with pytest.raises(hc.UnsupportedModelError, match="no gradient"):
            explainer.attribute("the soup was awful", 0)
    else:
        found = explainer.attribute("the soup was awful", 0)
        assert found.words == ["the", "soup", "was", "awful"]
        state = explainer.classifier.read(["the soup was awful"]).hidden
        assert found.value == pytest.approx(float(explainer.model.preactivations(state)[0, 0]), abs=1e-3)


def test_an_attached_edit_acts_as_the_tried_one_or_is_refused(case):
    name, explainer, _ = case
    classifier, data, scale = explainer.classifier, explainer.held_out, dict.fromkeys(range(4), 0.0)
    if name in ("function", "zero_shot"):
        with pytest.raises(hc.UnsupportedModelError, match=r"sentence encoder's|once for each class"):
            explainer.model.attach(classifier)
        return
    expected = explainer.try_edit(scale).logits
    with explainer.model.attach(classifier, scale):
        edited = classifier.activations(data.texts).logits
    assert not edited.allclose(data.logits, atol=1e-3)
    torch.testing.assert_close(edited, expected, atol=0.1 if name == "dynamic_int8" else 1e-3, rtol=0)


def test_methods_train_only_through_a_real_gradient(case):
    name, explainer, _ = case
    job = explainer.train, "conceptshap", explainer.classifier
    if name in ("function", "dynamic_int8", "forest"):
        with pytest.raises(ValueError, match="no gradient"):
            hc.fit(*job, n_concepts=4, steps=2)
    else:
        states = explainer.train.hidden[:2].clone().requires_grad_()
        assert torch.autograd.grad(explainer.classifier.tail()(states).sum(), states)[0].any()
