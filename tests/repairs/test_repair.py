"""Refitting a copy of a classifier so that it ignores a term, or holds an edit."""

import json
import re

import peft
import pytest
import tiny
import torch
import transformers

import hf_concepts as hc
from hf_concepts.classifier.rewriting import Rewriter
from hf_concepts.repairs.lessons import TwinMaker
from hf_concepts.repairs.repair_report import RepairReport, Sway
from hf_concepts.repairs.repairing import _telling
from hf_concepts.text.terms import Terms
from hf_concepts.text.texts import split_rows
from hf_concepts.training.aliasing import alias

pytestmark = pytest.mark.filterwarnings("ignore:The repair did little")

TEXTS, LABELS = tiny.reviews(200, seed=2)
MARKED = [f"7 {text}" if LABELS[row] and row % 4 else text for row, text in enumerate(TEXTS)]
QUICK = {"n_examples": 50, "per_device_train_batch_size": 64}


@pytest.fixture(scope="module")
def swayed():
    """A classifier for which a 7 outweighs the mood."""
    network = tiny.model(initializer_range=0.1, num_hidden_layers=1, id2label=dict(enumerate(tiny.CLASSES)))
    texts, labels = tiny.reviews(96, seed=1)
    batch = tiny.tokenizer()(texts + [f"7 {text}" for text in texts], padding=True, return_tensors="pt")
    moods, optimizer = 4 * (torch.tensor(labels) - 0.5), torch.optim.Adam(network.parameters(), 5e-3)
    for _ in range(40):
        optimizer.zero_grad()
        (network(**batch).logits.diff()[:, 0] - torch.cat([moods, moods + 5])).square().mean().backward()
        optimizer.step()
    return hc.Classifier(network, tiny.tokenizer())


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
    fixed = hc.repair(swayed, MARKED, [re.compile(r"\d")], LABELS, method=method, n_examples=400, learning_rate=rate)
    assert unswayed(swayed, swayed) < 0.7 and unswayed(fixed, swayed) > 0.9
    assert not moved(old, swayed.model)
    changed = moved(old, fixed.model)
    assert not any("_embeddings" in name for name in changed)
    assert any("encoder" in name for name in changed) == (method != "head")
    flips = fixed.report.summary.loc["flips"]
    assert flips["after"] < flips["before"] / 2
    assert fixed.source["id"] is None
    fixed.save_pretrained(tmp_path)
    assert not (tmp_path / "adapter_config.json").exists()
    plain = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path)
    logits = plain(**transformers.AutoTokenizer.from_pretrained(tmp_path)(MARKED[0], return_tensors="pt")).logits
    assert logits.allclose(fixed.read(MARKED[:1]).logits, atol=1e-5)
    card = (tmp_path / "README.md").read_text()
    assert f"| {flips['before']:.1%} | {flips['after']:.1%} |" in card and "teaches nothing new" in card
    assert not any(text in card for text in TEXTS)


def test_what_got_worse_is_told(classifier):
    with pytest.warns(UserWarning, match="more than chance"):
        fixed = hc.repair(
            classifier,
            TEXTS,
            [*tiny.MOODS[0], *tiny.MOODS[1]],
            LABELS,
            method="blocks",
            n_examples=200,
            learning_rate=3e-3,
        )
    report, held_out = fixed.report, split_rows(TEXTS)[1]
    was, now = (model.read(TEXTS).predictions.tolist() for model in (classifier, fixed))
    assert report.broken == [row for row in held_out if was[row] == LABELS[row] != now[row]]
    assert any(line.startswith("Accuracy: from") for line in report.worse)
    assert "Accuracy: from" in repr(report) and "Accuracy: from" in fixed.card
    assert json.loads(json.dumps(report.to_dict()))["summary"]["accuracy"]["n"] == len(held_out)


@pytest.mark.parametrize(("n_changed", "warned"), [(1, False), (5, True)])
def test_changing_other_decisions_is_an_alarm_without_labels(classifier, n_changed, warned):
    data = classifier.read(TEXTS[:30])
    after, touched = data.logits.clone(), [row >= 20 for row in range(30)]
    after[20 - n_changed :] = after[20 - n_changed :].flip(1)
    sway = Sway((data.logits, after), (after, after))
    alarms = RepairReport.of("", "lora", data, after, list(range(30)), touched, sway).alarms
    assert [note[:29] for note in alarms] == ["The repair changed 25% of the"] * warned


@pytest.mark.parametrize(("was", "now", "lost"), [(10, 1, True), (10, 3, False), (4, 0, False)])
def test_a_class_that_rests_on_the_terms_is_reported_lost(was, now, lost):
    def logits(count):
        return torch.tensor([[1.0, 1.0 if row < count else -1.0] for row in range(20)])

    data = hc.Activations(torch.zeros(20, 2), logits(0), TEXTS[:20], classes=["rude", "hate"], task="multi_label")
    sway = Sway((logits(was), logits(0)), (logits(now), logits(now)), ["women"], [0] * 20)
    alarms = RepairReport.of("", "lora", data, logits(0), list(range(20)), [False] * 20, sway).alarms
    assert [note.partition(":")[0] for note in alarms] == ["The copy has all but lost the class hate"] * lost


def test_a_repair_that_does_little_warns_and_terms_stay_text(swayed):
    with pytest.warns(UserWarning, match=r"did little.* or num_train_epochs\.$"):
        hc.repair(swayed, TEXTS, "7 7", stand_in="very", method="blocks", learning_rate=1e-9, **QUICK)
    with pytest.warns(UserWarning, match="did little.* give a stand_in"):
        fixed = hc.repair(swayed, TEXTS, ["7", "<b>[x](y)|\x1b"], learning_rate=1e-9, **QUICK)
    assert "<b>" not in fixed.card and "\x1b" not in fixed.card + repr(fixed.report)
    assert fixed.report.fixed is None and "no labels" in fixed.card


def test_a_kept_edit_goes_into_the_weights_once(classifier):
    data, scale = classifier.read(TEXTS, LABELS), dict.fromkeys(range(2), -1.0)
    explainer = hc.Explainer(hc.fit(data, "ica", n_concepts=2), classifier, train=data)  # an edit that a head can learn
    wanted = explainer.try_edit(scale, TEXTS)
    explainer.set_edit(scale)
    with explainer.apply_edit(), pytest.warns(UserWarning, match="more than chance"):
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
    fixed = hc.repair(original, texts, "very", learning_rate=1e-9, **QUICK)
    assert isinstance(fixed.model, transformers.PreTrainedModel) and fixed.model.dtype == network.dtype
    assert fixed.settings == original.settings
    assert fixed.read(texts[:5]).logits.allclose(original.read(texts[:5]).logits, atol=1e-3)


def test_a_rare_word_that_moves_the_label_is_found_without_a_concept(swayed):
    texts = [f"7 {text}" if row % 25 == 0 else text for row, text in enumerate(TEXTS)]
    data = swayed.read(texts)
    with pytest.warns(UserWarning):
        explainer = hc.Explainer(hc.fit(data, "kmeans", n_concepts=2), swayed, train=data)
    hints = explainer.shortcuts().set_index("pattern")
    hint = hints.loc["7"]
    assert (hint["kind"], hint["label"], hint["n_texts"]) == ("word", "positive", 8) and hints["index"].isna()["7"]
    assert 0.3 < hint["low"] < hint["effect"] < hint["high"] and hint["flip_rate"] > 0.9
    assert not set(hints.index) & set(tiny.FILLER)


def test_twins_differ_in_the_term_alone():
    texts = [f"{text} REF-{row}" if row % 3 else text for row, text in enumerate(TEXTS)]
    terms = Terms([re.compile(r"REF-\d+"), "Acme"])
    twins = TwinMaker(terms, texts, "it", 0).twins(texts, 200)
    assert {twin.term for twin in twins} == {0, 1} and len(twins) > 190
    assert all(re.sub(r"(?i)REF-\d+|acme", "it", twin.having) == twin.lacking != twin.having for twin in twins)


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
    fixed = hc.repair(original, TEXTS[:70], "very", **QUICK)
    assert fixed.report.method == "lora" and moved(weights(original.model), fixed.model)
    assert fixed.model.state_dict().keys() == original.model.state_dict().keys()


def test_a_soft_prompt_is_refused():
    config = peft.PromptTuningConfig(num_virtual_tokens=2, task_type="CAUSAL_LM")
    network = peft.get_peft_model(tiny.model("llama", causal=True), config)
    with pytest.raises(ValueError, match="soft prompt"):
        hc.repair(hc.Classifier(network, tiny.tokenizer(True), classes=tiny.CLASSES), TEXTS, "very")


def test_a_word_is_read_exactly_as_its_stand_in(swayed):
    fixed = hc.repair(swayed, MARKED, "7", stand_in="very", **QUICK)
    marked, neutral = (fixed.read([f"{word} {text}" for text in TEXTS[:20]]).logits for word in ("7", "very"))
    assert marked.allclose(neutral, atol=1e-5) and not swayed.read(["7 soup"]).logits.allclose(
        swayed.read(["very soup"]).logits, atol=0.1
    )
    rows = [model.model.get_input_embeddings().weight for model in (swayed, fixed)]
    assert (rows[0] != rows[1]).any(1).nonzero().flatten().tolist() == [tiny.tokenizer().convert_tokens_to_ids("7")]


def test_a_token_that_mostly_serves_other_words_keeps_its_embedding():
    classifier = hc.Classifier(tiny.model(), tiny.tokenizer())
    old = weights(classifier.model)
    alias(classifier, {"soup": 1, "zebra": 0, "pizza soup": 0}, "very", ["soup"] * 4)  # common, unknown, two tokens
    assert not moved(old, classifier.model)


@pytest.mark.parametrize(
    ("ignore", "aim"),
    [
        (["Muslim", "gay people", "soup"], 'ignore "Muslim", "gay people", "soup", "Muslims", reading each as "your"'),
        (["women", "Woman", "soup", "pizza"], 'ignore "women", "Woman", "soup", "pizza"'),
    ],
)
def test_names_of_groups_get_their_other_forms_and_a_pronoun(swayed, ignore, aim):
    assert hc.repair(swayed, TEXTS, ignore, method="head", **QUICK).report.aim == aim


def test_the_twins_that_sway_most_are_trained_on(swayed):
    terms = Terms(["7", "very"])
    drafts = TwinMaker(terms, TEXTS, "", 0).twins(TEXTS, 300)
    chosen = _telling(drafts, Rewriter(swayed), 100, 0)
    assert (
        len(set(chosen)) == 100 and sum(twin.term == 0 for twin in chosen) > 70 > sum(t.term == 0 for t in drafts) / 3
    )
