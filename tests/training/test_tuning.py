import random
import warnings

import numpy as np
import peft
import pytest
import tiny
import torch

import hf_concepts as hc
from hf_concepts.training.trainer import _Collator, _Trainer, training_arguments

TEXTS, LABELS = tiny.reviews(300)
QUICK = {"device": "cpu", "max_steps": 4, "per_device_train_batch_size": 8, "learning_rate": 1e-2}


def saved(folder, family, causal=False):
    network = tiny.model(family, causal, initializer_range=0.1)
    (network if causal else network.base_model).save_pretrained(folder)
    tiny.tokenizer(causal).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("family", "method"),
    [("llama", "prompt"), ("mistral", "prompt"), ("llama", "lora"), ("gpt_neox", "full"), ("distilbert", "lora")],
)
def test_tuned_classifier_reloads_with_equal_logits(tmp_path, family, method):
    base = saved(tmp_path / "base", family, causal=family != "distilbert")
    tuned = hc.tune(base, TEXTS, LABELS, tiny.CLASSES, method=method, **QUICK)
    tuned.save_pretrained(tmp_path / "tuned")
    again = hc.Classifier.from_pretrained(tmp_path / "tuned", device="cpu")
    assert again.classes == tiny.CLASSES
    torch.testing.assert_close(again.activations(TEXTS[:20]).logits, tuned.activations(TEXTS[:20]).logits)
    assert again.source["fingerprint"] == tuned.source["fingerprint"]
    assert (tmp_path / "tuned" / "adapter_config.json").exists() == (method != "full")


def test_full_tuning_learns_and_reports_held_out_scores(tmp_path, capsys):
    states = random.getstate(), np.random.get_state()[1].copy(), torch.get_rng_state()
    options = QUICK | {"max_steps": 60, "learning_rate": 3e-3, "per_device_train_batch_size": 16}
    tuned = hc.tune(saved(tmp_path, "bert"), TEXTS, [tiny.CLASSES[label] for label in LABELS], **options)
    assert tuned.classes == tiny.CLASSES
    assert tuned.metrics["n_texts"] == 30
    assert min(tuned.metrics["accuracy"], tuned.metrics["macro_f1"]) > 0.9
    assert tuned.source["id"] is None
    assert capsys.readouterr().out == ""
    assert random.getstate() == states[0]
    assert (np.random.get_state()[1] == states[1]).all()
    assert torch.get_rng_state().equal(states[2])


def test_soft_prompt_is_seeded_lowers_the_loss_and_leaves_the_base(tmp_path):
    base = saved(tmp_path / "base", "llama", causal=True)
    ones = [1] * len(TEXTS)

    def run(steps):
        return hc.tune_prompt(base, TEXTS, ones, tiny.CLASSES, 4, **QUICK | {"max_steps": steps, "learning_rate": 0.1})

    brief, longer = run(1), run(20)
    losses = [c.task.loss(c.activations(TEXTS[:30]).logits, torch.ones(30).long()) for c in (brief, longer)]
    assert losses[1] < 0.8 * losses[0]
    assert run(1).source["fingerprint"] == brief.source["fingerprint"] != longer.source["fingerprint"]
    original = tiny.model("llama", True, initializer_range=0.1)
    assert all(a.equal(b) for a, b in zip(longer.model.base_model.parameters(), original.parameters(), strict=True))
    longer.save_pretrained(tmp_path / "adapter")
    assert peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "adapter").get_prompt(1).shape == (1, 4, 32)


def test_bf16_and_checkpointing_leave_a_plain_model(tmp_path):
    options = QUICK | {"device": None, "device_map": {"": "cpu"}, "bf16": True, "gradient_checkpointing": True}
    base = saved(tmp_path / "base", "llama", True)
    tuned = hc.tune_prompt(base, TEXTS, LABELS, tiny.CLASSES, dtype="bfloat16", **options)
    assert not tuned.model.base_model.is_activation_checkpointing
    tuned.save_pretrained(tmp_path / "tuned")
    again = hc.Classifier.from_pretrained(tmp_path / "tuned", device="cpu", dtype="bfloat16")
    torch.testing.assert_close(again.activations(TEXTS[:9]).logits, tuned.activations(TEXTS[:9]).logits)


@pytest.mark.parametrize(("family", "causal"), [("mistral", True), ("xlnet", False), ("gpt2", False)])
def test_padded_training_loss_equals_that_of_the_texts_alone(tmp_path, family, causal):
    import transformers

    network = tiny.model(family, causal, **({"pad_token_id": None} if family == "gpt2" else {}))
    if causal:
        network = peft.get_peft_model(network, peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3))
    classifier = hc.Classifier(network.eval(), tiny.tokenizer(family != "xlnet"), classes=tiny.CLASSES)
    targets = torch.tensor(LABELS[:8])
    expected = classifier.task.loss(classifier.activations(TEXTS[:8]).logits, targets)
    rows = zip(classifier.runner.tokenize(TEXTS[:8])[0], targets, strict=True)
    batch = _Collator(classifier)([{"group": [inputs], "target": target} for inputs, target in rows])
    arguments = transformers.TrainingArguments(tmp_path, use_cpu=True)
    trainer = _Trainer(classifier, classifier.task.loss, False, model=network, args=arguments)
    torch.testing.assert_close(trainer.compute_loss(network, batch), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("adapter_saved", [True, False])
def test_concept_checkpoint_reloads_base_adapter_and_template(tmp_path, adapter_saved):
    base, template = saved(tmp_path / "base", "mistral", True), "text : {text}\nAnswer\n"
    tuned = hc.tune_prompt(base, TEXTS, LABELS, tiny.CLASSES, template=template, label_tokens=["A", "B"], **QUICK)
    if adapter_saved:
        tuned.save_pretrained(tmp_path / "adapter")
    with warnings.catch_warnings(action="ignore"):
        hc.discover(tuned, TEXTS, n_concepts=4, encoder=False, steps=20).save_pretrained(tmp_path / "concepts")
    with warnings.catch_warnings(action="error", category=UserWarning):
        again = hc.Explainer.from_pretrained(tmp_path / "concepts", device="cpu").classifier
    assert (again.layer, again.settings) == (tuned.layer, tuned.settings)
    torch.testing.assert_close(again.activations(TEXTS[:9]).logits, tuned.activations(TEXTS[:9]).logits)


def test_recipes():
    prompt = training_arguments("prompt", None, True, {})
    assert (prompt["learning_rate"], prompt["lr_scheduler_kwargs"]["lr_end"]) == (5e-3, pytest.approx(1e-4))
    assert "max_steps" not in training_arguments("prompt", None, True, {"num_train_epochs": 1})
    assert training_arguments("full", "paper", False, {})["learning_rate"] == 2e-6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "prompt"}, "not a causal language model"),
        ({"method": "qlora"}, "Unknown method"),
        ({"lerning_rate": 1}, "lerning_rate"),
        ({"labels": None}, "needs labels"),
        ({"labels": LABELS[:5]}, "5 labels for 300"),
    ],
)
def test_bad_input(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        hc.tune(saved(tmp_path, "bert"), TEXTS, **{"labels": LABELS} | change)


def test_divergence_stops_with_its_cause(tmp_path):
    with pytest.raises(FloatingPointError, match="Lower learning_rate"):
        hc.tune(saved(tmp_path, "bert"), TEXTS, LABELS, **QUICK | {"learning_rate": 1e30, "max_steps": 9})


def test_loading_options_reach_the_model(classifier_folder, monkeypatch):
    from hf_concepts.classifier import loading

    given, load = [], loading.load_model
    monkeypatch.setattr(loading, "load_model", lambda *args: given.append(args[2]) or load(*args))
    options = {"token": "made-up", "model_kwargs": {"attn_implementation": "eager"}, "max_steps": 1}
    tuned = hc.tune(classifier_folder, *tiny.reviews(40), method="lora", **options)
    assert given[0]["token"] == "made-up" and tuned.model.config._attn_implementation == "eager"


@pytest.mark.parametrize(("native", "fp16", "bf16"), [(True, False, True), (False, False, False), (True, True, False)])
def test_the_precision_suits_the_gpu(classifier, monkeypatch, native, fp16, bf16):
    from hf_concepts.network import anatomy
    from hf_concepts.training import trainer

    def stop(**arguments):
        raise InterruptedError(arguments["bf16"])

    monkeypatch.setattr(anatomy, "input_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: native or including_emulation)
    monkeypatch.setattr(trainer, "_OneDevice", stop)
    with pytest.raises(InterruptedError, match=str(bf16)):
        trainer.train_classifier(classifier, ["soup"], torch.tensor([0]), {"fp16": fp16})


def test_several_gpus_do_not_multiply_the_batch(tmp_path, monkeypatch):
    from hf_concepts.training import trainer

    monkeypatch.setattr("transformers.TrainingArguments.n_gpu", 4)
    arguments = trainer._OneDevice(tmp_path, per_device_train_batch_size=2, use_cpu=True)
    assert (arguments.n_gpu, arguments.train_batch_size) == (1, 2)


def test_a_language_model_gets_a_soft_prompt_by_default(tmp_path):
    tiny.model("llama", causal=True).save_pretrained(tmp_path), tiny.tokenizer(decoder=True).save_pretrained(tmp_path)
    assert hc.tune(tmp_path, TEXTS, LABELS, tiny.CLASSES, max_steps=1).model.active_peft_config.is_prompt_learning
