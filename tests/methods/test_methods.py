"""The contract that every registered method keeps, and what each can find."""

import copy
import random
import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from scipy.optimize import linear_sum_assignment

import hf_concepts as hc
from hf_concepts.modeling.auto import METHODS

pytestmark = pytest.mark.filterwarnings(
    "ignore:Only .* texts to fit on", "ignore:ICA did not converge", "ignore:No concept is"
)

if "l1_autoencoder" not in METHODS:  # the example's method is held to the contract too, and then put aside
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "new_method.py"))
EXAMPLE = METHODS.pop("l1_autoencoder")
NAMES = [*sorted(METHODS), "l1_autoencoder"]
QUICK = {"steps": 10, "batch_size": 64, "learning_rate": 1e-2, "decoder_width": 32, "n_concepts": 8}


@pytest.fixture(autouse=True)
def _example(monkeypatch):
    monkeypatch.setitem(METHODS, "l1_autoencoder", EXAMPLE)


def fit(data, method, tail, seed=0, **options):
    known = METHODS[method].config_class.options()
    quick = {name: value for name, value in QUICK.items() if name in known}
    small = {"n_latents": 12, "k": 3} if method == "topk_sae" else {}
    return hc.fit(data, method, tail, seed, device="cpu", **quick | small | options)


@pytest.fixture(scope="module")
def fitted(classifier_folder):
    """The tiny classifier, some of its activations, and each method's fit to them."""
    classifier = hc.Classifier.from_pretrained(classifier_folder, layer=1, device="cpu")
    data = classifier.activations(tiny.reviews(120)[0])
    return classifier, data, cache(lambda method: fit(data, method, classifier))


def test_the_registry_holds_the_documented_methods():
    assert set(NAMES) >= {"classifsae", "topk_sae", "ica", "conceptshap", "hiconcept", "kmeans"}


@pytest.mark.parametrize("method", NAMES)
class TestContract:
    def test_a_row_does_not_depend_on_its_batch(self, method, fitted):
        _, data, models = fitted
        model, hidden = models(method), data.hidden[:16]
        concepts, norm = model.encode(hidden), hidden.norm(dim=1)
        rebuilt = model.decode(concepts, norm)
        assert concepts.shape == model.preactivations(hidden).shape == (16, 8) and concepts.any()
        for row in range(16):
            one = slice(row, row + 1)
            torch.testing.assert_close(model.encode(hidden[one]), concepts[one], atol=1e-3, rtol=1e-4)
            torch.testing.assert_close(model.decode(concepts[one], norm[one]), rebuilt[one], atol=1e-4, rtol=1e-4)

    def test_decodes_in_the_units_of_the_states(self, method, fitted):
        _, data, models = fitted
        model, norm = models(method), data.hidden.norm(dim=1)
        assert 0.3 < (model.decode(model.encode(data.hidden), norm).norm(dim=1) / norm).median() < 3
        assert model.encode(torch.zeros(1, 32)).isfinite().all()
        assert model.decode(torch.zeros(1, 8), torch.ones(1)).isfinite().all()

    def test_preactivations_have_a_gradient_for_every_concept(self, method, fitted):
        _, data, models = fitted
        jacobian = torch.autograd.functional.jacobian(models(method).preactivations, data.hidden[:1])
        assert jacobian.view(8, -1).any(1).all()

    def test_saves_and_loads(self, method, fitted, tmp_path):
        _, data, models = fitted
        model = copy.deepcopy(models(method))
        model.save_pretrained(tmp_path)
        loaded = hc.AutoConceptModel.from_pretrained(tmp_path)
        assert type(loaded) is type(model) and loaded.concepts == model.concepts
        assert all(getattr(loaded.config, name) == getattr(model.config, name) for name in model.config.options())
        concepts, norm = model.encode(data.hidden), data.hidden.norm(dim=1)
        assert torch.equal(loaded.encode(data.hidden), concepts)
        assert torch.equal(loaded.decode(concepts, norm), model.decode(concepts, norm))

    @torch.no_grad()
    def test_only_a_real_edit_changes_the_logits(self, method, fitted):
        classifier, data, models = fitted
        model, network = models(method), classifier.model
        batch = classifier.tokenizer(data.texts[:8], padding=True, return_tensors="pt")
        plain = network(**batch).logits
        for scale in (None, {0: 1.0}):
            with model.attach(network, scale) as trace:
                assert torch.equal(network(**batch).logits, plain)
        torch.testing.assert_close(trace.concepts, model.encode(data.hidden[:8]), atol=1e-2, rtol=1e-3)
        concept = int(trace.concepts.abs().sum(0).argmax())
        with model.attach(network, {concept: 0.0}):
            changed = (network(**batch).logits != plain).any(1)
        assert torch.equal(changed, trace.concepts[:, concept] != 0) and changed.any()
        assert tiny.hooks_on(network) == 0

    def test_the_seed_decides_and_the_caller_is_left_alone(self, method, fitted):
        classifier, data, models = fitted
        first = models(method).state_dict()
        weights, hidden = copy.deepcopy(classifier.model.state_dict()), data.hidden.clone()
        torch.rand(1), np.random.rand(), random.random()
        before = torch.get_rng_state(), np.random.get_state()[1:3], random.getstate()
        with torch.inference_mode():
            again = fit(data, method, classifier).state_dict()
        other = fit(data, method, classifier, seed=1).state_dict()
        assert all(torch.equal(first[name], again[name]) for name in first)
        assert not all(torch.equal(first[name], other[name]) for name in first)
        np.testing.assert_equal(np.random.get_state()[1:3], before[1])
        assert torch.equal(torch.get_rng_state(), before[0]) and random.getstate() == before[2]
        assert torch.equal(data.hidden, hidden) and all(p.grad is None for p in classifier.model.parameters())
        assert all(torch.equal(value, weights[name]) for name, value in classifier.model.state_dict().items())

    @pytest.mark.filterwarnings("ignore::UserWarning")
    @pytest.mark.parametrize("task", ["binary", "multi_label"])
    def test_takes_every_kind_of_head(self, method, task):
        planted, head, _ = tiny.planted(160, n_classes=2 if task == "binary" else 3)

        def tail(states):
            logits = head(states)
            return logits[:, :1] - logits[:, 1:] if task == "binary" else logits - 1

        data = hc.Activations(planted.hidden, tail(planted.hidden), task=task)
        model = fit(data, method, tail, **{} if method == "kmeans" else {"steps": 80})
        commonest = data.task.groups(data.logits).bincount().max() / len(data)
        assert model.task == task and hc.score(model, data, tail).summary["recovery_accuracy"] > commonest + 0.2


def matched(model, data, code):
    """The correlation of each planted concept with the found one that it is matched to."""
    count = code.shape[1]
    correlations = torch.corrcoef(torch.cat([code, model.encode(data.hidden)], 1).T).nan_to_num()[:count, count:]
    return correlations[linear_sum_assignment(correlations, maximize=True)]


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("classifsae", {"steps": 200, "learning_rate": None, "batch_size": None}),
        ("kmeans", {}),
        ("topk_sae", {"steps": 200, "k": 1, "n_latents": 16, "batch_size": 128}),
    ],
)
def test_finds_planted_concepts(method, options):
    data, head, code = tiny.planted()
    assert matched(fit(data, method, head, 42, **options), data, code).min() > 0.9


@pytest.mark.parametrize("method", ["conceptshap", "hiconcept"])
def test_the_completeness_methods_find_the_decision_but_blend_the_concepts(method):
    """Their regulariser pulls each vector to a quarter of the batch, and a planted concept has an eighth."""
    data, head, code = tiny.planted()
    model = fit(data, method, head, 42, steps=200, batch_size=128)
    concepts = model.encode(data.hidden)
    assert data.task.agree(head(model.decode(concepts, data.hidden.norm(dim=1))), data.logits).float().mean() > 0.97
    assert 0.45 < matched(model, data, code).mean() < 0.9 and (concepts != 0).sum(1).float().mean() > 1.5


def test_ica_finds_independent_concepts_but_not_ones_that_exclude_each_other():
    data, head, code = tiny.planted()
    assert matched(fit(data, "ica", head, steps=1000), data, code).mean() < 0.6
    generator = torch.Generator().manual_seed(0)
    code = (torch.rand(1000, 8, generator=generator) < 0.1) * (2 + torch.rand(1000, 8, generator=generator))
    hidden = 3 + code @ torch.randn(8, 32, generator=generator) + 0.05 * torch.randn(1000, 32, generator=generator)
    data = hc.Activations(hidden, head(hidden - 3))
    assert matched(fit(data, "ica", head, steps=1000), data, code).min() > 0.98  # signs included
