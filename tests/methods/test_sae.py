"""The sparse training step against a plain dense one, and the losses against sums done by hand."""

import math

import pytest
import tiny
import torch
import torch.nn.functional as F

import hf_concepts as hc
from hf_concepts.methods.states.sae_losses import ghosts
from hf_concepts.modeling.model import Batch
from hf_concepts.modeling.training import train

EPS = 1e-6


def paper_model(**options):
    settings = {"preset": "paper", "hidden_size": 12, "n_concepts": 5, "n_outputs": 3, "k": 4}
    model = hc.ClassifSAE(hc.ClassifSAEConfig(**settings | options))
    generator = torch.Generator().manual_seed(1)
    for bias in (model.encoder_bias, model.decoder_bias, model.head_bias):
        bias.copy_(torch.randn(bias.shape, generator=generator))
    return model


def rows(count=40, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return 3 * torch.randn(count, 12, generator=generator) + 1, torch.randn(count, 3, generator=generator)


def dense_losses(model, h, logits, dead, late):
    config, n = model.config, model.config.n_concepts
    s = math.sqrt(h.shape[1]) / h.norm(dim=1, keepdim=True)
    a = (s * h) @ model.encoder.T + model.encoder_bias
    values, indices = a.topk(config.k)
    z = torch.zeros_like(a).scatter(1, indices, values.relu())
    decoded = torch.cat([z[:, :n].detach(), z[:, n:]], 1) if late else z
    rebuilt = (decoded @ model.decoder + model.decoder_bias) / s
    e = (h - rebuilt) ** 2 / ((h - h.mean(0)).norm(dim=1, keepdim=True) + EPS)
    terms = {
        "reconstruction": config.reconstruction_weight * e.sum(1).mean(),
        "label": config.label_weight * F.cross_entropy(z[:, :n] @ model.head.T + model.head_bias, logits.argmax(1)),
        "rate": config.rate_weight * z.sort(0, descending=True).values[int(config.max_rate * len(h)) :].sum() / len(h),
    }
    if dead.any():
        r = (h - rebuilt).detach()
        g = a[:, dead].exp() @ model.decoder[dead]
        g = g * (r.norm(dim=1) / (2 * g.norm(dim=1) + EPS)).detach()[:, None]
        q = (g - r) ** 2 / ((r - r.mean(0)).norm(dim=1, keepdim=True) + EPS)
        terms["revival"] = config.reconstruction_weight * ((e / (q + EPS)).detach() * q).mean()
    return terms, z


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("n_dead", [0, 9])
def test_sparse_losses_and_gradients_equal_dense_ones(late, n_dead):
    model, (h, logits) = paper_model().double().requires_grad_(), (x.double() for x in rows())
    dead = torch.arange(24) % 24 >= 24 - n_dead
    model.idle_steps = dead * 101.0 + torch.zeros(24, dtype=torch.float64)
    sparse = model.losses(Batch(h, logits, progress=0.5 if late else 0.49))
    dense, _ = dense_losses(model, h, logits, dead, late)
    assert sparse.keys() == dense.keys()
    for name in dense:
        assert dense[name] > 0
        torch.testing.assert_close(sparse[name], dense[name])
        gradients = (
            torch.autograd.grad(terms[name], list(model.parameters()), retain_graph=True, materialize_grads=True)
            for terms in (sparse, dense)
        )
        torch.testing.assert_close(*([g.to_dense() for g in part] for part in gradients), atol=1e-12, rtol=1e-7)


def test_training_equals_a_plain_loop():
    h, logits = (x.double() for x in rows())
    options = {"dead_after": 2, "n_latents": 60, "k": 2}
    fast, plain = paper_model(**options).double(), paper_model(**options).double().requires_grad_()
    schedule = {"learning_rate": 1e-2, "final_learning_rate": 1e-4}
    train(fast, h, logits, torch.Generator(), steps=12, batch_size=40, clip=0.5, **schedule)

    optimizer = torch.optim.Adam(plain.parameters(), 1e-2)
    cosine, idle = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 12, 1e-4), torch.zeros(60)
    for step in range(12):
        terms, z = dense_losses(plain, h, logits, idle > 2, step >= 6)
        idle = (idle + 1) * (z.sum(0) == 0)
        optimizer.zero_grad()
        sum(terms.values()).backward()
        with torch.no_grad():
            plain.decoder.grad -= (plain.decoder.grad * plain.decoder).sum(1, keepdim=True) * plain.decoder
            torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
            optimizer.step()
            cosine.step()
            plain.decoder /= plain.decoder.norm(dim=1, keepdim=True)
    assert "revival" in terms
    torch.testing.assert_close(fast.state_dict(), plain.state_dict(), atol=1e-6, rtol=1e-5)


def test_losses_by_hand():
    options = {"hidden_size": 2, "n_latents": 3, "n_concepts": 1, "n_outputs": 2, "k": 1, "normalize": False}
    weights = {"reconstruction_weight": 1, "rate_weight": 1, "max_rate": 0.5}
    model = hc.ClassifSAE(hc.ClassifSAEConfig(preset="paper", **options, **weights))
    for name, value in {
        "encoder": [[1, 0], [0, 0], [0, 0]],
        "encoder_bias": [1, -9, 0],
        "decoder": [[1, 0], [1, 0], [0, 1]],
        "decoder_bias": [0, 1],
        "head": [[0], [1]],
        "head_bias": [2, 0],
    }.items():
        getattr(model, name).copy_(torch.tensor(value))
    model.idle_steps = torch.tensor([0.0, 100, 101])
    # z = 2 and 4, so ĥ = (2, 1) and (4, 1), and the residuals are (-1, -1) and (-1, 1). Both are √2 from h̄.
    terms = model.losses(Batch(torch.tensor([[1.0, 0], [3, 2]]), torch.tensor([[0.0, 1], [0, 1]])))
    assert float(terms["reconstruction"]) == pytest.approx(2 / math.sqrt(2), rel=1e-5)
    assert float(terms["label"]) == pytest.approx((math.log(2) + math.log(1 + math.exp(-2))) / 2)
    assert float(terms["rate"]) == pytest.approx(2 / 2)
    assert float(terms["revival"]) == pytest.approx(1 / math.sqrt(2), rel=1e-4)  # the mean of the summands
    assert model.idle_steps.tolist() == [0, 101, 102]


def test_paper_preset_holds_the_published_recipe():
    config = hc.ClassifSAEConfig(preset="paper", hidden_size=768)
    assert (config.n_latents, config.k, config.steps, config.batch_size) == (1536, 10, 20_000, 500)
    assert (config.reconstruction_weight, config.label_weight, config.rate_weight) == (0.02, 1, 0.02)
    assert (config.learning_rate, config.final_learning_rate, config.max_rate) == (5e-5, 5e-7, 0.1)
    model = hc.ClassifSAE(config)
    assert float(model.encoder.norm(dim=1).mean()) == pytest.approx(math.sqrt(2), rel=0.01)
    torch.testing.assert_close(model.decoder, F.normalize(model.encoder))


def test_encode_and_decode_are_the_training_code_restricted_to_the_concepts():
    model, (h, logits) = paper_model(), rows()
    z = dense_losses(model, h, logits, torch.zeros(24, dtype=torch.bool), False)[1][:, :5]
    torch.testing.assert_close(model.encode(h), z)
    expected = (z @ model.decoder[:5] + model.decoder_bias) * h.norm(dim=1, keepdim=True) / math.sqrt(12)
    torch.testing.assert_close(model.decode(z, h.norm(dim=1)), expected)
    with pytest.raises(ValueError, match="norm="):
        model.decode(z)
    with pytest.raises(ValueError, match="width 12"):
        model.encode(h[:, :7])


def test_a_loss_that_is_not_finite_stops_the_fit():
    data, _, _ = tiny.planted()
    with pytest.raises(FloatingPointError, match="Lower learning_rate"):
        hc.fit(data, preset="paper", steps=5, learning_rate=1e30)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_concept": 3}, ValueError, "Did you mean 'n_concepts'"),
        ({"top_k": 3}, ValueError, "no option 'top_k'"),
        ({"preset": "quick"}, ValueError, "fast, reasons, paper"),
        ({"k": "3"}, TypeError, "k cannot be '3'"),
        ({"k": True}, TypeError, "k cannot be True"),
        ({"n_concepts": 0}, ValueError, "between 1 and 4,096"),
        ({"max_rate": 1.5}, ValueError, "max_rate is 1.5"),
        ({"learning_rate": float("nan")}, ValueError, "learning_rate is nan"),
        ({"preset": "paper", "n_latents": 5}, ValueError, "n_latents is 5"),
    ],
)
def test_config_is_validated(options, error, message):
    with pytest.raises(error, match=message):
        hc.ClassifSAEConfig(**options)


def test_masking_the_living_equals_listing_the_dead():
    class Elsewhere(torch.Tensor):  # takes the branch that a GPU does
        is_cpu = False
        __torch_function__ = torch._C._disabled_torch_function_impl

    model, (h, _) = paper_model().requires_grad_(), rows()
    dead, weights = torch.arange(24) % 3 == 0, (model.encoder, model.encoder_bias, model.decoder)
    dense = F.linear(h, *weights[:2]).detach()
    listed, masked = (ghosts(mask, h, dense, *weights) for mask in (dead, dead.as_subclass(Elsewhere)))
    torch.testing.assert_close(listed, masked)
    for ours, theirs in zip(
        *(torch.autograd.grad(x.square().log1p().sum(), weights) for x in (listed, masked)), strict=True
    ):
        torch.testing.assert_close(ours.to_dense(), theirs, rtol=1e-3, atol=1e-3)
