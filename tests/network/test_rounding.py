"""Reading at a lower precision."""

import copy

import pytest
import tiny
import torch

import hf_concepts as hc
from hf_concepts.classifier.passages import read_clauses

TEXTS = tiny.reviews(600)[0]


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
def test_it_is_near_and_says_how_near(classifier, precision):
    rounded = hc.Classifier(classifier.model, classifier.tokenizer, precision=precision)
    ours, exact = rounded.activations(TEXTS), classifier.activations(TEXTS)
    assert 1e-4 < (ours.hidden - exact.hidden).abs().mean() < 0.03
    assert f"read in {precision}: 100 of 100 decisions kept" in repr(rounded) and ours.source["precision"] == precision
    assert not read_clauses(rounded, TEXTS[:5]).pooled.equal(read_clauses(classifier, TEXTS[:5]).pooled)
    torch.testing.assert_close(rounded.tail()(ours.hidden), ours.logits, atol=1e-4, rtol=0)
    assert tiny.hooks_on(classifier.model) == 0 and copy.deepcopy(rounded).runner.rounding.n_checked == 100


@pytest.mark.filterwarnings("ignore:Reading in")
@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_no_text_depends_on_its_batch(family):
    rounded = hc.Classifier(tiny.model(family), tiny.tokenizer(), precision="int8")
    together = rounded.activations(TEXTS).logits[:20]
    alone = torch.cat([rounded.activations([text]).logits for text in TEXTS[:20]])
    assert (together - alone).abs().median() < 1e-5  # a value at the edge of a step may still round either way


def test_changed_decisions_are_warned_of():
    network = tiny.model()
    margins = hc.Classifier(network, tiny.tokenizer()).activations(TEXTS[:100]).logits.diff()
    network.classifier.bias.data[0] += margins.median()
    rounded = hc.Classifier(network, tiny.tokenizer(), precision="int8")
    with pytest.warns(UserWarning, match="decisions kept") as caught:
        kept = int((rounded.activations(TEXTS[:100]).predictions == (margins[:, 0] > margins.median())).sum())
    assert kept < 99 and abs(int(str(caught[0].message).split()[3]) - kept) <= 1  # the median text is a tie


def test_the_cache_and_the_copies_follow_the_weights(classifier, tmp_path):
    rounded = hc.Classifier(classifier.model, classifier.tokenizer, precision="int8")
    before = rounded.activations(TEXTS[:9], cache_dir=tmp_path).hidden
    assert not classifier.activations(TEXTS[:9], cache_dir=tmp_path).hidden.equal(before)
    classifier.model.bert.encoder.layer[0].output.dense.weight.data.mul_(-3)
    after, exact = (each.activations(TEXTS[:9]).hidden for each in (rounded, classifier))
    assert (after - exact).norm() < (before - exact).norm() / 5


@pytest.mark.parametrize(("dtype", "precision"), [(torch.float32, "int4"), (torch.bfloat16, "int8")])
def test_what_cannot_be_rounded_is_refused(dtype, precision):
    with pytest.raises(ValueError, match="unset"):
        hc.Classifier(tiny.model().to(dtype), tiny.tokenizer(), precision=precision)


def test_close_calls_are_read_again_exactly(monkeypatch):
    network = tiny.model()
    exact = hc.Classifier(network, tiny.tokenizer())
    network.classifier.bias.data[0] += exact.activations(TEXTS).logits.diff().quantile(0.1)
    truth, rounded = exact.activations(TEXTS), hc.Classifier(network, tiny.tokenizer(), precision="int8")
    rounded.runner.rounding.n_checked = 100
    settled = rounded.activations(TEXTS)
    monkeypatch.setattr("hf_concepts.classifier.extraction.CLOSE_CALLS", 0)
    rough = rounded.activations(TEXTS)
    close = rough.logits.diff()[:, 0].abs().argsort()[:15]
    torch.testing.assert_close(settled.select(close).hidden, truth.select(close).hidden, atol=1e-5, rtol=0)
    assert ((settled.hidden - rough.hidden).abs().amax(1) > 1e-4).sum() == 15
    assert (settled.predictions != truth.predictions).sum() < (rough.predictions != truth.predictions).sum()
