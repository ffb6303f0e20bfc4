"""A repair starts from the model that it was given, and leaves the process as it found it."""

import errno

import peft
import pytest
import tiny
import torch
import transformers
from accelerate import Accelerator

import hf_concepts as hc
from hf_concepts.network import private

TEXTS = tiny.reviews(70)[0]


def unchanged(original, folder, **options):
    """Repair with no step taken, and hold the copy and its saved folder to the original's logits."""
    fixed = hc.repair(original, TEXTS, ignore="very", **{"n_examples": 50, "learning_rate": 0.0} | options)
    fixed.save_pretrained(folder)
    assert not (folder / "adapter_config.json").exists()
    for copy in (fixed, hc.Classifier.from_pretrained(folder)):
        assert copy.read(TEXTS).logits.allclose(original.read(TEXTS).logits, atol=1e-4)
    return fixed


def test_a_decoder_without_a_pad_id_still_reads_its_last_token(tmp_path):
    original = hc.Classifier(tiny.model("llama", pad_token_id=None), tiny.tokenizer(pad_token=None))
    assert unchanged(original, tmp_path).model.config.pad_token_id is None


@pytest.mark.parametrize("target", ["lm_head", "embed_tokens"])
def test_an_adapter_on_one_of_two_tied_weights_changes_only_that(target, tmp_path):
    config = peft.LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj", target], init_lora_weights=False)
    network = peft.get_peft_model(tiny.model("llama", True, tie_word_embeddings=True), config).eval()
    unchanged(hc.Classifier(network, tiny.tokenizer(True), classes=tiny.CLASSES), tmp_path)


@pytest.mark.parametrize("method", ["lora", "head"])
def test_a_pipeline_with_an_adapter_comes_back_merged(method, classifier_folder, tmp_path):
    base = transformers.AutoModelForSequenceClassification.from_pretrained(classifier_folder)
    config = peft.LoraConfig(task_type="SEQ_CLS", target_modules=["query", "value"], init_lora_weights=False)
    for part in (peft.get_peft_model(base, config), tiny.tokenizer()):
        part.save_pretrained(tmp_path / "adapter")
    pipe = transformers.pipeline("text-classification", str(tmp_path / "adapter"), device="cpu")
    unchanged(hc.Classifier(pipe), tmp_path / "fixed", method=method)


def test_a_copy_that_decides_otherwise_is_refused():
    config = peft.LoraConfig(target_modules=["value"], init_lora_weights=False)
    network = peft.get_peft_model(tiny.model(), config).eval()
    with network.disable_adapter(), pytest.raises(ValueError, match="Before any training"):
        hc.repair(hc.Classifier(network, tiny.tokenizer()), TEXTS, ignore="very")


def test_the_callers_accelerator_is_left_alone(classifier):
    hc.repair(classifier, TEXTS, ignore="very", n_examples=50)
    try:
        mine = Accelerator(mixed_precision="bf16", cpu=True, gradient_accumulation_steps=4)
        fixed = hc.repair(classifier, TEXTS, ignore="very", n_examples=50)
        assert (mine.mixed_precision, mine.gradient_accumulation_steps) == ("bf16", 4)
        assert fixed.model.dtype == torch.float32
    finally:
        for state in private.accelerate_states():
            state.clear()


def test_a_full_disk_is_an_os_error_and_leaves_nothing(classifier, tmp_path):
    resource = pytest.importorskip("resource")
    fixed, limits = (
        hc.repair(classifier, TEXTS, ignore="very", n_examples=50),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            fixed.save_pretrained(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG and not list(tmp_path.iterdir())
