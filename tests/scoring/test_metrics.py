"""ConceptSim and SentenceSim through `evaluate`, against their definitions written out pair by pair."""

import re
import sys
from itertools import combinations

import evaluate
import jenkspy
import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hf_concepts._metric_names import NAMES, SPACES
from hf_concepts.modeling.thresholds import natural_break
from hf_concepts.scoring import similarity


@pytest.fixture(scope="module")
def conceptsim():
    return evaluate.load("conceptsim", keep_in_memory=True)


@pytest.fixture(scope="module")
def sentencesim():
    return evaluate.load("sentencesim", keep_in_memory=True)


def sample(seed, n=40, kind="sparse"):
    """Activations with a dead column and one of a single member, and embeddings of any length."""
    rng = np.random.default_rng(seed)
    values = {
        "sparse": rng.random((n, 7)) * (rng.random((n, 7)) < 0.4),
        "signed": rng.normal(size=(n, 7)),
        "tied": rng.choice([0.0, 0.0, 1.0, 1.3], (n, 7)),
    }[kind]
    values[:, 1:3] = 0
    values[0, 2] = 1
    return values, (rng.normal(size=(n, 5)) + 0.5) * rng.uniform(0.1, 9, (n, 1))


def cosines(embeddings):
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    return unit @ unit.T


def plain_conceptsim(values, embeddings):
    cos = cosines(embeddings)
    breaks = [jenkspy.jenks_breaks(column, n_classes=2)[1] if np.ptp(column) else None for column in values.T]
    groups = [[] if cut is None else np.flatnonzero(column > cut) for column, cut in zip(values.T, breaks, strict=True)]
    pairs = [[cos[pair] for pair in combinations(group, 2)] for group in groups]
    overall, everything = np.mean(np.concatenate(pairs)), cos[np.triu_indices(len(cos), 1)]
    return {
        "conceptsim": overall,
        "std_conceptsim": (overall - everything.mean()) / everything.std(),
        "per_concept": [np.mean(found) if found else None for found in pairs],
        "n_active": [len(group) for group in groups],
        "thresholds": breaks,
    }


def plain_sentencesim(values, embeddings, p):
    cos, alive = cosines(embeddings), np.flatnonzero(values.any(0))
    tops = [{c for c in sorted(alive, key=lambda c, row=row: -row[c])[:p] if row[c]} for row in values]
    result = []
    for k in range(p + 1):
        partners = [[j for j, b in enumerate(tops) if j != i and len(a & b) == k] for i, a in enumerate(tops)]
        means = [cos[i, found].mean() for i, found in enumerate(partners) if found]
        result.append(np.mean(means) if means else None)
    return {"sentencesim": result}


def assert_close(result, expected):
    assert result.keys() == expected.keys()
    for key, value in expected.items():
        assert result[key] == pytest.approx(value, abs=1e-9), key


@pytest.mark.parametrize("kind", ["sparse", "signed", "tied"])
@pytest.mark.parametrize("seed", range(4))
def test_both_metrics_equal_brute_force(conceptsim, sentencesim, seed, kind):
    values, embeddings = sample(seed, kind=kind)
    assert_close(conceptsim.compute(activations=values, embeddings=embeddings), plain_conceptsim(values, embeddings))
    for p in (1, 3, 5, 10):
        result = sentencesim.compute(activations=values, embeddings=embeddings, p=p)
        assert_close(result, plain_sentencesim(values, embeddings, p))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@example([1.0, 2.0, 2.0, 3.0])  # two breaks are equally good
@given(
    st.one_of(
        st.lists(st.integers(0, 4).map(float), min_size=2, max_size=30),
        st.lists(st.integers(-4000, 4000).map(lambda value: value / 64), min_size=2, max_size=30),
    ).filter(lambda values: len(set(values)) > 1)
)
def test_the_break_is_that_of_jenkspy(values):
    ours, theirs = natural_break(np.array(values)), jenkspy.jenks_breaks(values, n_classes=2)[1]
    assert ours == theirs


def test_degenerate_inputs_have_defined_results(conceptsim, sentencesim):
    inputs = {"activations": [[0, 5, 2], [0, 0, 2], [0, 0, 2]], "embeddings": [[1, 0], [0, 1], [0, 2]]}
    assert conceptsim.compute(**inputs) == {
        "conceptsim": None,
        "std_conceptsim": None,
        "per_concept": [None] * 3,
        "n_active": [0, 1, 0],
        "thresholds": [None, 0, None],
    }
    assert sentencesim.compute(**inputs, p=2)["sentencesim"] == pytest.approx([None, 1 / 3, None])
    assert sentencesim.compute(activations=[[1.0]], embeddings=[[1.0]])["sentencesim"] == [None] * 6
    assert sentencesim.compute(activations=[[0], [0]], embeddings=[[1], [1]], p=1)["sentencesim"] == [1, None]


def test_every_way_of_giving_the_rows_agrees(tmp_path):
    texts = tiny.reviews(40)[0]
    values, embeddings = sample(0)[0], tiny.bag_of_words(texts).double().numpy()
    expected = plain_conceptsim(values, embeddings)
    metric = evaluate.load("conceptsim", cache_dir=tmp_path, encoder=tiny.bag_of_words)
    assert_close(metric.compute(activations=values.tolist(), texts=texts), expected)
    assert_close(metric.compute(activations=pd.DataFrame(values), texts=pd.Series(texts)), expected)
    tensor = torch.tensor(values, requires_grad=True)
    assert_close(metric.compute(activations=tensor, texts=texts, embeddings=embeddings, encoder="unused"), expected)
    metric.add_batch(activations=values[:9], embeddings=embeddings[:9])
    metric.add(activations=values[9], embeddings=embeddings[9])
    assert_close(metric.compute(activations=values[10:], embeddings=embeddings[10:]), expected)
    metric.add_batch(activations=values[:9], texts=["unused"] * 9)
    metric.add_batch(activations=values[9:])
    assert_close(metric.compute(embeddings=embeddings), expected)


def test_combine(tmp_path):
    texts = tiny.reviews(40)[0]
    values, embeddings = sample(1)[0], tiny.bag_of_words(texts).double().numpy()
    expected = plain_conceptsim(values, embeddings) | plain_sentencesim(values, embeddings, 3)
    both = evaluate.combine(["conceptsim", "sentencesim"])
    assert_close(both.compute(activations=values, texts=texts, embeddings=embeddings, p=3), expected)
    both.add_batch(activations=values[1:], texts=texts[1:])
    both.add(activations=values[0], texts=texts[0])
    assert_close(both.compute(p=3, encoder=tiny.bag_of_words), expected)
    both.add_batch(activations=values[1:], texts=texts[1:], embeddings=embeddings[1:])
    both.add(activations=values[0], embeddings=embeddings[0])
    assert_close(both.compute(p=3, encoder=lambda _: pytest.fail("embedded the texts")), expected)
    both = evaluate.combine([evaluate.load(name, "embeddings", cache_dir=tmp_path) for name in NAMES])
    for rows in (slice(9), slice(9, None)):
        both.add_batch(activations=values[rows], embeddings=embeddings[rows])
    assert_close(both.compute(p=3), expected)


def test_the_encoder_is_minilm_unless_named(conceptsim, monkeypatch):
    asked = []
    monkeypatch.setattr(similarity, "load_encoder", lambda name, _: asked.append(name) or tiny.bag_of_words)
    conceptsim.compute(activations=[[0], [1]], texts=["a", "the"])
    conceptsim.compute(activations=[[0], [1]], texts=["a", "the"], encoder="org/other")
    assert asked == ["sentence-transformers/all-MiniLM-L6-v2", "org/other"]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"activations": [[0, 1, 2], [0, 1, np.nan]]}, "NaN in column 2, row 1"),
        ({"activations": pd.DataFrame({"a": [0, 1], "b": [np.inf, 1]})}, r"column 1 \('b'\)"),
        ({"activations": [0, 1]}, "shape"),
        ({"activations": [[0, 1], [1]]}, "equal length"),
        ({"activations": None}, "no activations"),
        ({"embeddings": [[1.0]]}, "1 embeddings for 2 rows"),
        ({"embeddings": [[1.0], [0.0]]}, "Embedding 1 is zero"),
        ({"embeddings": None}, "texts with every batch"),
        ({"p": 11, "embeddings": None}, "p is 11"),
        ({"encodr": "x"}, "no option 'encodr'"),
    ],
)
def test_bad_input_is_named_and_leaves_no_rows_behind(sentencesim, inputs, message):
    good = {"activations": [[0.0], [1.0]], "embeddings": [[1.0], [-1.0]], "p": 1}
    with pytest.raises((ValueError, TypeError), match=message):
        sentencesim.compute(**good | inputs)
    assert sentencesim.compute(**good) == {"sentencesim": [-1, None]}


def test_batches_must_match(conceptsim):
    conceptsim.add_batch(activations=[[0, 1, 2]], embeddings=[[1]])
    with pytest.raises(ValueError, match=r"widths \[3, 1\]"):
        conceptsim.compute(activations=[[0]], embeddings=[[1]])
    conceptsim.add_batch(activations=[[0]], texts=["a"], embeddings=[[1]])
    with pytest.raises(ValueError, match="embeddings with every batch"):
        conceptsim.compute(activations=[[1]], texts=["b"])


@pytest.mark.parametrize("name", NAMES)
def test_a_space_loads_by_path_without_the_shim_and_its_snippet_runs(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    scope = {}
    exec(re.search(r"```python\n(.*?)```", (SPACES / name / "README.md").read_text(), re.S)[1], scope)
    assert np.max(scope["result"][name]) > 0.9
    factory = evaluate.loading.evaluation_module_factory
    monkeypatch.setattr(evaluate.loading, "evaluation_module_factory", factory.__wrapped__)
    metric = evaluate.load(str(SPACES / name))
    assert metric.name == name and "@misc" in metric.citation


def test_the_shim_leaves_other_names_alone(tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    script = (SPACES / "conceptsim" / "conceptsim.py").read_text()
    (tmp_path / "mine" / "mine.py").write_text(script.replace("class Conceptsim", "class Mine"))
    monkeypatch.chdir(tmp_path)
    assert evaluate.load("mine").name == "mine"
    monkeypatch.setitem(sys.modules, "hf_concepts.scoring", None)
    with pytest.raises(ImportError, match=r"pip install git\+"):
        exec(script, {})
