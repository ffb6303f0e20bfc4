"""The default preset on synthetic states, whose classes, topics and exact head are known."""

import pytest
import torch
import torch.nn.functional as F

import hf_concepts as hc
from hf_concepts.methods import whitening
from hf_concepts.methods.clusters import share_out
from hf_concepts.methods.states import classifsae_fast

pytestmark = pytest.mark.filterwarnings("ignore:Only .* texts to fit on")


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def states(n=600, width=32, classes=3, topics=2, skew=0.0):
    """States around a centre for each topic of each class, the head that tells the classes, and the topics."""
    generator = torch.Generator().manual_seed(0)
    labels = torch.multinomial(torch.arange(1.0, classes + 1) ** -skew, n, True, generator=generator)
    topic = labels * topics + torch.randint(topics, (n,), generator=generator)
    centres = normal(classes, width, seed=1)
    hidden = centres[labels] + normal(classes * topics, width, seed=2)[topic] * 0.6 + normal(n, width, seed=3) * 0.5
    return hidden, lambda h: (h @ centres.T - centres.square().sum(1) / 2) / 4, topic


def fit(hidden, tail, task=None, **options):
    """Fit on all but the last 150 rows, in few steps unless told otherwise."""
    options = {"steps": 80, "n_concepts": 6, "batch_size": 200} | options
    return hc.fit(hc.Activations(hidden[:-150], tail(hidden[:-150]), task=task), device="cpu", **options)


def recovery(model, hidden, tail):
    hidden = hidden[-150:]
    rebuilt = model.decode(model.encode(hidden), hidden.norm(dim=1))
    return model.task.agree(tail(rebuilt), tail(hidden)).float().mean()


def head_accuracy(model, hidden, tail):
    return model.task.agree(model.classify(model.encode(hidden[-150:])), tail(hidden[-150:])).float().mean()


def test_finds_the_planted_topics_in_the_plain_form():
    hidden, tail, topic = states()
    model = fit(hidden, tail, steps=None, batch_size=None)
    code = model.encode(hidden)
    counts = F.one_hot(topic).T @ F.one_hot(code.argmax(1))
    assert counts.argmax(1).unique().numel() == 6
    assert counts.amax(1).sum() > 0.97 * len(hidden)
    assert recovery(model, hidden, tail) > 0.97
    assert head_accuracy(model, hidden, tail) > 0.97
    assert (code > 0).sum(1).max() <= model.config.k == 2
    torch.testing.assert_close(model.decoder.norm(dim=1), torch.ones(6))


def test_the_saved_model_computes_what_was_trained(monkeypatch):
    seen, fold = [], classifsae_fast._fold
    monkeypatch.setattr(classifsae_fast, "_fold", lambda *args: (seen.extend(args), fold(*args)))
    hidden, tail, _ = states()
    hidden = hidden * torch.linspace(0.1, 3, 32) + 5
    model = fit(hidden, tail)
    trainee, space, _ = seen
    dense = F.linear(space.project(hidden), trainee.encoder, trainee.encoder_bias)
    code = dense.relu() * (dense >= dense.topk(2).values[:, -1:]) * trainee.gain
    expected = (code @ F.normalize(trainee.decoder) + trainee.decoder_bias).double() @ space.back + space.mean
    torch.testing.assert_close(model.decode(model.encode(hidden)), expected.float(), atol=1e-3, rtol=0)


def test_a_seed_fixes_the_fit_and_nothing_else_changes():
    hidden, tail, _ = states()
    before, original = torch.get_rng_state(), hidden.clone()
    first, again, other = (fit(hidden, tail, seed=seed, steps=10).state_dict() for seed in (1, 1, 2))
    assert all(torch.equal(first[name], again[name]) for name in first)
    assert not torch.equal(first["encoder"], other["encoder"])
    assert torch.equal(torch.get_rng_state(), before)
    assert torch.equal(hidden, original)


@pytest.mark.parametrize(
    ("scale", "shift"),
    [(1.0, 1e4), (1e-8, 0.0), (1e12, 0.0), (torch.tensor([3000.0] * 3 + [1.0] * 29), 0.0)],
    ids=["huge mean", "tiny", "huge", "massive coordinates"],
)
def test_works_at_any_mean_and_scale(scale, shift):
    hidden, tail, topic = states()
    moved, moved_tail = hidden * scale + shift, lambda h: tail((h - shift) / scale)
    model = fit(moved, moved_tail)
    assert recovery(model, moved, moved_tail) > 0.95
    assert all(concept.activation_rate > 0.05 for concept in model.concepts)
    assert (F.one_hot(topic).T @ F.one_hot(model.encode(moved).argmax(1))).amax(0).sum() > 0.9 * len(hidden)


def test_recovers_a_decision_that_has_almost_no_variance():
    hidden = normal(1500, 160) * torch.tensor([0.02] + [1.0] * 159)

    def tail(h):
        return h[:, :1] * 100

    assert recovery(fit(hidden, tail, steps=200), hidden, tail) > 0.9


@pytest.mark.parametrize(("n", "width"), [(400, 24), (40, 96)])
def test_the_space_is_uncorrelated_and_keeps_the_logits(n, width):
    hidden = normal(n, 12) @ normal(12, width, seed=1) + 3  # rank 12
    logits = hidden @ normal(width, 3, seed=2)
    space = whitening.fit_space(hidden.clone(), logits)
    points = space.project(hidden).double()
    covariance = points.T @ points / n
    assert (space.n_decision, points.shape[1]) == (3, 12)
    torch.testing.assert_close(covariance, torch.diag(covariance.diag() / covariance.trace()), atol=1e-4, rtol=0)
    torch.testing.assert_close((points @ space.back + space.mean).float(), hidden, atol=1e-2, rtol=0)
    torch.testing.assert_close((points @ space.to_logits + space.mean_logits).float(), logits, atol=0.1, rtol=0)


def test_each_of_many_skewed_classes_gets_a_concept():
    hidden, tail, _ = states(n=2500, width=64, classes=77, topics=1, skew=1.0)
    model = fit(hidden, tail, n_concepts=100)
    common = (tail(hidden[:-150]).argmax(1).bincount() >= 5).nonzero()[:, 0]
    assert len(common) > 60
    assert {int(c.label.removeprefix("LABEL_")) for c in model.concepts if c.label} >= set(common.tolist())
    assert recovery(model, hidden, tail) > 0.95


def test_concepts_are_shared_out_by_size_among_classes_with_texts_for_them():
    assert share_out(torch.tensor([1600, 100, 0, 5, 1]), 10).tolist() == [6, 3, 0, 1, 0]
    assert share_out(torch.tensor([10, 500, 90]), 2).tolist() == [0, 1, 1]
    assert share_out(torch.tensor([3, 2, 1]), 3).sum() == 3


def test_sampling_is_bounded_and_keeps_a_rare_class(monkeypatch):
    monkeypatch.setattr(classifsae_fast, "_TRAINING_ROWS", 500)
    groups = (torch.arange(50_000) < 30).long()
    rows = classifsae_fast._sample(groups, torch.Generator().manual_seed(0))
    assert len(rows.unique()) == len(rows) <= 530
    assert groups[rows].sum() == 30


def test_several_labels_at_once():
    directions = normal(4, 32)
    hidden = (normal(900, 4, seed=1) > 0.3).float() @ directions + 0.3 * normal(900, 32, seed=2)

    def tail(h):
        return 8 * (h @ torch.linalg.pinv(directions) - 0.5)

    model = fit(hidden, tail, task="multi_label", n_concepts=10, steps=200)
    assert recovery(model, hidden, tail) > 0.9
    assert head_accuracy(model, hidden, tail) > 0.9


def test_a_single_logit_that_is_not_linear_in_the_state():
    hidden = 0.3 * normal(600, 16) + F.pad(2 * normal(600, 2, seed=1).sign(), (0, 14))

    def tail(h):
        return h[:, :1] * h[:, 1:2]

    model = fit(hidden, tail, n_concepts=4)
    assert recovery(model, hidden, tail) > 0.9
    assert head_accuracy(model, hidden, tail) > 0.9


def test_fewer_distinct_states_than_concepts():
    hidden, tail, _ = states(n=5)
    hidden = hidden.repeat(80, 1)
    assert recovery(fit(hidden, tail, n_concepts=8), hidden, tail) == 1


def test_constant_logits_still_give_concepts_that_rebuild_the_states():
    hidden, _, _ = states()
    with pytest.warns(UserWarning, match="one class"):
        model = fit(hidden, lambda h: torch.zeros(len(h), 2))
    assert (model.decode(model.encode(hidden)) - hidden).square().mean() < 0.5 * hidden.var(0).mean()


def test_the_rate_loss_caps_how_often_a_concept_fires():
    hidden = normal(800, 16)
    free, capped = (
        fit(hidden, lambda h: h[:, :1], rate_weight=weight, max_rate=0.1, label_weight=0, overlap_weight=0, steps=150)
        for weight in (0, 20)
    )
    assert max(c.activation_rate for c in capped.concepts) < 0.13 < min(c.activation_rate for c in free.concepts)


def test_the_paper_preset_refuses_the_overlap_loss():
    with pytest.raises(ValueError, match="overlap_weight"):
        hc.ClassifSAEConfig(preset="paper", overlap_weight=1.0)
