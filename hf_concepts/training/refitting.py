"""A copy of a classifier in plain weights, trained towards given logits."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..classifier.classifier import Classifier
from ..data.progress import progress
from ..data.task import Task
from ..network import anatomy
from ..text.pairs import Text
from .copying import Kind, plain_copy
from .copying import why_no_refit as why_no_refit

_BLOCKS: dict[str, Any] = {"per_device_train_batch_size": 16, "num_train_epochs": 1, "warmup_steps": 0.05}
_BLOCKS |= {"train_sampling_strategy": "group_by_length"}
_RECIPES: dict[str, dict[str, Any]] = {
    "blocks": _BLOCKS | {"learning_rate": 1e-4},
    "lora": _BLOCKS | {"learning_rate": 1e-3},
    "head": {"learning_rate": 1e-3, "per_device_train_batch_size": 64, "num_train_epochs": 30},
}
_TEMPERATURE = 2.0  # so that the logits of sure decisions count too
_LORA_RANK = 8


@dataclass(frozen=True)
class Refit:
    """A way to refit a classifier. Making one checks everything that can be checked before the slow part."""

    classifier: Classifier
    method: str
    seed: int
    options: dict[str, Any]

    def __post_init__(self) -> None:
        from .trainer import check_options  # `Trainer` imports peft and datasets, which explaining does without

        if self.method not in _RECIPES:
            raise ValueError(f"Unknown method {self.method!r}. Choose one of: {', '.join(_RECIPES)}.")
        check_options(self.options)
        if self.method == "head" and (others := sorted(self.options.keys() - _RECIPES["head"].keys())):
            raise ValueError(f"method='head' takes no {others[0]!r}. Its options are {', '.join(_RECIPES['head'])}.")
        if reason := why_no_refit(self.classifier):
            raise ValueError(reason)

    def __call__(self, texts: Sequence[Text], targets: Tensor, kind: type[Kind]) -> Kind:
        """A new classifier whose logits on `texts` are near `targets`. Its embeddings stay as they were.

        For a score, the texts may instead be pairs, one after the other. Each target is then the chance that its
        pair's first text scores higher.
        """
        from .trainer import own_randomness, train_classifier

        original, options = self.classifier, _RECIPES[self.method] | self.options
        are_pairs = len(texts) == 2 * len(targets)
        if are_pairs and self.method == "head":
            raise ValueError("method='head' cannot train on preferences. Use 'lora' or 'blocks'.")
        with torch.inference_mode(False), torch.enable_grad(), own_randomness(self.seed):
            model = (student := plain_copy(original, kind, texts)).model
            with _padded(student, texts), _as_lora(model) if self.method == "lora" else _trainable(model):
                if self.method == "head":
                    _train_head(student, texts, targets.clone(), options)
                else:
                    loss = _preference_loss if are_pairs else partial(_divergence, student.task)
                    options |= {"seed": self.seed}
                    train_classifier(student, texts, targets.clone(), options, loss, dropout=False)
        return student


@contextmanager
def _padded(student: Classifier, texts: Sequence[Text]) -> Iterator[None]:
    """Lend a model without a pad id one that ends no text. A decoder's head reads the last token that is no pad."""
    config, runner = anatomy.text_config(student.model), student.runner
    if lacks := getattr(config, "pad_token_id", 0) is None:
        last = {inputs["input_ids"][-1] for inputs in runner.tokenize(runner.frame.inputs(texts))[0]}
        config.pad_token_id = next(token for token in count() if token not in last)
    yield
    if lacks:
        config.pad_token_id = None


@contextmanager
def _trainable(model: nn.Module) -> Iterator[None]:
    """Free all but the embeddings, in float32, since small updates vanish in half precision."""
    dtypes = {weight: weight.dtype for weight in model.requires_grad_().parameters()}
    for weight in dtypes:
        weight.data = weight.data.float()
    for module in model.modules():
        if isinstance(module, nn.Embedding):
            module.requires_grad_(False)
    yield
    for weight, dtype in dtypes.items():
        weight.data, weight.grad = weight.data.to(dtype), None
    model.requires_grad_()


@contextmanager
def _as_lora(model: nn.Module) -> Iterator[None]:
    """Put an adapter into the model's own layers, and afterwards merge it into their weights."""
    import peft

    config = peft.LoraConfig(r=_LORA_RANK, lora_alpha=2 * _LORA_RANK, target_modules="all-linear")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # PEFT sets it right for each of GPT-2's layers
        adapted = peft.get_peft_model(model, config)
    yield
    adapted.merge_and_unload().requires_grad_()


def _train_head(student: Classifier, texts: Sequence[Text], targets: Tensor, options: dict[str, Any]) -> None:
    """Read the texts once, and train what follows the last block on their states."""
    last = student.at(-1)
    states, tail = last.read(texts).hidden, last.tail(texts)
    batches = [
        rows
        for _ in range(max(1, round(options["num_train_epochs"])))
        for rows in torch.randperm(len(texts)).split(options["per_device_train_batch_size"])
    ]
    # Only what the tail runs gets a gradient, and Adam leaves the rest alone.
    optimizer = torch.optim.Adam(student.model.parameters(), options["learning_rate"])
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, len(batches))
    with progress("Refitting", len(batches), "step") as bar:
        for rows in batches:
            optimizer.zero_grad()
            loss = _divergence(student.task, tail(states[rows], rows), targets[rows])
            if not loss.requires_grad:
                raise ValueError("This model has no head of its own to refit. Use method='blocks' or 'lora'.")
            loss.backward()
            optimizer.step()
            schedule.step()
            bar.update()


def _divergence(task: Task, logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy against the targets' softened probabilities; for scores, the squared error."""
    if task.is_score:
        return F.mse_loss(logits, targets)
    soft, wanted = logits / _TEMPERATURE, task.probabilities(targets / _TEMPERATURE)
    if task.is_multi_label:
        return F.binary_cross_entropy_with_logits(soft, wanted) * _TEMPERATURE**2
    return F.cross_entropy(task.class_logits(soft), wanted) * _TEMPERATURE**2


def _preference_loss(scores: Tensor, chances: Tensor) -> Tensor:
    """Bradley and Terry's, for scores of pairs that follow one another."""
    return F.binary_cross_entropy_with_logits(scores[0::2, 0] - scores[1::2, 0], chances)


@torch.no_grad()
def shift_logits(classifier: Classifier, offset: Tensor) -> None:
    """Add to each output, through the bias of the head's last layer. A head that has none stays as it is."""
    layers = [layer for layer in classifier.model.modules() if isinstance(layer, nn.Linear)]
    head = layers[-1] if layers and classifier.runner.prompt is None else None
    if head is not None and head.out_features == classifier.n_outputs and head.bias is not None:
        head.bias.add_(offset.to(head.bias))
