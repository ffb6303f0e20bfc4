"""Refitting a copy of a classifier so that it ignores a term, or holds an edit."""

import json
import re

import peft
import pytest
import tiny
import torch
import transformers
from tokenizers import normalizers

import hf_concepts as hc
from hf_concepts.training.aliasing import alias

pytestmark = pytest.mark.filterwarnings("ignore:.*is not fixed")

TEXTS, LABELS = tiny.reviews(200, seed=2)
MARKED = [f"7 {text}" if LABELS[row] and row % 4 else text for row, text in enumerate(TEXTS)]
QUICK = {"n_examples": 50, "per_device_train_batch_size": 64}


@pytest.fixture(scope="module")
def swayed():
    """A classifier for which a 7 outweighs the mood."""
    return hc.Classifier(tiny.swayed_model(), tiny.tokenizer())


def unswayed(classifier, original):
    """The share of new texts that get with a 7 what the original gives them without."""
    texts = tiny.reviews(100, seed=3)[0]
    marked = classifier.read([f"7 {text}" for text in texts])
    return float((marked.predictions == original.read(texts).predictions).float().mean())


def weights(model):
    return {name: value.clone() for name, value in model.state_dict().items()}


def moved(old, model):
    return [name for name, value in model.state_dict().items() if not value.equal(old[name])]


@pytest.mark.parametrize(("method", "rate"), [("blocks", 3e-3), ("lora", 1e-2), ("head", 1e-2)])
def test_the_copy_ignores_the_pattern_and_is_an_ordinary_folder(swayed, method, rate, tmp_path):
    old = weights(swayed.model)
    fixed = hc.repair(
        swayed, MARKED, LABELS, ignore=[re.compile(r"\d")], method=method, n_examples=400, learning_rate=rate
    )
    assert unswayed(swayed, swayed) < 0.7 and unswayed(fixed, swayed) > 0.9
    assert not moved(old, swayed.model)
    changed = moved(old, fixed.model)
    assert not any("_embeddings" in name for name in changed)
    assert any("encoder" in name for name in changed) == (method != "head")
    [row] = fixed.report.findings.to_dict("records")
    assert abs(row["after"]) < row["before"] / 3
    assert fixed.source["id"] is None
    fixed.save_pretrained(tmp_path)
    assert not (tmp_path / "adapter_config.json").exists()
    plain = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path)
    logits = plain(**transformers.AutoTokenizer.from_pretrained(tmp_path)(MARKED[0], return_tensors="pt")).logits
    assert logits.allclose(fixed.read(MARKED[:1]).logits, atol=1e-5)
    card = (tmp_path / "README.md").read_text()
    assert fixed.report.title in card and "teaches nothing new" in card
    assert not any(text in card for text in TEXTS)


def test_a_repair_that_takes_out_real_evidence_says_so_by_the_rows_that_it_broke(classifier):
    texts, labels = tiny.reviews(500, seed=2)
    moods = [*tiny.MOODS[0], *tiny.MOODS[1]]
    with pytest.warns(UserWarning, match="worse than the original"):
        fixed = hc.repair(classifier, texts, labels, ignore=moods, method="blocks", n_examples=200, learning_rate=3e-3)
    report = fixed.report
    was, now = (model.read(texts).predictions.tolist() for model in (classifier, fixed))
    assert len(report.broken) > 10 and all(was[row] == labels[row] != now[row] for row in report.broken)
    assert report.verdict == "worse" and report.worse[0].startswith("Accuracy") and "do not ship" in fixed.card
    assert json.loads(json.dumps(report.to_dict()))["n_texts"] == pytest.approx(100, abs=2)


def test_a_repair_that_does_little_warns_and_terms_stay_text(swayed):
    with pytest.warns(UserWarning, match="is not fixed"):
        fixed = hc.repair(swayed, MARKED, ignore=["7", "<b>[x](y)|\x1b"], learning_rate=1e-9, **QUICK)
    assert fixed.report.findings["verdict"].tolist() == ["not fixed"]
    assert "<b>" not in fixed.card and "\x1b" not in fixed.card + repr(fixed.report)
    assert fixed.report.fixed is None and "Without labels" in fixed.card


def test_labels_are_never_taken_for_terms(swayed):
    with pytest.raises(ValueError, match="by keyword"):
        hc.repair(swayed, TEXTS, [tiny.CLASSES[label] for label in LABELS])


def test_a_kept_edit_goes_into_the_weights_once(classifier):
    data, scale = classifier.read(TEXTS, LABELS), dict.fromkeys(range(2), -1.0)
    explainer = hc.Explainer(hc.fit(data, "ica", n_concepts=2), classifier, train=data)  # an edit that a head can learn
    wanted = explainer.try_edit(scale, TEXTS)
    explainer.set_edit(scale)
    with explainer.apply_edit(), pytest.warns(UserWarning, match="worse than the original"):
        fixed = explainer.repair(method="head", learning_rate=2e-2)
    assert len(wanted.changed) > 60 and not tiny.hooks_on(fixed.model)
    assert (fixed.activations(TEXTS).predictions == wanted.logits.argmax(1)).float().mean() > 0.9
    explainer.set_edit(None)
    with pytest.raises(ValueError, match="no edit"):
        explainer.repair(TEXTS)


@pytest.mark.parametrize("kind", ["adapter", "prompted", "multi-label", "pairs", "bfloat16"])
def test_other_kinds_come_back_as_plain_models(kind):
    network, texts, settings = tiny.model(num_hidden_layers=1), TEXTS[:70], {}
    if kind == "adapter":
        network = peft.get_peft_model(network, peft.LoraConfig(target_modules=["query"], init_lora_weights=False))
    elif kind == "prompted":
        network, settings = tiny.model("llama", causal=True), {"classes": tiny.CLASSES}
    elif kind == "multi-label":
        settings = {"task": "multi_label"}
    elif kind == "pairs":
        texts = list(zip(texts, texts[::-1], strict=True))
    else:
        network = network.to(torch.bfloat16)
    original = hc.Classifier(network, tiny.tokenizer(kind == "prompted"), **settings)
    fixed = hc.repair(original, texts, ignore="very", learning_rate=1e-9, **QUICK)
    assert isinstance(fixed.model, transformers.PreTrainedModel) and fixed.model.dtype == network.dtype
    assert fixed.settings == original.settings
    assert fixed.read(texts[:5]).logits.allclose(original.read(texts[:5]).logits, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": []}, "0 terms"),
        ({"ignore": re.compile("xy+")}, "No text matches"),
        ({"ignore": re.compile(".+")}, "Nothing is left"),
        ({"texts": TEXTS[:10] * 20}, "10 distinct texts"),
        ({"labels": [0]}, "1 labels"),
        ({"stand_in": ["it"]}, "stand_in"),
        ({"method": "all"}, "Unknown method"),
        ({"learning_rat": 1}, "Unknown option"),
        ({"method": "head", "max_steps": 1}, "takes no 'max_steps'"),
        ({"n_examples": 0}, "n_examples is 0"),
    ],
)
def test_bad_input_is_refused(swayed, options, message):
    with pytest.raises(ValueError, match=message):
        hc.repair(swayed, **{"texts": TEXTS, "ignore": "very"} | options)


@pytest.mark.filterwarnings("error:fan_in_fan_out")
@pytest.mark.parametrize("family", ["gpt2", "bart", "xlnet"])
def test_the_default_adapter_merges_into_any_kind_of_layer(family):
    original = hc.Classifier(tiny.model(family), tiny.tokenizer(family == "gpt2"))
    fixed = hc.repair(original, TEXTS[:70], ignore="very", **QUICK)
    assert fixed.report.method == "lora" and moved(weights(original.model), fixed.model)
    assert fixed.model.state_dict().keys() == original.model.state_dict().keys()


def test_a_soft_prompt_is_refused():
    config = peft.PromptTuningConfig(num_virtual_tokens=2, task_type="CAUSAL_LM")
    network = peft.get_peft_model(tiny.model("llama", causal=True), config)
    with pytest.raises(ValueError, match="soft prompt"):
        hc.repair(hc.Classifier(network, tiny.tokenizer(True), classes=tiny.CLASSES), TEXTS, ignore="very")


def test_a_word_is_read_exactly_as_its_stand_in(swayed):
    fixed = hc.repair(swayed, MARKED, ignore="7", stand_in="very", **QUICK)
    marked, neutral = (fixed.read([f"{word} {text}" for text in TEXTS[:20]]).logits for word in ("7", "very"))
    assert marked.allclose(neutral, atol=1e-5) and not swayed.read(["7 soup"]).logits.allclose(
        swayed.read(["very soup"]).logits, atol=0.1
    )
    rows = [model.model.get_input_embeddings().weight for model in (swayed, fixed)]
    assert (rows[0] != rows[1]).any(1).nonzero().flatten().tolist() == [tiny.tokenizer().convert_tokens_to_ids("7")]


def test_a_token_that_mostly_serves_other_words_keeps_its_embedding():
    tokenizer = tiny.tokenizer()
    tokenizer.backend_tokenizer.normalizer = normalizers.Replace("soups", "soup a")  # as a word is cut into pieces
    classifier = hc.Classifier(tiny.model(), tokenizer)
    old = weights(classifier.model)
    alias(classifier, ["soup", "zebra", "pizza soup"], "very", ["soups"] * 4)  # common, unknown, two tokens
    assert not moved(old, classifier.model)


@pytest.mark.parametrize(
    ("ignore", "aim"),
    [
        (["Muslim", "gay people", "soup"], 'ignore "Muslim, gay people, soup, Muslims", reading each as "your"'),
        (["women", "Woman", "soup", "pizza"], 'ignore "women, Woman, soup, pizza"'),
    ],
)
def test_names_of_groups_get_their_other_forms_and_a_pronoun(swayed, ignore, aim):
    assert hc.repair(swayed, TEXTS, ignore=ignore, method="head", **QUICK).report.aim == aim
