"""Two classifiers side by side, and the audit's commands."""

import copy
import json

import numpy as np
import pytest
import tiny
import torch
import transformers
from kinds import KINDS

import hf_concepts as hc

TEXTS, LABELS = tiny.reviews(300, seed=6)
TERMS = ["7", "8", "9"]


def changed(classifier, change):
    network = copy.deepcopy(classifier.model)
    with torch.no_grad():
        change(network)
    return network


@pytest.fixture
def worse(classifier):
    """It reads "7" and "great" as "awful"."""

    def change(network):
        table = network.get_input_embeddings().weight
        table[[tiny.WORDS.index("7"), tiny.WORDS.index("great")]] = table[tiny.WORDS.index("awful")].clone()

    return hc.Classifier(changed(classifier, change), tiny.tokenizer())


def test_what_broke_is_named_by_concept_and_by_term(explainer, worse):
    old = explainer.classifier
    result = hc.diff(old, worse, TEXTS, LABELS, explainer=explainer, terms=TERMS)
    was, now = (side.read(TEXTS).predictions.tolist() for side in (old, worse))
    assert result.broken == [row for row, label in enumerate(LABELS) if was[row] == label != now[row]]
    first, gap = result.concepts.iloc[0], result.swaps.iloc[0]
    assert first["most_often"] == "positive → negative" and set(first["rows"]) <= set(result.changed)
    assert (gap["term"], gap["label"], gap["worse"]) == ("7", "positive", True) and gap["after"] < gap["before"]
    assert result.worse[0].startswith("Accuracy: from") and all(line in repr(result) for line in result.worse)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["broken"] == result.broken
    assert hc.diff(old, worse, TEXTS, explainer=explainer, terms=TERMS, tolerance=0.9).worse == []


def test_mending_one_term_is_not_held_against_the_others(explainer, worse):
    result = hc.diff(worse, explainer.classifier, TEXTS[:120], explainer=explainer, terms=TERMS)
    assert len(result.swaps.query("widening > 0.02 and p_value < 0.05")) and result.worse == []


def test_copies_of_one_broken_text_are_no_regression(explainer, worse):
    old = explainer.classifier
    row = hc.diff(old, worse, TEXTS, LABELS, explainer=explainer, terms=False).broken[0]
    result = hc.diff(old, worse, [TEXTS[row]] * 40, [LABELS[row]] * 40, explainer=explainer, terms=False)
    assert len(result.broken) == 40 and result.worse == []


def test_classes_are_matched_by_name(classifier):
    def turn(network):
        for weight in network.classifier.parameters():
            weight.copy_(weight.flip(0))

    network = changed(classifier, turn)
    network.config.id2label = {0: "POSITIVE", 1: "NEGATIVE"}
    turned = hc.Classifier(network, tiny.tokenizer())
    with pytest.warns(UserWarning, match="none are listed"):
        result = hc.diff(classifier, turned, TEXTS[:30], LABELS[:30], terms=TERMS)
    assert result.changed == result.worse == [] and result.swaps["widening"].abs().max() < 1e-5
    with pytest.raises(ValueError, match="classes differ"):
        hc.diff(classifier, hc.Classifier(classifier.model, tiny.tokenizer(), classes=["a", "b"]), TEXTS)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_concepts_are_found_for_models_of_different_kinds(classifier):
    other, texts = hc.Classifier(tiny.model("llama", num_labels=1), tiny.tokenizer(True)), tiny.reviews(210)[0]
    result = hc.diff(classifier, other, texts, terms=False)
    differs = classifier.read(texts).predictions != other.read(texts).predictions
    assert result.changed == differs.nonzero()[:, 0].tolist() and result.fixed is None
    assert result.concepts["n_changed"].sum() > 0 and "not checked" in repr(result)


def test_the_command_can_fail_a_job(run, reviews, explainer, worse, classifier_folder, tmp_path):
    explainer.model.save_pretrained(tmp_path / "concepts")
    worse.save_pretrained(tmp_path / "new")
    options = [reviews, "--concepts", tmp_path / "concepts", "--no-swaps", "--fail-on-worse"]
    status, out, _ = run("diff", classifier_folder, tmp_path / "new", *options, "--json")
    assert status == 3 and json.loads(out)["worse"]
    status, out, _ = run("diff", tmp_path / "new", classifier_folder, *options)
    assert status == 0 and out.startswith("Better")


def test_each_question_has_a_command(run, reviews, explainer, classifier_folder, tmp_path):
    explainer.model.save_pretrained(concepts := tmp_path / "concepts")
    lines = reviews.read_text().splitlines()[:61]
    reviews.write_text("\n".join([*lines, ",positive", "great superb lovely soup,negative"]))
    swap = ["swap-test", classifier_folder, reviews, "--term", "awful", "--max-texts", 8]
    status, out, _ = run(*swap, "--json", "--out", tmp_path / "swaps.csv")
    assert status == 0 and [row["n"] for row in json.loads(out)] == [8, 8] and (tmp_path / "swaps.csv").exists()
    assert "awful" in run(*swap)[1]
    row = hc.load_texts(reviews)["row"][-1]
    assert row in [suspect["row"] for suspect in json.loads(run("suspect-labels", concepts, reviews, "--json")[1])]
    assert any(row in each["rows"] for each in json.loads(run("confusions", concepts, reviews, "--json")[1]))
    for command, shown in [
        ("suspect-labels", "great superb"),
        ("confusions", "false positive"),
    ]:
        assert shown in run(command, concepts, reviews)[1]


def test_the_repair_command(run, reviews, classifier_folder, tmp_path):
    start, fixed = ["repair", classifier_folder, reviews], tmp_path / "fixed"
    status, out, _ = run(*start, "--regex", "ver+y", "--n-examples", 50, "--out", fixed, "--json")
    assert status == 0 and [row["name"] for row in json.loads(out)["findings"]] == ["ver+y"]
    assert (fixed / "README.md").exists()
    options = ["--not-alone", "very", "--use-labels", "--may-fall", "positive", "--method", "head", "--overwrite"]
    status, out, _ = run(*start, *options, "--n-examples", 50, "--out", fixed)
    assert status == 0 and "beside other evidence" in out and "with your labels" in out
    for wrong, message in [
        (["--out", tmp_path / "other"], "either"),
        (["--out", tmp_path / "other", "--regex", "("], "no regular expression"),
        (["--out", classifier_folder, "--overwrite", "--ignore", "a"], "holds the original"),
    ]:
        status, _, error = run(*start, *wrong)
        assert status == 1 and message in error


def test_the_repair_command_builds_in_an_edit_and_names_unused_options(run, reviews, explainer, tmp_path):
    explainer.set_edit({0: 0.0})
    explainer.save_pretrained(concepts := tmp_path / "concepts")
    options = ["--edit", "--method", "head", "--max-length", 9, "--device", "cpu", "--out", tmp_path / "fixed"]
    status, out, error = run("repair", concepts, reviews, *options)
    assert status == 0 and "times 0" in out and "Not used: --max-length. " in error
    assert hc.Classifier.from_pretrained(tmp_path / "fixed").classes == explainer.classifier.classes


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", KINDS)
def test_every_kind_is_swapped_and_compared_and_repaired_or_refused(name, classifier_folder):
    classifier, predict = KINDS[name](classifier_folder)
    frames = [f"the {topic} was {{}}" for topics in tiny.TOPICS for topic in topics[:2]]
    having, lacking = (np.array(predict([frame.format(word).strip() for frame in frames])) for word in ("awful", ""))
    effects = hc.swap_test(classifier, frames, ["awful"])["effect"]
    assert list(effects) == pytest.approx((having - lacking).mean(0), abs=0.02 if "int8" in name else 1e-4)
    result = hc.diff(classifier, classifier, TEXTS[:8], terms=TERMS[:2])
    assert result.changed == result.worse == [] and len(result.swaps) >= 2
    if isinstance(classifier.model, transformers.PreTrainedModel) and name not in ("zero_shot", "dynamic_int8"):
        fixed = hc.repair(classifier, TEXTS[:60], ignore="very", n_examples=50, learning_rate=1e-9)
        assert fixed.read(TEXTS[:4]).logits.allclose(classifier.read(TEXTS[:4]).logits, atol=1e-3)
    else:
        with pytest.raises(ValueError, match=r"can be repaired|cannot be refitted"):
            hc.repair(classifier, TEXTS, ignore="very")
