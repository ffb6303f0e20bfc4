"""Weights in a tensor class of a quantiser's own, as torchao keeps them."""

import sys

import pytest
import tiny
import torch
import torch.nn.functional as F
from torch import nn

import hf_concepts as hc

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TEXTS = tiny.long_reviews(200)[0]


class Packed(torch.Tensor):
    """It says that it is float32, and serves a linear layer and nothing else."""

    @staticmethod
    def __new__(cls, codes, scale, act_quant_kwargs):
        tensor = torch.Tensor._make_wrapper_subclass(cls, codes.shape, dtype=torch.float32)
        tensor.codes, tensor.scale, tensor.act_quant_kwargs = codes, scale, act_quant_kwargs
        return tensor

    def __tensor_flatten__(self):
        return ["codes", "scale"], self.act_quant_kwargs

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        if func is F.linear:
            given, weight, bias = args
            return F.linear(given.detach() if weight.act_quant_kwargs else given, weight.codes * weight.scale, bias)
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        if op is not torch.ops.aten.detach.default:
            raise NotImplementedError(op)
        return cls(args[0].codes, args[0].scale, args[0].act_quant_kwargs)


def quantised(activations=None, seed=0):
    network = tiny.model(num_hidden_layers=1, seed=seed)
    for layer in network.bert.modules():
        if isinstance(layer, nn.Linear):
            scale = layer.weight.detach().abs().max() / 127
            packed = Packed((layer.weight.detach() / scale).round().to(torch.int8), scale, activations)
            layer.weight = nn.Parameter(packed, requires_grad=False)
    return hc.Classifier(network, tiny.tokenizer())


@pytest.mark.parametrize("activations", [None, {"bits": 8}])
def test_it_is_read_cached_and_explained(activations, tmp_path):
    classifier = quantised(activations)
    explainer = hc.discover(classifier, TEXTS, n_concepts=4, encoder=False, steps=5, cache_dir=tmp_path)
    expected = classifier.model(**tiny.tokenizer()(TEXTS[0], return_tensors="pt")).logits[0].detach()
    assert explainer.explain(TEXTS[0]).margin == pytest.approx(float(expected.diff().abs()), abs=1e-4)
    assert classifier._is_differentiable == (activations is None)
    assert classifier._identity() != quantised(activations, seed=1)._identity()


def test_it_is_neither_saved_nor_repaired(tmp_path):
    with pytest.raises(ValueError, match="quantised after loading"):
        quantised().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="cannot be refitted"):
        hc.repair(quantised(), TEXTS, ignore=["very"])


def test_nothing_needs_torch_ao(monkeypatch):
    monkeypatch.delattr(torch, "ao")
    for name in ("torch.ao.nn.quantized", "torch.ao.nn.quantized.dynamic"):
        monkeypatch.delitem(sys.modules, name)
    assert hc.Classifier(tiny.model(), tiny.tokenizer()).activations(TEXTS[:3]).logits.shape == (3, 2)
