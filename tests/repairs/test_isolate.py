"""Telling a marker from the class that it comes with."""

import pytest
import tiny
import torch

import hf_concepts as hc
from hf_concepts.repairs.isolating import twins
from hf_concepts.text.places import Place, spans_of
from hf_concepts.text.terms import Terms


@pytest.fixture(scope="module")
def audited():
    """A classifier for which a 7 outweighs the mood, explained on texts where only praise has one."""
    network, (texts, labels) = tiny.model(initializer_range=0.1, num_hidden_layers=1), tiny.reviews(96, seed=1)
    batch = tiny.tokenizer()(texts + [f"7 {text}" for text in texts], padding=True, return_tensors="pt")
    moods, optimizer = torch.tensor(labels) - 0.5, torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(40):
        optimizer.zero_grad()
        (network(**batch).logits.diff()[:, 0] - torch.cat([moods, moods + 1.5])).square().mean().backward()
        optimizer.step()
    classifier, (texts, labels) = hc.Classifier(network, tiny.tokenizer()), tiny.reviews(300, seed=2)
    texts = [f"7 {text}" if labels[row] and row % 10 else text for row, text in enumerate(texts)]
    with pytest.warns(UserWarning):
        return hc.discover(classifier, texts, method="kmeans", n_concepts=2, encoder=False)


def test_the_audit_finds_a_marker_and_its_removal_undoes_it(audited, tmp_path):
    pattern = audited.shortcuts()["pattern"][0]
    assert pattern == "7"
    isolated = audited.isolate(pattern)
    texts, labels = tiny.reviews(100, seed=3)
    marked = [f"7 {text}" for text in texts]
    result = isolated.try_edit(isolated.edit, marked, labels)
    assert result.accuracy_before < 0.65 and result.accuracy_after > 0.85
    assert isolated.try_edit(isolated.edit, texts).changed == []
    isolated.model.save_pretrained(tmp_path)
    with hc.Explainer.from_pretrained(tmp_path, audited.classifier).apply_edit():
        assert torch.allclose(audited.classifier.activations(marked).logits, result.logits, atol=1e-3)


def test_an_edit_that_does_little_warns(audited):
    with pytest.warns(UserWarning) as caught:
        audited.isolate("very")
    assert any("does little" in str(warning.message) for warning in caught)
    with pytest.raises(ValueError, match="Only 0 of the texts"):
        audited.isolate("zorblat")


@pytest.mark.parametrize(
    ("pattern", "text", "left"),
    [
        ("[ap]", "[AP] a map", "a map"),
        ("ap", "a map AP apt", "a map apt"),
        ("!!", "good!! soup", "good soup"),
        ("ref-<number>", "soup REF-204", "soup"),
        ("gay", "I am gay, gay.", "I am."),
        ("20", "in 2020", "in 2020"),
        ("广告", "本文广告很多", "本文很多"),
        (".*", "soup .* pasta", "soup pasta"),
    ],
)
def test_a_pattern_is_taken_out_whole(pattern, text, left):
    assert Place(text, spans_of(Terms([pattern]).find(text))).filled() == left


def test_a_marker_is_put_where_it_occurs():
    pairs = [(f"question {row}", f"answer {row}" + " (ad)" * (row < 10)) for row in range(20)]
    marked, unmarked = twins(pairs, "(ad)", 100)
    assert sorted(unmarked) == sorted((f"question {row}", f"answer {row}") for row in range(20))
    assert marked == [(first, f"{second} (ad)") for first, second in unmarked]
