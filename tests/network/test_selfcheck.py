"""The self-check catches small faults at any precision, and tails hold on caches that are written in place."""

import copy

import pytest
import tiny
import torch

import hf_concepts as hc
from hf_concepts.network import tails

TEXTS = ["the soup was awful", "the phone was great", "pizza", "a very slow flight and rude pilot"]
HYBRIDS = {
    "lfm2": {"layer_types": ["conv", "full_attention", "conv"]},
    "qwen3_5_text": {"layer_types": ["linear_attention", "full_attention", "linear_attention"]}
    | {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2, "linear_num_value_heads": 4},
}


@pytest.fixture
def hybrid(request, monkeypatch):
    monkeypatch.setitem(tiny.FAMILIES, request.param, tiny.FAMILIES["llama"] | HYBRIDS[request.param])
    return tiny.model(request.param, causal=True)


def prompted(network):
    return hc.Classifier(network, tiny.tokenizer(True), 0, classes=tiny.CLASSES, template="{text}\n", batch_tokens=16)


def tail_is_exact(classifier):
    """Whether many edits of each text, which take several steps against one cache, equal full passes."""
    rows = torch.arange(4).repeat(5)
    states = classifier.activations(TEXTS).hidden[rows]
    states = states + torch.randn(states.shape, generator=torch.Generator().manual_seed(0)) * states.std()
    full = tails.ReplayTail(classifier.runner, classifier.site, TEXTS)
    with torch.no_grad():
        return classifier.tail(TEXTS)(states, rows).allclose(full(states, rows), atol=2e-4)


@pytest.mark.parametrize("hybrid", HYBRIDS, indirect=True)
def test_a_hybrid_cache_serves_many_edits(hybrid):
    classifier = prompted(hybrid)
    assert tail_is_exact(classifier) and type(classifier.tail(TEXTS)) is tails.PrefixTail
    states = classifier.activations(TEXTS).hidden.clone().requires_grad_()
    full = tails.ReplayTail(classifier.runner, classifier.site, TEXTS)
    gradients = [torch.autograd.grad(tail(states).sum(), states) for tail in (classifier.tail(TEXTS), full)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("hybrid", ["lfm2"], indirect=True)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_cache_that_an_edit_spoils_is_not_used(hybrid, dtype, monkeypatch):
    def shallow(layer, places):
        fork = copy.copy(layer)
        fork.reorder_cache(places)
        return fork

    monkeypatch.setattr(tails, "_forked", shallow)
    assert type(prompted(hybrid.to(dtype)).tail(TEXTS)) is tails.ReplayTail


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_hides_no_fault_of_one_per_cent(dtype):
    network = tiny.model().to(dtype)
    network.classifier.register_forward_hook(lambda _, __, logits: logits + logits.roll(1, 0) * (len(logits) > 1) / 100)
    with pytest.raises(hc.UnsupportedModelError, match="each text alone"):
        hc.Classifier(network, tiny.tokenizer()).activations(TEXTS)
    assert {weight.dtype for weight in network.parameters()} == {dtype}


def test_a_model_that_cannot_run_in_float32_is_checked_as_it_is():
    network = tiny.model().to(torch.bfloat16)
    network.classifier.register_forward_pre_hook(lambda _, args: args[0].bfloat16())
    assert hc.Classifier(network, tiny.tokenizer()).activations(TEXTS).logits.shape == (4, 2)
