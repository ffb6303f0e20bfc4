"""The compiled CPU step against plain torch, which tests/test_sae.py holds equal to the formulas."""

import copy

import pytest
import torch

import hf_concepts as hc
from hf_concepts.methods import compiled_step, kernels, sae, sae_losses
from hf_concepts.methods.topk_sae import TopKSAE
from hf_concepts.modeling.training import train


@pytest.fixture(autouse=True)
def tiny_models_compile(monkeypatch):
    monkeypatch.setattr(sae, "_COMPILED_FROM", 0)


def model_of(kind=hc.ClassifSAE, **options):
    settings = {"preset": "paper", "hidden_size": 19, "n_concepts": 5, "n_outputs": 3, "n_latents": 150, "k": 6}
    model = kind(kind.config_class(**settings | {"dead_after": 2} | options))
    generator = torch.Generator().manual_seed(1)
    for bias in (model.encoder_bias, model.decoder_bias):
        bias.copy_(torch.randn(bias.shape, generator=generator))
    return model


def trained(model, clip=1.0, steps=12):
    generator = torch.Generator().manual_seed(0)
    hidden, logits = torch.randn(80, 19, generator=generator) + 0.5, torch.randn(80, 3, generator=generator)
    schedule = {"steps": steps, "batch_size": 40, "learning_rate": 1e-2, "final_learning_rate": 1e-4}
    train(model, hidden.to(model.dtype), logits.to(model.dtype), generator, clip=clip, **schedule)
    return model


@pytest.mark.parametrize("clip", [None, 0.05, 1000])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dead_after": 100},
        {"normalize": False, "k": 1},
        {"n_latents": 8, "k": 8},
        {"n_latents": 70, "k": 66},
        {"kind": TopKSAE, "rate_weight": 0.5},
    ],
    ids=str,
)
def test_training_equals_plain_torch_in_double(options, clip, monkeypatch):
    for module in (sae_losses, compiled_step):  # revival divides by a miss that may be next to nothing
        monkeypatch.setattr(module, "EPSILON", 0.01)
    model = model_of(**options)
    plain = trained(copy.deepcopy(model).double(), clip)
    assert type(copy.deepcopy(model).updater(clip)) is compiled_step.CompiledStep
    assert type(plain.updater(clip)) is not compiled_step.CompiledStep
    torch.testing.assert_close(trained(model, clip).state_dict(), plain.float().state_dict(), atol=2e-5, rtol=0)
    assert model.idle_steps.equal(plain.idle_steps.float())
    assert options or (model.idle_steps > 3).any()  # so revival ran


@pytest.mark.parametrize("options", [{}, {"normalize": False}, {"k": 1}], ids=str)
def test_the_cheap_bound_is_never_below_the_gradients_norm(options, monkeypatch):
    real, pairs = compiled_step._gradient, []

    def watched(weight, factors):
        gradient, bound = real(weight, factors)
        pairs.append((bound, compiled_step._norm(weight.detach().numpy(), gradient)))
        return gradient, bound

    monkeypatch.setattr(compiled_step, "_gradient", watched)
    trained(model_of(**options))
    assert len(pairs) == 24 and all(bound >= norm > 0 for bound, norm in pairs)


def test_threads_change_nothing(monkeypatch):
    alone = trained(model_of(), clip=0.05)
    monkeypatch.setattr(kernels, "_VALUES_A_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    torch.testing.assert_close(trained(model_of(), clip=0.05).state_dict(), alone.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(("width", "k"), [(1536, 10), (130, 4), (100, 2), (16, 16), (200, 70)])
def test_top_k_equals_torchs(width, k):
    generator = torch.Generator().manual_seed(0)
    dense, bias = torch.randn(50, width, generator=generator), torch.randint(2, (width,), generator=generator).float()
    dense[:10] = dense[:10].round()  # ties
    dense[10, ::64] += 9  # the largest in one group
    dense[11, 3] = torch.nan
    expected, values, indices = dense + bias, torch.empty(50, k), torch.empty(50, k, dtype=torch.int64)
    kernels.run(kernels.top_k, dense.numpy(), bias.numpy(), values.numpy(), indices.numpy())
    torch.testing.assert_close(dense, expected, atol=0, rtol=0, equal_nan=True)
    assert values[11].isnan().all() and indices.min() >= 0 and indices.max() < width
    values, indices, dense = (x[torch.arange(50) != 11] for x in (values, indices, dense))
    assert values.equal(dense.topk(k).values) and dense.gather(1, indices).equal(values)
    assert all(len(set(row)) == k for row in indices.tolist())


@pytest.mark.parametrize("name", ["encoder", "decoder"])
def test_a_weight_that_is_not_finite_stops_the_fit_and_leaves_no_state(name):
    model = model_of()
    getattr(model, name)[:, 0] = torch.nan
    with pytest.raises(FloatingPointError, match="reconstruction"):
        trained(model)
    assert model.compiled is None


def test_a_subclass_keeps_its_own_use_of_the_matrices():
    class Shrinking(hc.ClassifSAE):
        def project_weights(self):
            self.decoder.mul_(0.5)

    assert trained(model_of(Shrinking)).decoder.norm(dim=1).max() < 0.1
