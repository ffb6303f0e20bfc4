"""Classifiers whose every answer a test decides."""

import copy
import tempfile
from functools import cache

import tiny
from kinds import encoder

import hf_concepts as hc


@cache
def _encoder():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        tiny.model(num_hidden_layers=1).bert.save_pretrained(folder)
        tiny.tokenizer().save_pretrained(folder)
        return encoder(folder)


def function(answer, classes=("no", "yes"), **options):
    """A classifier that gives `answer(text)`."""
    names = None if options.get("task") == "regression" else list(classes)
    return hc.Classifier.from_function(
        lambda batch: list(map(answer, batch)), names, _encoder(), batch_size=4096, **options
    )


def with_logits(logits, classes, task=None):
    """A quick one for many trials: it reads any texts, but no edited ones, as these logits."""
    classifier = copy.copy(_idle(tuple(classes), task))
    classifier.read = lambda texts: hc.Activations(logits, logits, texts, classes=classes, task=task)
    return classifier


@cache
def _idle(classes, task):
    return function(None, classes, task=task)
