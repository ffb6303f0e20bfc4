"""Holding a classifier to what its own library does before and after the network, which is not run for it."""

import copy
import json
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
import xxhash
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from transformers.modeling_outputs import SequenceClassifierOutput

from ..network import private
from ..network.anatomy import UnsupportedModelError
from .loading import CROSS_ENCODER_FILE

PROBE = "The Soup was GREAT, and very quick.  The pilot was rude and slow!\nCafé no. 42 isn't open."
_LONG = " ".join([PROBE] * 500) + " It was a lovely ending."  # more than 8,192 tokens, and unlike at its two ends
_AS_FUNCTION = "Pass the whole classifier as hc.Classifier.from_function(predict, classes)."


def prompt_of(settings: Mapping[str, Any]) -> str:
    """What sentence-transformers puts before each text, by a model's attributes or its saved settings."""
    return str((settings.get("prompts") or {}).get(settings.get("default_prompt_name")) or "")


def length_read(library: Any) -> int | None:
    """Where a pipeline, a `CrossEncoder` or a `SentenceTransformer` cuts a long text, if it does.

    One that gives its network other tokens than we would, up to there, is refused.
    """
    own = copy.deepcopy(library.tokenizer)  # a call changes its truncation and padding
    if hasattr(library, "default_prompt_name"):
        prompt, is_pair = prompt_of(vars(library)), hasattr(library, "rank")
        features = library.preprocess([(PROBE, _LONG) if is_pair else _LONG], prompt=prompt or None)
        sides = [prompt + PROBE, _LONG] if is_pair else [prompt + _LONG]
    else:
        twin, options, sides = copy.copy(library), private.tokenizer_options(library), [_LONG]
        if options.get("truncation") == "only_second":  # which a single text has not
            options["truncation"] = True
        twin.tokenizer = own
        own.deprecation_warnings["sequence-length-is-longer-than-the-specified-maximum"] = True
        features = twin.preprocess(_LONG, **options)
    ids = torch.as_tensor(features["input_ids"]).flatten()
    theirs = ids[torch.as_tensor(features.get("attention_mask", ids >= 0)).flatten().bool()].tolist()
    if theirs == own(*sides, verbose=False)["input_ids"]:
        return None
    if theirs != own(*sides, truncation=True, max_length=len(theirs))["input_ids"]:
        name = type(library).__name__
        raise UnsupportedModelError(f"This {name} does more to a text than tokenize and cut it. {_AS_FUNCTION}")
    return len(theirs)


class _Watched:
    """Stands for a tokenizer or a model, and hands each call to `call`."""

    def __init__(self, own: Any, call: Callable[..., Any]) -> None:
        self._own, self.forward = own, call

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.forward(*args, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)


class _Untouched(str):
    """Any method or substitution makes a plain string of it, even one that finds nothing to change."""


def check_steps(pipeline: Any) -> None:
    """Refuse a pipeline whose own steps touch the text, or answer otherwise than its model's logits say."""
    steps = [getattr(pipeline, name, None) for name in private.PIPELINE_STEPS]
    if all(step is None or getattr(step, "__module__", "").startswith("transformers.") for step in steps):
        return
    twin, text, names = copy.copy(pipeline), _Untouched(PROBE), pipeline.model.config.id2label
    tokenizer, given = copy.deepcopy(pipeline.tokenizer), []

    def tokenize(*args: Any, **options: Any) -> Any:
        given.append(args[0] if args else options.get("text"))
        return tokenizer(*args, **options)

    twin.tokenizer, name = _Watched(tokenizer, tokenize), type(pipeline).__name__
    logits = torch.randn(64, len(names), generator=torch.Generator().manual_seed(0))
    for row in logits * torch.logspace(-1, 0.7, len(logits))[:, None]:
        twin.model = _Watched(pipeline.model, lambda *_, row=row, **__: SequenceClassifierOutput(logits=row[None] + 0))
        twin.call_count = 0  # or it would advise a data set
        try:
            said = twin(text)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise UnsupportedModelError(f"This {name} has steps that cannot be checked. {_AS_FUNCTION}") from error
        if not given or any(each is not text for each in given):
            raise UnsupportedModelError(f"This {name} does more to a text than tokenize and cut it. {_AS_FUNCTION}")
        if not _follows(said, row, names):
            raise UnsupportedModelError(f"This {name} answers otherwise than its model's logits. {_AS_FUNCTION}")


def _follows(said: Any, logits: Tensor, names: Mapping[int, str]) -> bool:
    """Whether an answer is the best label, with or without scores, or the logits or the probabilities themselves."""
    while isinstance(said, list) and len(said) == 1:
        said = said[0]
    best, forms = int(logits.argmax()), [logits, logits.softmax(0), logits.sigmoid()]
    entries = said if isinstance(said, list) else [said]
    if entries and all(isinstance(entry, dict) and entry.keys() >= {"label", "score"} for entry in entries):
        top = max(entries, key=lambda entry: entry["score"])
        return top["label"] == names[best] and any(abs(top["score"] - form[best]) < 0.006 for form in forms)
    if isinstance(said, str):
        return said == names[best]
    try:
        values = torch.as_tensor(said, dtype=torch.float32).flatten().cpu()
    except (RuntimeError, TypeError, ValueError):
        return False
    return any(values.shape == form.shape and values.allclose(form, atol=0.006) for form in forms)


class _Squashing(TorchFunctionMode):
    """Keeps the result of each softmax and sigmoid."""

    def __init__(self) -> None:
        self.results: list[Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if getattr(func, "__name__", "").removeprefix("special_").rstrip("_") in ("softmax", "sigmoid", "expit"):
            self.results.append(result)
        return result


def check_logits(forward: Callable[[], Tensor]) -> None:
    """Refuse a module that ends in a softmax or a sigmoid, which would be applied twice."""
    with torch.no_grad(), _Squashing() as seen:
        given = forward().flatten()
    if any(result.flatten().to(given).equal(given) for result in seen.results):
        raise UnsupportedModelError(
            "This module returns probabilities, which would be taken for logits. Pass it without its last softmax or "
            "sigmoid; after a sigmoid on several outputs, add task='multi_label'."
        )


def cross_encoder_settings(library: Any) -> dict[str, Any]:
    """What a `CrossEncoder` adds to its model, under the names of its own file. An activation is told by experiment."""
    if len(library) > 1:
        raise UnsupportedModelError(f"This CrossEncoder has modules after its transformer. {_AS_FUNCTION}")
    logits, function = torch.tensor([[-3.0, 0.5, 2.0]]), library.activation_fn
    alike = (known for known in (nn.Identity(), nn.Sigmoid(), nn.Softmax(1)) if known(logits).equal(function(logits)))
    kind = type(next(alike, function))
    names = {"prompts": dict(library.prompts), "default_prompt_name": library.default_prompt_name}
    return names | {"activation_fn": f"{kind.__module__}.{kind.__name__}"}


def saved_cross_encoder(read: Callable[[str], Any]) -> dict[str, Any]:
    """Arguments of `Classifier`, from what a `CrossEncoder` saved beside its model. `read` gives a file's JSON."""
    saved = read(CROSS_ENCODER_FILE) or {}
    if saved.get("model_type") != "CrossEncoder":
        return {}
    module = read("sentence_bert_config.json") or {}
    steps = module.get("processing_kwargs") or {}
    options = steps.get("common", {}) | steps.get("text", {})
    length = options.pop("max_length", module.get("max_seq_length"))
    is_plain = all(key == "padding" or value in (True, "longest_first") for key, value in options.items())
    if len(read("modules.json") or ()) > 1 or not is_plain or module.get("do_lower_case"):
        raise UnsupportedModelError(
            "This folder's CrossEncoder has steps of its own round its model. Load it with sentence-transformers, and "
            "pass that to hc.Classifier, or its predict to hc.Classifier.from_function."
        )
    own = {key: saved[key] for key in ("prompts", "default_prompt_name", "activation_fn") if key in saved}
    return {"cross_encoder": own, "max_length": length}


def tokenizer_digest(tokenizer: Any) -> str:
    """Tells two ways of reading a text apart, where the weights are the same."""
    ids = tokenizer(PROBE, PROBE.upper(), verbose=False)["input_ids"]
    return xxhash.xxh3_64_hexdigest(json.dumps([ids, tokenizer.truncation_side]).encode())


def check_tokenizer(saved: Mapping[str, Any], tokenizer: Any) -> None:
    if saved.get("tokenizer") not in (None, tokenizer_digest(tokenizer)):
        warnings.warn(
            "This classifier's tokenizer reads a text otherwise than the one that it was saved with, as after a "
            "change to its letter case or to the side that it cuts. Build the classifier as it was, and pass that.",
            stacklevel=4,
        )
