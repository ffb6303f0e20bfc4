import json
import math
import warnings

import kinds
import numpy as np
import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hf_concepts as hc
from hf_concepts.data.task import Task
from hf_concepts.modeling import scaling
from hf_concepts.scoring.ablation import random_split

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def axes_model(width, n_concepts, n_outputs=2, bias=0.0):
    """Concept j is the positive part of coordinate j."""
    config = hc.ClassifSAEConfig(hidden_size=width, n_concepts=n_concepts, k=n_concepts, n_outputs=n_outputs)
    model = hc.ClassifSAE(config)
    model.encoder.copy_(torch.eye(n_concepts, width))
    model.decoder.copy_(torch.eye(n_concepts, width))
    model.decoder_bias.fill_(bias)
    return model


def test_every_score_by_hand():
    # The logits are (x0, x1 + x3). Concept 2 is dead, and no concept sees x3.
    hidden = torch.tensor([[4.0, 3, 0, 0], [3, 4, 0, 0], [3, 0, 0, 4], [0, 3, 0, 4]])

    def tail(x):
        return torch.stack([x[:, 0], x[:, 1] + x[:, 3]], 1)

    data = hc.Activations(hidden, tail(hidden), list("abcd"), [0, 1, 1, None])
    embeddings = np.array([[1.0, 0], [1, 0], [0, 1], [1, 0]])
    scores = hc.score(axes_model(4, 3), data, tail, embeddings)
    summary, concepts = scores.summary, scores.per_concept

    assert summary["recovery_accuracy"] == 3 / 4  # the third text's decision lies in x3
    assert concepts["alive"].tolist() == [True, True, False]
    assert concepts["flip_rate"].tolist()[:2] == [1 / 3, 2 / 3]  # a zero state is a tie, which goes to class 0
    assert concepts["live_flip_rate"].tolist()[:2] == [1 / 3, 1 / 3]  # x3 keeps the last text in class 1
    assert concepts.loc[2, ["flip_rate", "tvd", "conceptsim"]].isna().all()
    assert (summary["flip_rate"], summary["global_flip_rate"]) == pytest.approx((1 / 2, 3 / 8))
    assert concepts["delta_accuracy"].tolist()[:2] == [1 / 3, 1 / 2]  # over the labelled texts alone
    assert concepts["global_delta_accuracy"].tolist()[:2] == [1 / 3, 1 / 3]

    def p(margin):
        return 1 / (1 + math.exp(-margin))

    tvd = (p(1) - p(-5)) + (p(-1) - p(-5)) + (p(5) - p(0))  # every reconstruction is rescaled to norm 5
    assert (concepts["tvd"][0], concepts["global_tvd"][0]) == pytest.approx((tvd / 3, tvd / 4), rel=1e-5)
    assert (summary["activation_rate"], summary["concepts_per_text"], summary["coverage"]) == (3 / 4, 3 / 2, 1)
    assert summary["variance_explained"] == pytest.approx(1 - 32 / (9 + 9 + 16))
    assert concepts["conceptsim"].tolist()[:2] == pytest.approx([1 / 3, 1])
    assert summary["conceptsim"] == pytest.approx(2 / 3)
    assert summary["std_conceptsim"] == pytest.approx((2 / 3 - 1 / 2) / (1 / 2))
    assert scores.sentencesim[:4] == [
        pytest.approx(0),
        pytest.approx((1 / 2 + 1 / 2 + 0 + 1) / 4),
        pytest.approx(1),
        None,
    ]
    assert scores.control.keys() == summary.keys()
    again = hc.Evaluation.from_dict(json.loads(json.dumps(scores.to_dict(), sort_keys=True, allow_nan=False)))
    assert again.to_dict() == scores.to_dict()
    assert list(again.per_concept) == list(concepts)


@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 999), st.sampled_from([Task.SINGLE_LABEL, Task.BINARY, Task.MULTI_LABEL]), st.integers(3, 30))
def test_scores_equal_a_plain_loop(seed, task, count):
    generator = torch.Generator().manual_seed(seed)
    hidden = torch.randn(count, 6, generator=generator)
    weights = torch.randn(6, 1 if task is Task.BINARY else 3, generator=generator)
    model = axes_model(6, 4, weights.shape[1], bias=0.3)

    def decide(state):
        logits = state @ weights
        return int(logits.argmax()) if task is Task.SINGLE_LABEL else (logits > 0).tolist()

    recovered, flips, live = [], [[] for _ in range(4)], [[] for _ in range(4)]
    for h, z in zip(hidden, model.encode(hidden), strict=True):
        whole = model.decode(z[None])[0]
        recovered.append(decide(whole) == decide(h))
        for j in z.nonzero()[:, 0]:
            without = model.decode(z.index_fill(0, j, 0)[None])[0]
            flips[j].append(decide(without) != decide(whole))
            live[j].append(decide(h + without - whole) != decide(h))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scaling, "_CHUNK_ROWS", 7)
        summary = hc.score(model, hc.Activations(hidden, hidden @ weights, task=task), lambda x: x @ weights).summary
    assert summary["recovery_accuracy"] == pytest.approx(np.mean(recovered))
    assert summary["flip_rate"] == pytest.approx(np.mean([np.mean(f) for f in flips if f]))
    assert summary["live_flip_rate"] == pytest.approx(np.mean([np.mean(f) for f in live if f]))
    assert summary["conceptsim"] is None


def test_control_splits_each_class_at_random():
    data, head, _ = tiny.planted(n_classes=4)
    code = random_split(data, 10, seed=0)
    assert (code.values.sum(1) == 1).all()
    assert sorted((code.values.T @ data.task.membership(data.logits).float() > 0).sum(0).tolist()) == [2, 2, 3, 3]
    assert code.values.equal(random_split(data, 10, seed=0).values)
    assert not code.values.equal(random_split(data, 10, seed=1).values)
    part = code.values[:, 0].bool()
    torch.testing.assert_close(code.decode(code.values, None)[part][0], data.hidden[part].mean(0))
    control = hc.score(axes_model(32, 20, 4), data, head, False).control
    assert (control["recovery_accuracy"], control["flip_rate"]) == (1, 0.75)  # perfect, and meaningless


def test_intervals_hold_the_score_and_narrow_with_more_texts():
    hidden, model = torch.randn(1600, 5, generator=torch.Generator().manual_seed(0)), axes_model(5, 4)

    def head(states):
        return states[:, :2] + states[:, 3:]

    data = hc.Activations(hidden, head(hidden), tiny.reviews(1600)[0])
    few, many = (hc.score(model, part, head, tiny.bag_of_words) for part in (data.select(range(100)), data))
    for name in ("recovery_accuracy", "flip_rate", "live_flip_rate", "conceptsim"):
        low, high = many.intervals[name]
        assert low <= many.summary[name] <= high
        assert 0 < high - low < 0.6 * (few.intervals[name][1] - few.intervals[name][0])


def test_a_poor_fit_says_what_to_change_and_a_good_one_is_quiet():
    data, head, _ = tiny.planted(1200)
    poor = axes_model(32, 10, bias=3.0)
    poor.encoder_bias[:] = -99
    poor.encoder_bias[:2] = 0
    data.texts = data.texts[::-1]  # so that no concept has words of its own
    with pytest.warns(UserWarning) as caught:
        problems = hc.score(poor, data, head, tiny.bag_of_words).problems
    assert [str(warning.message) for warning in caught] == problems
    for phrase in ("Only 2 of 10 concepts", "miss much", "worse than their mean", "not clearly more coherent"):
        assert any(phrase in problem for problem in problems)
    data.texts = data.texts[::-1]
    with warnings.catch_warnings(action="error", category=UserWarning):
        hc.score(hc.fit(data.select(range(900)), n_concepts=8), data.select(range(900, 1200)), head, tiny.bag_of_words)


def test_context_is_real_by_default_and_can_be_dropped():
    classifier = hc.Classifier(tiny.model("llama"), tiny.tokenizer(True), layer=0)
    data, model = classifier.activations(tiny.reviews(80)[0]), axes_model(32, 4)
    assert hc.score(model, data, classifier, False).summary["identity_recovery"] == 1
    assert hc.score(model, data, classifier, False, context=False).summary["identity_recovery"] < 0.95
    with pytest.raises(ValueError, match=r"classifier\.at\(0\)"):
        hc.score(model, data, classifier.at(1), False)
    with pytest.raises(ValueError, match="need the texts"):
        hc.score(model, hc.Activations(data.hidden, data.logits), classifier)


def test_the_wrong_tail_or_states_are_noticed(explainer):
    data, head, _ = tiny.planted(100)
    model = axes_model(32, 4)
    with pytest.warns(UserWarning, match="do not describe that classifier"):
        hc.score(model, data, lambda x: -head(x), False)
    with pytest.raises(TypeError, match="Pass tail="):
        hc.score(model, data)
    with pytest.raises(ValueError, match="width 8, not 32"):
        hc.score(axes_model(8, 4), data, head)
    other = hc.Classifier(tiny.model(seed=5), tiny.tokenizer())
    with pytest.warns(UserWarning, match="other weights"):
        hc.score(explainer.model, other.activations(tiny.reviews(30)[0]), other, False)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_encoder_does_not_judge_its_own_states(classifier_folder, tmp_path):
    encoder = kinds.encoder(classifier_folder)
    classifier = hc.Classifier.from_function(kinds.count_moods, tiny.CLASSES, encoder)
    texts = tiny.reviews(220)[0]
    for same in (encoder, encoder.encode):
        explainer = hc.discover(classifier, texts, method="kmeans", n_concepts=4, encoder=same)
        explainer.save_pretrained(tmp_path)
        assert explainer.scores.summary["conceptsim"] is None
        assert "type: conceptsim" not in (tmp_path / "README.md").read_text()
    with pytest.warns(UserWarning, match="too high, and is left out"):
        assert explainer.score(texts, encoder=encoder).summary["conceptsim"] is None
    assert explainer.score(texts, encoder=tiny.bag_of_words).summary["conceptsim"] > 0
