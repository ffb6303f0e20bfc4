"""A checkpoint names a classifier only if that has its weights, and knows them in any form."""

import copy
import warnings

import accelerate
import peft
import pytest
import tiny
import torch
import transformers

import hf_concepts as hc
from hf_concepts.classifier.identity import fingerprint, same_weights


def quantised(network, _):
    with warnings.catch_warnings(action="ignore"):
        return torch.ao.quantization.quantize_dynamic(network, {torch.nn.Linear})


def packed(network, _):
    """As bitsandbytes leaves a model: the blocks' matrices are integers, and the rest is in half precision."""
    for module in network.half().base_model.modules():
        if isinstance(module, torch.nn.Linear):
            module.weight = torch.nn.Parameter((module.weight * 100).to(torch.int8), requires_grad=False)
    return network


FORMS = [
    lambda network, _: network,
    lambda network, _: network.half(),
    lambda network, _: network.bfloat16(),
    lambda network, _: accelerate.cpu_offload(network, "cpu"),
    lambda network, folder: accelerate.disk_offload(network.half(), folder, "cpu"),
    quantised,
    packed,
]


def test_the_same_weights_are_known_in_every_form_and_others_in_none(tmp_path):
    ours, head = tiny.model(), tiny.model()
    head.classifier.weight.data.mul_(1.05), head.classifier.bias.data.add_(0.01)
    same, *others = (
        [fingerprint(form(copy.deepcopy(network), tmp_path / str(index))) for form in FORMS]
        for index, network in enumerate([ours, tiny.model(seed=1), head])
    )
    for first in same:
        assert all(same_weights(first, second) for second in same)
        assert not any(same_weights(first, second) for other in others for second in other)
    lora = peft.get_peft_model(copy.deepcopy(ours), peft.LoraConfig(target_modules=["query"]))
    assert not any(same_weights(first, fingerprint(lora)) for first in same)
    ours.classifier.weight.data.mul_(1.002)  # within the sketch's tolerance
    assert not same_weights(same[0], fingerprint(ours))


def test_a_fingerprint_of_format_1_still_matches():
    network = tiny.model()
    for weight in network.parameters():
        weight.data = torch.arange(weight.numel()).view_as(weight) / 1024
    stored = ["734237f1201ec3c7c19b5c82650dc43f", "ec5a141b1232b025d494e19fa63b0a58"]
    for form in FORMS[:4]:
        assert same_weights(stored, fingerprint(form(copy.deepcopy(network), None)))
    assert not same_weights(stored, fingerprint(tiny.model()))


def explained(classifier):
    config = hc.ClassifSAEConfig(hidden_size=32, n_concepts=4, source=classifier.source)
    return hc.Explainer(hc.ClassifSAE(config), classifier)


@pytest.mark.parametrize("how", ["before wrapping", "after wrapping", "after our load", "merged", "new head"])
def test_a_model_tuned_in_memory_is_not_recorded_as_its_base(classifier, classifier_folder, tmp_path, how):
    load = transformers.AutoModelForSequenceClassification.from_pretrained
    network = classifier.model if how == "after our load" else load(classifier_folder)
    if how == "after wrapping":
        classifier = hc.Classifier(network, tiny.tokenizer())
        assert classifier.source["id"] == str(classifier_folder)
    if how == "merged":
        lora = peft.LoraConfig(target_modules=["query"], init_lora_weights=False)
        network = peft.get_peft_model(network, lora).merge_and_unload()
    elif how == "new head":
        network.base_model.save_pretrained(tmp_path / "headless")
        network = load(tmp_path / "headless")
    else:
        network.bert.pooler.dense.weight.data.add_(1e-3)
    if not how.startswith("after"):
        classifier = hc.Classifier(network, tiny.tokenizer())
    explainer = explained(classifier)
    with pytest.warns(UserWarning, match="not saved anywhere"):
        explainer.save_pretrained(tmp_path / "concepts")
    with pytest.raises(ValueError, match="names no classifier"):
        hc.Explainer.from_pretrained(tmp_path / "concepts")
    classifier.save_pretrained(tmp_path / "tuned")
    explainer.save_pretrained(tmp_path / "concepts")
    assert hc.Explainer.from_pretrained(tmp_path / "concepts").classifier.source == classifier.source


@pytest.mark.parametrize(("family", "dtype"), [("bert", torch.bfloat16), ("gpt2", torch.float16), ("t5", None)])
def test_an_untouched_model_keeps_its_name(tmp_path, family, dtype):
    tiny.model(family).save_pretrained(tmp_path, max_shard_size="40KB")
    network = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path, dtype=dtype)
    assert hc.Classifier(network, tiny.tokenizer()).source["id"] == str(tmp_path)


def test_concepts_go_on_naming_the_weights_that_they_were_fitted_on(explainer, classifier_folder, tmp_path):
    explainer.classifier.model.classifier.weight.data.neg_()
    explainer.save_pretrained(tmp_path)
    assert hc.AutoConceptModel.from_pretrained(tmp_path).config.source["id"] == str(classifier_folder)


def pipeline(network, task="text-classification", **options):
    return transformers.pipeline(task, model=network, tokenizer=tiny.tokenizer(), device="cpu", **options)


def test_reloading_with_a_pipeline_keeps_the_saved_settings(classifier_folder, tmp_path):
    classifier = hc.Classifier.from_pretrained(classifier_folder, 1, classes=["sad", "glad"], max_length=5)
    explained(classifier).save_pretrained(tmp_path)
    loaded = hc.Explainer.from_pretrained(tmp_path, pipeline(classifier.model)).classifier
    assert (loaded.settings, loaded.layer) == (classifier.settings, 1)


@pytest.mark.parametrize(
    ("config", "function", "task"),
    [
        ({"num_labels": 3}, "sigmoid", "multi_label"),
        ({"num_labels": 3, "problem_type": "multi_label_classification"}, "softmax", "single_label"),
        ({"num_labels": 3, "problem_type": "multi_label_classification"}, None, "multi_label"),
        ({"num_labels": 1, "problem_type": "regression"}, "sigmoid", "binary"),
    ],
)
def test_a_pipeline_is_read_as_it_scores(config, function, task):
    pipe = pipeline(tiny.model(**config), function_to_apply=function, top_k=None, truncation=True, max_length=4)
    classifier, text = hc.Classifier(pipe), "the soup was very awful"
    with pytest.warns(UserWarning, match="truncated"):
        ours = classifier.task.probabilities(classifier.activations([text]).logits)[0, -config["num_labels"] :]
    theirs = [found["score"] for found in sorted(pipe([text])[0], key=lambda found: found["label"])]
    assert classifier.task == task and ours.tolist() == pytest.approx(theirs, abs=1e-5)
