"""Making a classifier: soft prompts, LoRA and full fine-tuning."""

import os
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from sklearn.metrics import f1_score

from ..classifier import loading
from ..classifier.classifier import Classifier
from ..data.activations import Activations, checked_classes
from ..data.labels import Labels, class_names, match_labels
from ..data.task import Task, is_labelled
from ..network.processes import Device, DeviceMap, Dtype
from ..text.texts import Texts, as_texts, split_rows
from .trainer import has_bfloat16, own_randomness, train_classifier, training_arguments

METHODS = ("prompt", "lora", "full")
_SETTINGS = ("layer", "chat", "batch_tokens", *loading.SETTINGS)


def tune(
    name: str | os.PathLike[str],
    texts: Texts,
    labels: Labels,
    classes: Sequence[str] | None = None,
    *,
    method: str | None = None,
    preset: str | None = None,
    num_virtual_tokens: int = 10,
    lora_rank: int = 8,
    held_out: float = 0.1,
    seed: int = 42,
    revision: str | None = None,
    token: str | bool | None = None,
    model_kwargs: dict[str, Any] | None = None,
    device: Device | None = None,
    dtype: Dtype | None = None,
    device_map: DeviceMap | None = None,
    **options: Any,
) -> Classifier:
    """Train a classifier from a pretrained model. Its `metrics` hold the held-out accuracy and macro-F1.

    A causal language model is trained to answer a prompt with a label token. Any other model gets a
    classification head. Unlabelled texts are left out.

    Args:
        classes: The class names; by default those that the labels imply.
        method: "prompt" (a soft prompt, for language models), "lora" or "full". By default a soft prompt for a
            language model, and "full" for any other.
        preset: "paper" selects the published schedule of full fine-tuning. Soft prompts follow it anyway.
        held_out: The share of the texts to measure on, and not to train on.
        token, model_kwargs: For loading the model, as of a gated repo, or with a `quantization_config`.
        options: Settings of `Classifier`, such as `template`, `threshold` and `max_length`, and fields of
            `TrainingArguments`, such as `learning_rate`, `max_steps`, `bf16` and `gradient_checkpointing`.
    """
    if method not in (*METHODS, None):
        raise ValueError(f"Unknown method {method!r}. Choose one of: {', '.join(METHODS)}.")
    if labels is None:
        raise ValueError("Tuning needs labels. Pass them, or name their column with --label-column.")
    texts = as_texts(texts)
    classes = class_names(labels) if classes is None else checked_classes(classes, len(classes))
    settings = {key: options.pop(key) for key in _SETTINGS if key in options}
    multi_label = Task.of(len(classes), settings.get("task")).is_multi_label
    targets = match_labels(labels, classes, multi_label)
    if len(targets) != len(texts):
        raise ValueError(f"There are {len(targets)} labels for {len(texts)} texts. Give one for each.")
    labelled = is_labelled(targets)
    if not labelled.any():
        raise ValueError("No text has a label. Check the label column.")
    texts, targets = [text for text, keep in zip(texts, labelled, strict=True) if keep], targets[labelled]
    train, test = split_rows(texts, held_out)

    name = loading.place(name)
    revision, model_kwargs = loading.pinned(name, revision, {"token": token}), model_kwargs or {}
    hub = {"revision": revision, "token": token, "trust_remote_code": model_kwargs.get("trust_remote_code", False)}
    config = transformers.AutoConfig.from_pretrained(name, **hub)
    causal = loading.is_causal_checkpoint(config)
    method = method or ("prompt" if causal else "full")
    if method == "prompt" and not causal:
        raise ValueError(
            f"{name} is not a causal language model, which soft prompts need. Use method='lora' or 'full'."
        )
    arguments = training_arguments(method, preset, causal, options)
    if method == "full" and dtype is None:
        dtype = torch.float32  # small updates vanish in half-precision weights; bf16=True still computes in it
    where = loading.placement(device, dtype, device_map) | hub
    if dtype is None and where["dtype"] == "auto" and config.dtype == torch.bfloat16 and not has_bfloat16():
        where["dtype"] = torch.float16
    where |= model_kwargs
    with own_randomness(seed):
        model, new = loading.load_model(name, causal, where | ({} if causal else _new_head(classes, multi_label)))
        if method != "full":
            model = _with_adapter(model, method, causal, new, revision, num_virtual_tokens, lora_rank)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **hub)
        classifier = Classifier(model, tokenizer, classes=classes, **settings)
        classifier.origin["id"] = None  # the weights are about to be new
        train_classifier(classifier, [texts[row] for row in train], targets[train], arguments | {"seed": seed})
    classifier.metrics = _metrics(classifier.read([texts[row] for row in test]), targets[test])
    return classifier


def tune_prompt(
    name: str | os.PathLike[str],
    texts: Texts,
    labels: Labels,
    classes: Sequence[str] | None = None,
    num_virtual_tokens: int = 10,
    **options: Any,
) -> Classifier:
    """Turn a frozen causal language model into a classifier by a PEFT soft prompt. See `tune`."""
    return tune(name, texts, labels, classes, method="prompt", num_virtual_tokens=num_virtual_tokens, **options)


def _new_head(classes: list[str], multi_label: bool) -> dict[str, Any]:
    return {
        "id2label": dict(enumerate(classes)),
        "label2id": {name: index for index, name in enumerate(classes)},
        "problem_type": f"{'multi' if multi_label else 'single'}_label_classification",
        "ignore_mismatched_sizes": True,
    }


def _with_adapter(
    model: Any, method: str, causal: bool, new: set[str], revision: str | None, n_tokens: int, rank: int
) -> Any:
    import peft

    if n_tokens < 1 or rank < 1:
        raise ValueError(f"num_virtual_tokens is {n_tokens} and lora_rank is {rank}. Both must be at least 1.")
    shared = {"task_type": "CAUSAL_LM" if causal else "SEQ_CLS", "revision": revision}
    if method == "prompt":
        return peft.get_peft_model(model, peft.PromptTuningConfig(num_virtual_tokens=n_tokens, **shared))
    # Every weight that the checkpoint lacked goes into the adapter, or it would be random on each load.
    inner = f"{model.base_model_prefix}."
    fresh = sorted({key.rpartition(".")[0] if key.startswith(inner) else key.partition(".")[0] for key in new})
    lora = {"r": rank, "lora_alpha": 2 * rank, "target_modules": "all-linear", "modules_to_save": fresh or None}
    return peft.get_peft_model(model, peft.LoraConfig(**lora, **shared))


def _metrics(data: Activations, targets: torch.Tensor) -> dict[str, float]:
    return {
        "accuracy": float(data.task.matches(data.logits, targets).double().mean()),
        "macro_f1": float(f1_score(targets.numpy(), data.predictions.numpy(), average="macro", zero_division=0)),
        "n_texts": len(data),
    }
