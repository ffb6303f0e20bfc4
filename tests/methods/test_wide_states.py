"""States too wide for all their principal axes, and models too large for a full batch of gradients."""

import pytest
import tiny
import torch

import hf_concepts as hc
from hf_concepts.classifier import gradients
from hf_concepts.classifier.tokens import words_of
from hf_concepts.methods import whitening


@pytest.mark.parametrize(("n_outputs", "noise"), [(1, 0.0), (4, 1.0), (40, 0.0)])
def test_the_subspace_serves_as_well_as_all_the_axes(n_outputs, noise, monkeypatch):
    generator, width = torch.Generator().manual_seed(0), 600
    spread = torch.arange(1.0, width + 1) ** -0.5
    hidden = torch.randn(1500, width, generator=generator) * spread
    logits = hidden @ (torch.randn(width, n_outputs, generator=generator) / spread[:, None] / width**0.5)
    seen = logits + noise * torch.randn(logits.shape, generator=generator)  # most of it lies in the faint axes

    def errors():
        space = whitening.fit_space(hidden[:1000].clone(), seen[:1000])
        points = space.project(hidden[1000:]).double()
        missed = points @ space.to_logits + space.mean_logits - logits[1000:]
        return float(missed.square().mean()), float((points @ space.back + space.mean - hidden[1000:]).square().mean())

    exact = errors()
    monkeypatch.setattr(whitening, "_EXACT_UP_TO", 100)
    monkeypatch.setattr(whitening, "_SEARCHED", 200)
    ours = errors()
    assert ours != exact and ours[0] < 1.1 * exact[0] + 0.02 and ours[1] < 1.05 * exact[1]


def test_wide_states_of_low_rank_are_fitted(monkeypatch):
    monkeypatch.setattr(whitening, "_EXACT_UP_TO", 100)
    generator = torch.Generator().manual_seed(0)
    hidden = torch.randn(400, 5, generator=generator) @ torch.randn(5, 300, generator=generator)
    space = whitening.fit_space(hidden.clone(), hidden[:, :2])
    torch.testing.assert_close(
        space.project(hidden).double() @ space.back + space.mean, hidden.double(), atol=1e-2, rtol=0
    )


def test_gradients_are_batched_by_memory(monkeypatch):
    classifier = hc.Classifier(tiny.model("llama"), tiny.tokenizer(True), batch_tokens=16384)
    parts = (
        classifier.runner,
        classifier.site,
        len(words_of(classifier.runner, "the soup was very awful and slow").of_token),
    )
    assert gradients.rows_with_gradient(*parts) == 4096 // 8
    monkeypatch.setattr(classifier.model.config, "hidden_size", 4096 * 32 // 3)  # 32 blocks of 4,096, as at 8B
    assert gradients.rows_with_gradient(*parts) == 21
