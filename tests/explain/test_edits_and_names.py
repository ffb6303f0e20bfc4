"""An explainer's edits and names, from trying them to using them after a reload."""

import pandas as pd
import pytest
import tiny
import torch
import transformers

import hf_concepts as hc
from hf_concepts.naming.namer import ChatNamer

TEXTS, LABELS = tiny.reviews(40, seed=7)


def harsh(explainer):
    """An edit that turns many decisions around."""
    return dict.fromkeys(range(len(explainer.concepts)), -3.0)


@pytest.mark.parametrize("layer", [-1, 1])
def test_a_tried_edit_equals_an_attached_one(explainer, layer):
    explainer.model.config.source = None
    explainer = hc.Explainer(explainer.model, explainer.classifier.at(layer))
    scale, before = dict.fromkeys(range(8), -2.0), explainer.classifier.activations(TEXTS).logits
    with explainer.model.attach(explainer.classifier, scale):
        attached = explainer.classifier.activations(TEXTS).logits
        tried = explainer.try_edit(scale, TEXTS)  # what is attached must not count twice
    assert torch.allclose(tried.logits, attached, atol=1e-4) and not torch.allclose(attached, before, atol=1e-2)
    assert tried.fixed is None and explainer.try_edit({}, TEXTS).logits.equal(before)


def test_fixed_and_broken_are_counted_on_labelled_rows(explainer):
    predicted = explainer.classifier.activations(TEXTS).predictions.tolist()
    first, second, *rest = explainer.try_edit(harsh(explainer), TEXTS).changed
    labels = [*predicted]
    labels[first], labels[second] = 1 - labels[first], None
    result = explainer.try_edit(harsh(explainer), TEXTS, labels)
    assert rest and (result.fixed, result.broken) == ([first], rest)
    assert (result.accuracy_before, result.accuracy_after) == pytest.approx((38 / 39, 1 - len(rest) / 39))
    assert len(explainer.try_edit(harsh(explainer)).logits) == len(explainer.held_out)


def test_a_saved_edit_works_under_a_pipeline(explainer, classifier_folder, tmp_path):
    scale = {explainer.concepts[index].name: factor for index, factor in harsh(explainer).items()}
    expected = explainer.try_edit(scale, TEXTS)
    explainer.set_edit(scale)
    explainer.save_pretrained(tmp_path)
    pipe = transformers.pipeline("text-classification", str(classifier_folder), device="cpu", batch_size=8)
    loaded, before = hc.Explainer.from_pretrained(tmp_path, pipe), pipe(TEXTS)
    assert loaded.edit == harsh(explainer)
    with loaded.model.attach(pipe):
        assert pipe(TEXTS) == before
    with loaded.apply_edit(pipe):
        after = pipe(TEXTS)
        with pytest.warns(UserWarning, match="without it"):
            assert loaded.explain(TEXTS[expected.changed[0]]).label == before[expected.changed[0]]["label"]
    assert [tiny.CLASSES.index(row["label"]) for row in after] == expected.logits.argmax(1).tolist()
    assert after != before == pipe(TEXTS)
    loaded.set_edit(None)
    with pytest.raises(ValueError, match="holds no edit"):
        loaded.apply_edit(pipe)


def test_a_reloaded_explainer_audits_the_texts_that_it_is_given(explainer, tmp_path):
    explainer.save_pretrained(tmp_path)
    loaded = hc.Explainer.from_pretrained(tmp_path)
    with pytest.raises(ValueError, match="Pass texts"):
        loaded.errors()
    assert loaded.errors(explainer.held_out.texts, explainer.held_out.labels).equals(explainer.errors())
    texts = explainer.train.texts
    again, first = (each.findings(texts, encoder=False)[["name", "effect"]] for each in (loaded, explainer))
    assert len(first)
    pd.testing.assert_frame_equal(again, first, atol=1e-4)
    moods = [[text for text, label in zip(TEXTS, LABELS, strict=True) if label == mood] for mood in (0, 1)]
    change = loaded.drift(*moods).groupby("label")["change"].sum()
    assert change["negative"] < 0 < change["positive"]


def test_a_new_name_is_saved_and_reaches_the_scores(explainer, tmp_path):
    explainer.rename({explainer.concepts[2].name: "späte Lieferung"})
    explainer.save_pretrained(tmp_path)
    loaded = hc.Explainer.from_pretrained(tmp_path)
    assert (loaded.concepts[2].name, loaded.concepts[2].named_by) == ("späte Lieferung", "user")
    assert loaded.scores.per_concept["name"].tolist() == [concept.name for concept in loaded.concepts]


@pytest.mark.parametrize("names", [{0: "a", 1: "a"}, {0: "a", 99: "b"}, {0: " "}, {0: "a\nb"}, {0: "a" * 81}, {0: 5}])
def test_a_bad_rename_changes_nothing(explainer, names):
    before = explainer.concepts
    with pytest.raises((ValueError, TypeError)):
        explainer.rename(names)
    assert explainer.concepts == before


def test_a_namer_reads_examples_and_spares_names_given_by_hand(explainer):
    mine, first, *_ = [concept.index for concept in explainer.concepts if concept.alive]
    explainer.rename({mine: "mine"})
    shown = []
    explainer.name_concepts(lambda examples: shown.append(examples) or "one\nname")
    concepts = explainer.concepts
    assert (concepts[mine].name, concepts[first].name, concepts[first].named_by) == ("mine", "one name", "model")
    assert len({concept.name for concept in concepts}) == 8
    assert set(shown[0]) <= set(explainer.examples(first, 1000)["span"])
    with pytest.warns(UserWarning, match="keep their names"):
        explainer.name_concepts(lambda examples: "", concepts=["mine"])


def test_the_chat_namer_returns_the_models_answer():
    network, tokenizer = tiny.model("llama", causal=True), tiny.tokenizer(True)
    with pytest.raises(ValueError, match="chat template"):
        ChatNamer(network, tokenizer)
    tokenizer.chat_template = "{% for m in messages %}{{ m['role'] }} {{ m['content'] }} </s> {% endfor %}"
    namer = ChatNamer(network, tokenizer)
    name = namer(["great pizza", "lovely soup"])
    assert name and set(name.split()) <= set(tiny.WORDS)
    assert name == namer(["great </s> pizza", "lovely soup"]) != namer(["rude pilot", "slow gate", "awful seat"])
