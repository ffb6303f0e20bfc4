"""From whatever a user passes to a network, a frame, a task and classes."""

import copy
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import torch

from ..data.activations import checked_classes
from ..data.counts import whole_number
from ..data.labels import check_order
from ..data.task import SCORE_CLASSES, Task
from ..network import anatomy, private
from ..network.frames import DEFAULT_HYPOTHESIS, Frame, ZeroShot, entailment_of
from ..network.locating import probe
from ..network.processes import gathered
from ..network.runner import TRUNCATIONS
from ..network.site import run
from ..network.wrapping import Wrapped, as_network, logits_of
from . import embeddings, libraries
from .answers import Answers
from .loading import StoredClasses


class Pipeline(Protocol):
    """A transformers pipeline, or a `CrossEncoder`."""

    model: Any
    tokenizer: Any


@dataclass(frozen=True, kw_only=True)
class Given:
    """Some of `Classifier`'s arguments, with what the model says of itself in place of those left out."""

    model: Any
    tokenizer: Any
    classes: Sequence[str] | None
    template: str | None
    task: str | None
    max_length: int | None
    truncation: str | None
    cross_encoder: dict[str, Any] | None

    def defaults(self, **values: Any) -> "Given":
        return replace(self, **{name: value for name, value in values.items() if getattr(self, name) is None})

    def unwrapped(self) -> "Given":
        """The same, for the network inside a pipeline, a SetFit model or `DataParallel`."""
        given, model = self, self.model
        if embeddings.is_setfit(model):
            model = embeddings.of_setfit(model.model_body, model.model_head, model.normalize_embeddings, model.labels)
        elif is_pipeline(model):
            given, model = self.defaults(**_of_pipeline(model))._reading_as(model), model.model
        if isinstance(model, embeddings.EncoderWithHead):
            if self.classes is not None and model.classes is not None:
                check_order(self.classes, model.classes, "the head's own")
            given = given.defaults(classes=model.classes, task=model.task)._reading_as(model.module)
        if given.tokenizer is None:
            raise TypeError("Pass the model's tokenizer too, or load both with Classifier.from_pretrained(name).")
        return replace(given, model=as_network(model))

    def _reading_as(self, library: Any) -> "Given":
        """With the library's tokenizer, cutting where the library does."""
        tokenizer = library.tokenizer
        is_known = isinstance(library, torch.nn.Module) or _classifies(library)
        if self.tokenizer is not None or self.template is not None or not is_known or _is_prompted(library):
            return self.defaults(tokenizer=tokenizer)
        length = libraries.length_read(library)
        if length is not None and length > tokenizer.model_max_length:
            tokenizer = copy.deepcopy(tokenizer)
            tokenizer.model_max_length = length
        is_usual = length == library.tokenizer.model_max_length  # which may be more than the model has positions for
        return self.defaults(tokenizer=tokenizer, max_length=None if is_usual else length)


def is_pipeline(value: Any) -> bool:
    """A `CrossEncoder` counts as one. A module of a user's own does not, whatever it calls its parts."""
    is_own = isinstance(value, torch.nn.Module) and not hasattr(value, "rank")
    return hasattr(value, "tokenizer") and hasattr(value, "model") and not is_own


def _classifies(pipeline: Any) -> bool:
    return any(kind.__name__ == "TextClassificationPipeline" for kind in type(pipeline).__mro__)


def _is_prompted(library: Any) -> bool:
    return is_pipeline(library) and anatomy.is_language_model(library.model)


def _of_pipeline(pipeline: Any) -> dict[str, Any]:
    """The settings that a pipeline was built with."""
    options = private.tokenizer_options(pipeline) | private.score_options(pipeline)
    if not (_is_prompted(pipeline) or hasattr(pipeline, "rank")):
        libraries.check_steps(pipeline)
    if hasattr(pipeline, "entailment_id"):
        return {
            "classes": options.get("candidate_labels"),
            "template": options.get("hypothesis_template", DEFAULT_HYPOTHESIS),
            "task": Task.MULTI_LABEL if options.get("multi_label") else None,
        }
    if _is_prompted(pipeline):
        return {}
    if hasattr(pipeline, "rank"):
        return {"cross_encoder": libraries.cross_encoder_settings(pipeline)}
    applied = getattr(options.get("function_to_apply"), "value", None)
    rule = getattr(options.get("truncation"), "value", options.get("truncation"))
    return {
        "task": _task_of(applied, anatomy.core_of(pipeline.model).config.num_labels),
        "truncation": rule if rule in TRUNCATIONS else None,
    }


def _task_of(activation: str | None, width: int) -> Task | None:
    """What a function on the logits says of them."""
    if width == 1:
        return {"sigmoid": Task.BINARY, "none": Task.REGRESSION, "identity": Task.REGRESSION}.get(activation or "")
    return {"sigmoid": Task.MULTI_LABEL, "softmax": Task.SINGLE_LABEL}.get(activation or "")


def head_of(given: Given, is_prompted: bool) -> tuple[Frame, int, Task, list[str]]:
    """A model's frame, the width of its logits, its task and its classes."""
    core, task, classes = anatomy.core_of(given.model), given.task, given.classes
    if anatomy.is_language_model(given.model):
        if core.config.is_encoder_decoder:
            raise ValueError("Only causal language models can be prompted. Load this one with a classification head.")
        if classes is None or len(classes) < 2:
            raise ValueError("A language model needs at least two class names: pass classes=[...].")
        return Frame(), len(classes), Task.of(len(classes), task), checked_classes(classes, len(classes))
    if is_prompted:
        raise ValueError("This model has a classification head. Only a language model takes a prompt.")
    if given.template is not None:
        return _zero_shot(given, given.template)
    with torch.no_grad():
        width = logits_of(run(given.model, **probe(given.model))).shape[1]
    if isinstance(core, Wrapped) and task != Task.REGRESSION:
        libraries.check_logits(lambda: logits_of(run(given.model, **probe(given.model))))
    config = core.config
    if isinstance(core, Wrapped) or config.num_labels != width:  # then the config is only the backbone's
        config = copy.copy(config)
        config.update({"id2label": dict(enumerate(checked_classes(None, width))), "problem_type": None})
    task = task or _own_task(config, given.cross_encoder)
    if task == Task.REGRESSION and width > 1:
        raise ValueError(
            f"This regression head has {width} outputs, and one score is explained at a time. Wrap the model in a "
            "module that returns one column, and pass that with task='regression'."
        )
    kind, own = Task.of(width, task), [config.id2label[index] for index in range(width)]
    if classes is None and not kind.is_score:
        classes = own if kind != Task.BINARY else None if own == ["LABEL_0"] else [f"not {own[0]}", own[0]]
    names = named(classes, kind, width)
    try:
        check_order(names[-width:], own, "the model's id2label")
    except ValueError as error:
        if not isinstance(given.classes, StoredClasses):
            raise ValueError(f"{error} If the config is what is wrong, correct model.config.id2label.") from None
        warnings.warn(f"{error} They are kept as they were saved.", stacklevel=3)
    prefix = getattr(core, "prefix", "") if isinstance(core, Wrapped) else ""
    return Frame(prefix or libraries.prompt_of(given.cross_encoder or {})), width, kind, names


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
    if kind == Task.SINGLE_LABEL:  # as for a fitted estimator's `predict_proba`
        check_order(names, getattr(getattr(predict, "__self__", None), "classes_", ()), "the estimator's classes_")
    most = math.inf if limit is None else whole_number("max_texts", limit, 0)
    return Answers(predict, names, kind, whole_number("batch_size", size), cache, most)


def _own_task(config: Any, cross_encoder: dict[str, Any] | None) -> Task | None:
    """By a `CrossEncoder`'s activation, which older ones keep in the config, or else in the words of transformers."""
    older = getattr(config, "sbert_ce_default_activation_function", None)
    activation = (cross_encoder or getattr(config, "sentence_transformers", {})).get("activation_fn", older)
    name = (activation or "").rpartition(".")[2].lower()
    if name not in ("", "identity", "sigmoid", "softmax"):
        raise anatomy.UnsupportedModelError(
            f"This CrossEncoder's activation, {activation!r:.80}, gives no probabilities. Pass task= to explain its "
            "logits, as with task='regression'."
        )
    said = {"regression": Task.REGRESSION, "multi_label_classification": Task.MULTI_LABEL}.get(config.problem_type)
    return _task_of(name, config.num_labels) or (None if said == Task.MULTI_LABEL and config.num_labels == 1 else said)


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
