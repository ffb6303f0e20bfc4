"""What a `transformers` pipeline adds to its model."""

from typing import Any

from ..data.task import Task
from . import anatomy, private


def is_pipeline(value: Any) -> bool:
    return hasattr(value, "tokenizer") and hasattr(value, "model")


def unwrap(pipeline: Any) -> tuple[Any, str | None, int | None]:
    """The model, and the task and the length limit if the pipeline was built with its own."""
    if hasattr(pipeline, "entailment_id"):
        raise anatomy.UnsupportedModelError(
            "A zero-shot pipeline decides among candidate labels by running its model once for each, so the "
            "model's own classes (entailment, contradiction) are not the ones that you see. To explain those, pass "
            "hc.Classifier(pipe.model, pipe.tokenizer) and pairs of a text and a hypothesis. To explain your "
            "labels, train a classifier on the pipeline's predictions with hc.tune."
        )
    model = pipeline.model
    if anatomy.is_language_model(model):
        return model, None, None
    options = private.pipeline_options(pipeline)
    function = getattr(options.get("function_to_apply"), "value", None)
    if anatomy.core_of(model).config.num_labels > 1:
        task = {"sigmoid": Task.MULTI_LABEL, "softmax": Task.SINGLE_LABEL}.get(str(function))
    else:
        task = {"sigmoid": Task.BINARY, "none": Task.REGRESSION}.get(str(function))
    return model, task, None if options.get("truncation") in (False, "do_not_truncate") else options.get("max_length")
