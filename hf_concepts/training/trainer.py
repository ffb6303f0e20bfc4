"""Running transformers' `Trainer` on a classifier's own logits."""

import random
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..classifier.classifier import Classifier
from ..data.progress import progress
from ..network import anatomy, private
from ..network.positions import Position, token_id
from ..text.pairs import Text

Loss = Callable[[Tensor, Tensor], Tensor]

_RECIPES: dict[str, dict[str, Any]] = {
    "prompt": {"learning_rate": 5e-3, "per_device_train_batch_size": 2, "max_steps": 2000},
    "lora": {"learning_rate": 3e-4, "per_device_train_batch_size": 16, "num_train_epochs": 3, "warmup_steps": 0.05},
    "full": {"learning_rate": 3e-5, "per_device_train_batch_size": 16, "num_train_epochs": 2, "warmup_steps": 0.05},
}
_PAPER_FULL = {"learning_rate": 2e-6, "lr_scheduler_type": "cosine", "weight_decay": 0.01, "warmup_steps": 500}


def training_arguments(method: str, preset: str | None, causal: bool, options: dict[str, Any]) -> dict[str, Any]:
    """The method's recipe with the user's fields of `TrainingArguments` over it."""
    if preset not in (None, "paper") or (preset and method == "lora"):
        raise ValueError(f"There is no preset {preset!r} for {method}. Soft prompts and full tuning have 'paper'.")
    # transformers is retiring the older name, which stays valid here.
    options = {name.replace("gradient_checkpointing", "activation_checkpointing"): v for name, v in options.items()}
    check_options(options, "settings of Classifier or fields of TrainingArguments")
    recipe = dict(_RECIPES[method])
    if preset and method == "full":
        recipe |= _PAPER_FULL | {"per_device_train_batch_size": 2 if causal else 4}
    if method == "prompt" and "lr_scheduler_type" not in options:  # a straight line down to a fiftieth
        last = options.get("learning_rate", recipe["learning_rate"]) / 50
        recipe |= {"lr_scheduler_type": "polynomial", "lr_scheduler_kwargs": {"lr_end": last, "power": 1.0}}
    if "num_train_epochs" in options:
        recipe.pop("max_steps", None)
    return recipe | options


def check_options(options: dict[str, Any], allowed: str = "fields of TrainingArguments") -> None:
    if unknown := sorted(options.keys() - {spec.name for spec in fields(transformers.TrainingArguments)}):
        raise ValueError(f"Unknown option {unknown[0]!r}. Pass {allowed}.")


@contextmanager
def own_randomness(seed: int) -> Iterator[None]:
    """Seed the global generators, which `Trainer` uses, and afterwards put back the caller's states."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
            transformers.set_seed(seed)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def train_classifier(
    classifier: Classifier,
    texts: Sequence[Text],
    targets: Tensor,
    options: dict[str, Any],
    loss: Loss | None = None,
    dropout: bool = True,
) -> None:
    """Train the classifier's model in place, on the tokens that it will later be run on.

    `loss` takes a batch's logits and targets; by default it is the task's own, and the targets are labels.
    With fewer targets than texts, each is for as many texts in a row, which stay together in a batch.
    """
    model, core = classifier.model, anatomy.core_of(classifier.model)
    tokens, n_truncated = classifier.runner.tokenize(classifier.runner.frame.inputs(texts))
    classifier._warn_of_truncation(n_truncated, len(texts))
    size = len(tokens) // len(targets)
    groups = [tokens[start : start + size] for start in range(0, len(tokens), size)]
    # `Trainer` sorts by the length of `input_ids`.
    examples = [
        {"input_ids": max((inputs["input_ids"] for inputs in group), key=len), "group": group, "target": target}
        for group, target in zip(groups, targets, strict=True)
    ]
    home = anatomy.input_device(model)
    on_cpu = home.type == "cpu"
    use_cache = getattr(core.config, "use_cache", None)
    with tempfile.TemporaryDirectory() as scratch, _own_accelerator():
        quiet = {"output_dir": scratch, "save_strategy": "no", "logging_strategy": "no", "report_to": "none"}
        device = {"use_cpu": on_cpu, "bf16": not on_cpu and not options.get("fp16") and has_bfloat16()}
        device["dataloader_pin_memory"] = False  # a batch of ids is too small to gain by it
        arguments = _OneDevice(**quiet | device | options | {"remove_unused_columns": False})
        trainer = _Trainer(
            classifier,
            loss or classifier.task.loss,
            dropout or arguments.activation_checkpointing,  # which acts only in training mode
            model=model,
            args=arguments,
            train_dataset=examples,
            data_collator=_Collator(classifier),
            callbacks=[_Bar()],
        )
        for printer in (transformers.trainer.DEFAULT_PROGRESS_CALLBACK, transformers.PrinterCallback):
            trainer.remove_callback(printer)
        with _trained_in_float32(model, arguments.fp16):
            trainer.train(resume_from_checkpoint=arguments.resume_from_checkpoint)
        # Take off what training put on: the mixed-precision wrapper, checkpointing, and the cache setting.
        trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False)
    if arguments.activation_checkpointing:
        core.activation_checkpointing_disable()
        core.disable_input_require_grads()
    if use_cache is not None:
        core.config.use_cache = use_cache
    model.eval().zero_grad()
    if anatomy.input_device(model) != home:  # `Trainer` works on Accelerate's device
        model.to(home)


def has_bfloat16() -> bool:
    """Whether the GPU computes in it. An older one, such as a T4, only emulates it, and slowly."""
    return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)


@contextmanager
def _own_accelerator() -> Iterator[None]:
    """Afterwards put back Accelerate's state, which the caller's `Accelerator` shares with that of `Trainer`."""
    states = [(state, dict(state)) for state in private.accelerate_states()]
    states[-1][0].clear()  # the caller's loaders and accumulation
    try:
        yield
    finally:
        for state, was in states:
            if was or state is not states[0][0] or state.get("num_processes") == 1:  # a process group stays
                state.clear()
                state.update(was)


@contextmanager
def _trained_in_float32(model: Any, wanted: bool) -> Iterator[None]:
    """Mixed precision in float16 cannot scale the gradients of weights that are themselves in it."""
    halves = [w for w in model.parameters() if wanted and w.requires_grad and w.dtype == torch.float16]
    try:
        for weight in halves:
            weight.data = weight.data.float()
        yield
    finally:
        for weight in halves:
            weight.data, weight.grad = weight.data.half(), None


class _OneDevice(transformers.TrainingArguments):
    """With several GPUs in sight, `Trainer` would use `DataParallel`, and multiply the batch size."""

    @property
    def n_gpu(self) -> int:
        return int(min(1, super().n_gpu))


class _Collator:
    """Pads a shuffled batch on the side that leaves the position read, and every position id, unchanged."""

    def __init__(self, classifier: Classifier) -> None:
        config = anatomy.text_config(classifier.model)
        pad = token_id(config, "pad")
        if pad is None:
            known = (classifier.tokenizer.pad_token_id, classifier.tokenizer.eos_token_id, 0)
            pad = next(value for value in known if value is not None)
            if classifier.site.position is Position.LAST_NON_PAD:  # the head finds the last token by it
                config.pad_token_id = pad
        self._pad = pad
        self._side = "left" if classifier.site.position is Position.LAST_COLUMN else "right"

    def __call__(self, examples: list[dict[str, Any]]) -> dict[str, Tensor]:
        texts = (inputs for example in examples for inputs in example["group"])
        rows = [inputs | {"attention_mask": [1] * len(inputs["input_ids"])} for inputs in texts]
        targets = torch.stack([example["target"] for example in examples])
        batch = {
            name: pad_sequence(
                [torch.tensor(row[name]) for row in rows], True, self._pad if name == "input_ids" else 0, self._side
            )
            for name in rows[0]
        }
        return batch | {"targets": targets}


class _Trainer(transformers.Trainer):
    def __init__(self, classifier: Classifier, loss: Loss, dropout: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._classifier, self._loss, self._dropout = classifier, loss, dropout
        self.model_accepts_loss_kwargs = False  # the loss is a batch's mean, for Trainer to accumulate

    def compute_loss(self, model: Any, inputs: dict[str, Tensor], *_: Any, **__: Any) -> Tensor:
        targets = inputs.pop("targets")
        inputs = {name: values.to(self._classifier.device) for name, values in inputs.items()}
        model.train(self._dropout)
        logits = self._logits(model, inputs)
        loss = self._loss(logits, targets.to(logits.device))
        if not loss.isfinite():
            raise FloatingPointError(
                f"At step {self.state.global_step} the loss is not finite. Lower learning_rate, or use dtype='float32'."
            )
        return loss.to(self.args.device)

    def _logits(self, model: Any, inputs: dict[str, Tensor]) -> Tensor:
        logits: Tensor
        if (prompt := self._classifier.runner.prompt) is None:
            logits = model(**inputs).logits
        else:  # only the label tokens count, and only at each prompt's end
            padding = (inputs["attention_mask"] == 0).sum(1)
            logits = model(**inputs, logits_to_keep=int(padding.max()) + 1).logits
            logits = logits[torch.arange(len(logits)), -1 - padding.to(logits.device)][:, prompt.label_ids]
        return logits.float()


class _Bar(transformers.TrainerCallback):
    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._bar = progress("Tuning", state.max_steps, "step")

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._bar.update(state.global_step - self._bar.n)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._bar.close()
