"""From whatever a user passes to a network, a frame, a task and classes."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from ..data.activations import checked_classes
from ..data.counts import whole_number
from ..data.labels import check_order
from ..data.task import SCORE_CLASSES, Task
from ..network import anatomy, private
from ..network.frames import DEFAULT_HYPOTHESIS, Frame, ZeroShot, entailment_of
from ..network.locating import probe
from ..network.processes import gathered
from ..network.site import run
from ..network.wrapping import Wrapped, as_network, logits_of
from . import embeddings
from .answers import Answers


@dataclass(frozen=True, kw_only=True)
class Given:
    """Some of `Classifier`'s arguments, with what the model says of itself in place of those left out."""

    model: Any
    tokenizer: Any
    classes: Sequence[str] | None
    template: str | None
    task: str | None
    max_length: int | None

    def defaults(self, **values: Any) -> "Given":
        return replace(self, **{name: value for name, value in values.items() if getattr(self, name) is None})

    def unwrapped(self) -> "Given":
        """The same, for the network inside a pipeline, a SetFit model or `DataParallel`."""
        given, model = self, self.model
        if embeddings.is_setfit(model):
            model = embeddings.of_setfit(model.model_body, model.model_head, model.normalize_embeddings, model.labels)
        elif is_pipeline(model):
            given, model = self.defaults(tokenizer=model.tokenizer, **_of_pipeline(model)), model.model
        if isinstance(model, embeddings.EncoderWithHead):
            given = given.defaults(tokenizer=model.module.tokenizer, classes=model.classes, task=model.task)
        if given.tokenizer is None:
            raise TypeError("Pass the model's tokenizer too, or load both with Classifier.from_pretrained(name).")
        return replace(given, model=as_network(model))


def is_pipeline(value: Any) -> bool:
    """A `CrossEncoder` counts as one. A module of a user's own does not, whatever it calls its parts."""
    is_own = isinstance(value, torch.nn.Module) and not hasattr(value, "rank")
    return hasattr(value, "tokenizer") and hasattr(value, "model") and not is_own


def _of_pipeline(pipeline: Any) -> dict[str, Any]:
    """The settings that a pipeline was built with."""
    options = private.pipeline_options(pipeline)
    if hasattr(pipeline, "entailment_id"):
        return {
            "classes": options.get("candidate_labels"),
            "template": options.get("hypothesis_template", DEFAULT_HYPOTHESIS),
            "task": Task.MULTI_LABEL if options.get("multi_label") else None,
        }
    if anatomy.is_language_model(pipeline.model):
        return {}
    tasks = {"sigmoid": Task.MULTI_LABEL, "softmax": Task.SINGLE_LABEL}
    if anatomy.core_of(pipeline.model).config.num_labels == 1:
        tasks = {"sigmoid": Task.BINARY, "none": Task.REGRESSION}
    cut = options.get("truncation") not in (False, "do_not_truncate")
    task = tasks.get(str(getattr(options.get("function_to_apply"), "value", None)))
    return {"task": task, "max_length": options.get("max_length") if cut else None}


def head_of(given: Given) -> tuple[Frame, int, Task, list[str]]:
    """For a model with a head: its frame, the width of its logits, its task and its classes."""
    core, task, classes = anatomy.core_of(given.model), given.task, given.classes
    if given.template is not None:
        return _zero_shot(given, given.template)
    with torch.no_grad():
        width = logits_of(run(given.model, **probe(given.model))).shape[1]
    config = core.config
    if isinstance(core, Wrapped) or config.num_labels != width:  # then the config is only the backbone's
        config = copy.copy(config)
        config.update({"id2label": dict(enumerate(checked_classes(None, width))), "problem_type": None})
    if task is None and _gives_a_score(config):
        task = Task.REGRESSION
    if task is None and config.problem_type == "multi_label_classification" and width > 1:
        task = Task.MULTI_LABEL
    if task == Task.REGRESSION and width > 1:
        raise ValueError(
            f"This regression head has {width} outputs, and one score is explained at a time. Wrap the model in a "
            "module that returns one column, and pass that with task='regression'."
        )
    kind = Task.of(width, task)
    if classes is None and not kind.is_score:
        classes = [config.id2label[index] for index in range(width)]
        if kind is Task.BINARY:
            classes = None if classes == ["LABEL_0"] else [f"not {classes[0]}", classes[0]]
    return (
        Frame(getattr(core, "prefix", "") if isinstance(core, Wrapped) else ""),
        width,
        kind,
        named(classes, kind, width),
    )


def named(classes: Sequence[str] | None, task: Task, width: int) -> list[str]:
    if task.is_score and classes is not None and list(classes) != SCORE_CLASSES:
        raise ValueError(f"This model gives a score, which has no classes to name {classes!r:.100}. Leave them out.")
    return checked_classes(SCORE_CLASSES if task.is_score else classes, task.n_classes(width))


def answers_of(
    predict: Any, classes: Sequence[str] | None, task: str | None, size: int, cache: Any, limit: int | None
) -> Answers:
    """From the arguments of `Classifier.from_function`."""
    if not callable(predict):
        raise TypeError(
            f"predict is a {type(predict).__name__}. Pass a function from a list of texts to probabilities."
        )
    if task != Task.REGRESSION and (classes is None or len(classes) < 2):
        raise ValueError("Name at least two classes, in the order of the probabilities, or pass task='regression'.")
    if limit is not None and len(gathered([None])) > 1:
        raise ValueError("Each process would send every text, so max_texts would not hold. Run a single process.")
    width = 1 if task == Task.REGRESSION else len(classes or ())
    kind = Task.of(width, task)
    names = named(classes, kind, width)
    if kind is Task.SINGLE_LABEL:  # as for a fitted estimator's `predict_proba`
        check_order(names, getattr(getattr(predict, "__self__", None), "classes_", ()), "the estimator's classes_")
    most = math.inf if limit is None else whole_number("max_texts", limit, 0)
    return Answers(predict, names, kind, whole_number("batch_size", size), cache, most)


def _gives_a_score(config: Any) -> bool:
    """Whether the config says so, in the words of transformers or in those of a reranker's `CrossEncoder`."""
    older = getattr(config, "sbert_ce_default_activation_function", "")
    activation = getattr(config, "sentence_transformers", {}).get("activation_fn", older)
    return config.problem_type == "regression" or (config.num_labels == 1 and str(activation).endswith("Identity"))


def _zero_shot(given: Given, template: str) -> tuple[Frame, int, Task, list[str]]:
    if (entailment := entailment_of(anatomy.core_of(given.model).config)) is None:
        raise ValueError(
            "This model has a classification head. Only a language model takes a prompt, and only an NLI model a "
            "zero-shot template: for that, name its entailment class in the config's label2id."
        )
    if given.classes is None or len(given.classes) < 2:
        raise ValueError("A zero-shot classifier needs at least two candidate labels: pass classes=[...].")
    classes, task = checked_classes(given.classes, len(given.classes)), Task.of(len(given.classes), given.task)
    return (
        ZeroShot(template=template, classes=tuple(classes), entailment=entailment, task=task),
        len(classes),
        task,
        classes,
    )
