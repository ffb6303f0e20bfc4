"""The baselines' equations against values worked out by hand, and their shortcuts against plain versions."""

import math

import numpy as np
import pytest
import tiny
import torch
from scipy import sparse
from sklearn.decomposition import FastICA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import hf_concepts as hc
from hf_concepts.methods.states.conceptshap import shares
from hf_concepts.methods.states.sae import SparseAutoencoder
from hf_concepts.methods.states.topk_sae import rank_latents
from hf_concepts.modeling.auto import METHODS
from hf_concepts.modeling.model import Batch


def build(method, tensors, **options):
    model = METHODS[method](METHODS[method].config_class(hidden_size=2, n_concepts=2, **options))
    for name, values in tensors.items():
        getattr(model, name).copy_(torch.tensor(values))
    return model


def terms(model, *batch, **more):
    return {name: float(value) for name, value in model.losses(Batch(*batch, **more)).items()}


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


# The unit concepts are (1, 0) and (0.6, 0.8). The decoder is relu, and the tail takes a state for its logits.
WEIGHTS = {"vectors": [[2.0, 0], [3, 4]], "inner": [[1.0, 0], [0, 1]], "outer": [[1.0, 0], [0, 1]]}
HIDDEN = torch.tensor([[0.0, 2], [1, 0]])  # projections (0, 1.6) and (1, 0.6); cosines (0, 0.8) and (1, 0.6)
LOGITS = torch.tensor([[0.0, 1], [0, 1]])
BOTH = 0.4 / math.hypot(1, 0.6)  # the first logit's lead when the second state keeps both concepts


def test_conceptshap_by_hand():
    model = build("conceptshap", WEIGHTS, decoder_width=2)
    concepts = torch.tensor([[0, 1.6], [1, 0.6]]) / 1.601
    torch.testing.assert_close(model.encode(HIDDEN), concepts)
    torch.testing.assert_close(model.decode(concepts, torch.tensor([2.0, 3])), concepts * torch.tensor([[2], [3]]))
    assert terms(model, HIDDEN, LOGITS, tail=lambda states: states) == pytest.approx(
        {
            "label": -(math.log(sigmoid(2)) + math.log(sigmoid(-BOTH))) / 2,
            "closeness": -0.1 * (1 + 0.8) / 2,
            "diversity": 0.5 * (0.6 + 0.6) / 4,
        }
    )
    # Of eight rows each concept takes its nearest two.
    eight = torch.cat([HIDDEN, torch.tensor([[-1.0, 0]] * 6)])
    found = terms(model, eight, LOGITS.repeat(4, 1), tail=lambda states: states)
    assert found["closeness"] == pytest.approx(-0.1 * (1 + 0 + 0.8 + 0.6) / 4)


def test_conceptshap_gates_by_cosine():
    model = build("conceptshap", WEIGHTS, decoder_width=2, threshold=0.7)
    assert (model.encode(100 * HIDDEN) > 0).tolist() == [[False, True], [True, False]]


@pytest.mark.parametrize(
    ("options", "second_row"),
    [
        ({"drop_rate": 0.0}, sigmoid(1) - sigmoid(BOTH)),  # not zero: the copy skips the gate
        ({"drop_rate": 0.0, "gated_causal": True}, 0),
        ({"drop_rate": 1.0}, sigmoid(1) - sigmoid(-1)),  # the last concept is never dropped
        ({"drop_rate": 1.0, "gated_causal": True}, sigmoid(1) - 0.5),
    ],
)
def test_hiconcept_by_hand(options, second_row):
    model = build("hiconcept", WEIGHTS, decoder_width=2, **options)
    torch.testing.assert_close(model.encode(HIDDEN), torch.tensor([[0, 1.6 / 1.601], [1 / 1.001, 0]]))
    # Doubling the decoder's output moves only the term that reads it before rescaling.
    model.outer.mul_(2)
    early = {
        "label": -(math.log(sigmoid(2)) + math.log(sigmoid(-1))) / 2,
        "reconstruction": ((3.2 / 1.601 - 1) ** 2 + (2 / 1.001 - 1) ** 2) / 4,
        "closeness": -0.1 * (sigmoid(0.4) + sigmoid(0.8)) / 2,
        "diversity": 0.15,
    }
    batch = {"tail": lambda states: states, "generator": torch.Generator()}
    assert terms(model, HIDDEN, LOGITS, 0.49, **batch) == pytest.approx(early, abs=1e-6)
    late = early | {"causal": -(0 + 2 * second_row) / 2}
    assert terms(model, HIDDEN, LOGITS, 0.5, **batch) == pytest.approx(late, abs=1e-6)


def test_shares_stay_bounded_and_point_as_the_plain_quotient_does():
    values = torch.tensor([[3.0, 1], [2, -1], [1, -3], [-1, -2], [1, -1.0009], [0, 0]])
    plain = values / (values.sum(1, keepdim=True) + 1e-3)
    assert plain.abs().max() > 1000 and shares(values).abs().max() < 1
    torch.testing.assert_close(*map(torch.nn.functional.normalize, (shares(values), plain)))
    assert torch.equal(shares(values)[0], plain[0])


def test_topk_sae_by_hand():
    tensors = {"encoder": [[1.0, 0], [0, 1]], "encoder_bias": [0.5, 0], "decoder": [[1.0, 0], [0, 1]]}
    options = {"n_latents": 2, "k": 1, "normalize": False}
    hidden = torch.tensor([[4.0, 1], [2, 1]])  # each is 1 from the mean; the codes are (4.5, 0) and (2.5, 0)
    expected = {"reconstruction": 0.5**2 + 2**2}
    model = build("topk_sae", tensors | {"decoder_bias": [0, -1.0]}, **options)
    assert terms(model, hidden, LOGITS) == pytest.approx(expected, rel=1e-5)
    model = build("topk_sae", tensors | {"decoder_bias": [0, -1.0]}, **options, rate_weight=2, max_rate=0.5)
    assert terms(model, hidden, LOGITS) == pytest.approx(expected | {"rate": 2 * 2.5 / 2}, rel=1e-5)


def test_selection_only_reorders_the_latents():
    data, *_ = tiny.planted(800)
    model = hc.fit(data, "topk_sae", n_concepts=4, n_latents=12, k=2, steps=5, device="cpu")
    plain = type(model)(model.config)
    SparseAutoencoder.learn(plain, data, None, torch.Generator().manual_seed(42))
    order = torch.cdist(model.encoder, plain.encoder).argmin(1)
    assert sorted(order.tolist()) == list(range(12)) != order.tolist()
    for name in ("encoder", "encoder_bias", "decoder"):
        assert torch.equal(getattr(model, name), getattr(plain, name)[order])


def latents():
    """Three classes, told apart by the columns 5, 2 and 7. Column 0 is the largest, and says nothing."""
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 300, p=[0.6, 0.3, 0.1])
    code = rng.random((300, 10)) * (rng.random((300, 10)) < 0.2)
    for label, (column, rate) in enumerate([(5, 0.9), (2, 0.7), (7, 0.5)]):
        code[:, column] = (labels == label) * (rng.random(300) < rate) * (1 + rng.random(300))
    return code * [100, 1, 1, 0, 1, 0.01, 1, 1, 1, 1], labels


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_sparse_probe_picks_what_the_dense_standardised_one_does():
    code, labels = latents()
    probe = LogisticRegression(
        l1_ratio=1, solver="saga", class_weight="balanced", max_iter=1000, tol=1e-3, random_state=0
    )
    plain = GridSearchCV(probe, {"C": [0.01, 0.1, 1]}, cv=3).fit(StandardScaler().fit_transform(code), labels)
    expected = np.argsort(-np.linalg.norm(plain.best_estimator_.coef_, axis=0))[:3].tolist()
    order = rank_latents(sparse.csr_array(code), labels, 0).tolist()
    assert order[:3] == expected and set(expected) == {2, 5, 7} and order[-1] == 3


def test_with_nothing_to_predict_the_most_active_latents_are_picked():
    code, _ = latents()
    one_class_and_a_stray = np.array([0] * 299 + [1])
    order = rank_latents(sparse.csr_array(code), one_class_and_a_stray, 0)
    assert order.tolist() == np.argsort(-code.sum(0)).tolist()


def test_ica_equals_scikit_learns_up_to_order_and_sign():
    rng = np.random.default_rng(0)
    hidden = 5 + rng.exponential(size=(5000, 4)) @ rng.normal(size=(4, 12)) + 0.1 * rng.normal(size=(5000, 12))
    model = hc.fit(hc.Activations(hidden, hidden[:, :2] - hidden[:, :2].mean(0)), "ica", n_concepts=4)
    plain = FastICA(4, whiten="unit-variance", max_iter=1000, random_state=0)
    theirs, ours = plain.fit_transform(hidden), model.encode(hidden)
    np.testing.assert_allclose(np.abs(theirs.T @ ours.numpy() / 5000).max(1), 1, atol=1e-3)
    np.testing.assert_allclose(model.decode(ours), plain.inverse_transform(theirs), atol=1e-3)
    assert (ours.pow(3).mean(0) > 1).all()


def test_ica_does_not_make_concepts_of_rounding_error():
    generator = torch.Generator().manual_seed(0)
    hidden = 50 + torch.rand(800, 3, generator=generator) @ torch.randn(3, 6, generator=generator)
    with pytest.warns(UserWarning, match="only 3 directions, so 5 of ICA's concepts are dead"):
        model = hc.fit(hc.Activations(hidden, (hidden - hidden.mean(0))[:, :2]), "ica", n_concepts=8)
    assert [concept.alive for concept in model.concepts] == [True] * 3 + [False] * 5
    torch.testing.assert_close(model.decode(model.encode(hidden)), hidden)


def test_kmeans_by_hand():
    hidden = torch.tensor([[0.0, 0], [0, 2], [2, 1], [10, 3]]).repeat(200, 1)
    model = hc.fit(hc.Activations(hidden, hidden), "kmeans", n_concepts=2)
    rebuilt = model.decode(model.encode(torch.tensor([[5.0, 2], [6, 2]])))
    torch.testing.assert_close(rebuilt, torch.tensor([[2 / 3, 1], [10, 3]]), atol=1e-4, rtol=0)
    assert model.decode(torch.zeros(1, 2)).tolist() == [[3, 1.5]]


def test_fits_that_went_wrong_say_so():
    data, head, _ = tiny.planted(800)
    with pytest.warns(UserWarning, match="ICA did not converge in 2 steps"):
        hc.fit(data, "ica", steps=2)
    with pytest.warns(UserWarning, match="No concept is active on 100% .* Lower threshold"):
        assert not any(c.alive for c in hc.fit(data, "conceptshap", head, steps=2, threshold=0.99).concepts)
    with pytest.raises(ValueError, match="passes no gradient"):
        hc.fit(data, "conceptshap", torch.no_grad()(head), steps=2)
    with pytest.raises(ValueError, match="must return a tensor of logits"):
        hc.fit(data, "hiconcept", lambda states: states, steps=2)
    with pytest.raises(TypeError, match="Pass tail="):
        hc.fit(data, "hiconcept")
    with pytest.raises(ValueError, match="n_concepts is 1"):
        hc.fit(data, "hiconcept", head, n_concepts=1)
