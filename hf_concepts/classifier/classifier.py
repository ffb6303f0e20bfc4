"""One interface over every kind of classifier."""

import copy
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch
from torch import nn
from transformers import PreTrainedTokenizerBase

from ..data.activations import Activations, Source
from ..data.labels import Labels
from ..data.task import SCORE_CLASSES, Task, Threshold
from ..files.atomic import between_saves
from ..network import anatomy
from ..network.frames import Function
from ..network.locating import locate
from ..network.processes import Device, DeviceMap, Dtype
from ..network.rounding import Rounding
from ..network.runner import Runner
from ..network.selfcheck import self_check
from ..network.site import Site
from ..network.tails import Tail, framed
from ..text.pairs import Text, answer_only
from ..text.prompts import Prompt
from ..text.texts import Texts, as_texts
from . import embeddings, kinds, loading, saving
from .answers import Metered
from .extraction import checked_labels as checked_labels
from .extraction import read_siblings
from .heads import Estimator, Predictor
from .kinds import Pipeline as Pipeline
from .origin import identity_of, opened, settings_of, source_of, stored_at

Layer = int | str | None
Folder = str | os.PathLike[str]


class Classifier(Metered):
    """A text classifier whose sentence states can be read, and whose later layers can be run on others.

    The model and the tokenizer are left as they were. On first use a self-check compares this class
    with the plain model, and raises `UnsupportedModelError` if they differ.

    Args:
        model: A sequence classifier, a causal language model, a `PeftModel` of either, a `pipeline`, a
            `SetFitModel`, or a module of your own round a transformers backbone, whose `forward` returns logits.
        tokenizer: Its tokenizer; a pipeline and a `SetFitModel` bring their own.
        layer: A block, from 0 or from the end, or a module path. By default the last block, or the one
            before it in a decoder-only model; in a module of your own, the vector that its head is given.
        classes: The class names. A language model and a zero-shot one need them; they rename a head's, in its order.
        template, label_tokens, chat: A language model's prompt: see `Prompt`. For an NLI model,
            `template` is the zero-shot hypothesis, as in "This example is {}.".
        special_tokens: Whether the tokenizer adds its start and end tokens to a text. A chat has its template's.
        task: "single_label", "binary", "multi_label" or "regression", where the model's config does not say.
        threshold: The probability from which a class is given: a number for the second of two classes or for every
            label of a multi-label head, or a dict by class. For a score, the value above which it is high.
        max_length: Tokens kept of a text or prompt. By default, as many as the model takes.
        truncation: Which text of a long pair is cut: "longest_first", "only_first" or "only_second".
        batch_tokens: The most tokens in a batch.
        precision: "int8" or "bfloat16" reads texts faster on a CPU, and not exactly. Close calls are read again
            exactly, and so is a sample of 100: this object prints how many kept their decision, and under 99% it warns.
        cross_encoder: The `prompts`, `default_prompt_name` and `activation_fn` of one; by default its own.

    Attributes:
        card: A model card, which `save_pretrained` and `push_to_hub` write as README.md.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: PreTrainedTokenizerBase | None = None,
        layer: Layer = None,
        *,
        classes: Sequence[str] | None = None,
        template: str | None = None,
        label_tokens: Sequence[str] | None = None,
        chat: bool = False,
        special_tokens: bool = True,
        task: str | None = None,
        threshold: Threshold | None = None,
        max_length: int | None = None,
        truncation: str | None = None,
        batch_tokens: int | None = None,
        precision: str | None = None,
        cross_encoder: dict[str, Any] | None = None,
    ) -> None:
        said: dict[str, Any] = {"classes": classes, "template": template, "task": task, "max_length": max_length}
        said |= {"truncation": truncation, "cross_encoder": cross_encoder}
        given = kinds.Given(model=model, tokenizer=tokenizer, **said).unwrapped()
        model = self.model = given.model
        self.tokenizer, self.cross_encoder = given.tokenizer, given.cross_encoder
        frame, self.n_outputs, self.task, self.classes = kinds.head_of(given, label_tokens is not None or chat)
        if threshold is not None:
            self.task = self.task.at(threshold, self.classes)
        site, prompt = locate(model, layer), None
        own = copy.deepcopy(self.tokenizer)  # a call changes a fast tokenizer's truncation and padding
        if anatomy.is_language_model(model):
            prompt = Prompt(own, self.classes, template, label_tokens, chat, special_tokens)
        self.runner = Runner(
            model, own, prompt, given.max_length, batch_tokens, frame, special_tokens, given.truncation
        )
        self.runner.rounding = None if precision is None else Rounding(model, precision, self.task)
        self.site = self._framed(site)
        name = None if anatomy.is_peft(model) else anatomy.core_of(model).name_or_path
        # Where the weights can be loaded from again and, once known, the fingerprint of those that are there.
        # Shared with the siblings that `at` makes.
        self.origin: dict[str, Any] = {"id": loading.place(name) if name else None, "revision": None}
        self.metrics: dict[str, float] = {}
        self.card: str | None = None
        self._tail: type[Tail] | None = None

    @classmethod
    def from_pretrained(
        cls,
        name: Folder,
        layer: Layer = None,
        *,
        revision: str | None = None,
        subfolder: str = "",
        token: str | bool | None = None,
        cache_dir: Folder | None = None,
        local_files_only: bool = False,
        device: Device | None = None,
        dtype: Dtype | None = None,
        device_map: DeviceMap | None = None,
        model_kwargs: dict[str, Any] | None = None,
        base_model: Folder | None = None,
        trust_remote_code: bool = False,
        allow_pickle: bool = False,
        **settings: Any,
    ) -> "Classifier":
        """Load a classifier, a language model, a SetFit model or a PEFT adapter, from the Hub or a folder.

        The device is CUDA, else MPS, else the CPU. The dtype is the stored one on CUDA and float32
        elsewhere. `model_kwargs` go to the model's `from_pretrained`, and `settings` to the constructor.
        `base_model` replaces the base that an adapter names. `trust_remote_code` runs the model's own code, and
        `allow_pickle` unpickles a SetFit head, which may run any: no stored file can turn either on.
        """
        hub = {"revision": revision, "subfolder": subfolder, "token": token, "cache_dir": cache_dir}
        hub["local_files_only"] = local_files_only
        options = loading.placement(device, dtype, device_map) | {"trust_remote_code": trust_remote_code}
        options |= model_kwargs or {}
        settings = {key: value for key, value in (settings | {"layer": layer}).items() if value is not None}
        place = loading.place(name)

        def load() -> Classifier:
            return cast(Classifier, opened(cls, place, hub, dict(options), settings, base_model, allow_pickle))

        return between_saves(Path(place, subfolder), load)

    @classmethod
    def from_embeddings(
        cls,
        encoder: Folder | nn.Module,
        head: nn.Module | Predictor,
        classes: Sequence[str] | None = None,
        *,
        normalize: bool = False,
        device: Device | None = None,
        **settings: Any,
    ) -> "Classifier":
        """A sentence encoder with a head. The state is the embedding, and `settings` go to the constructor.

        Args:
            encoder: A `SentenceTransformer`, or its Hub id or folder, which is loaded on `device`.
            head: A fitted scikit-learn classifier or regressor, or a torch module from embeddings to logits.
            classes: Names for the head's outputs, in their order; by default an estimator's `classes_`.
            normalize: Whether the head was fitted on `encode(..., normalize_embeddings=True)`.
        """
        model = embeddings.EncoderWithHead(embeddings.load_encoder(encoder, device), head, normalize)
        return cls(model, classes=classes, **settings)

    @classmethod
    def from_function(
        cls,
        predict: Callable[[list[Any]], Any],
        classes: Sequence[str] | None,
        encoder: Folder | nn.Module | None = None,
        *,
        task: str | None = None,
        threshold: Threshold | None = None,
        batch_size: int = 32,
        cache: Folder | None = None,
        max_texts: int | None = None,
        device: Device | None = None,
    ) -> "Classifier":
        """Any classifier that can be called, such as an ONNX session or a served model.

        Its concepts are the sentence encoder's, so there is no state to edit or attach to. The effects of text
        edits are the function's own. Each distinct text is sent once, but for those that `noise` asks about again.

        Args:
            predict: From a list of at most `batch_size` texts to probabilities `[n, classes]`, or to those of the
                second of two classes `[n]`. With `task="regression"` and no `classes`, to scores `[n]`.
            encoder: As in `from_embeddings`; by default all-MiniLM-L6-v2, which reads English.
            task: "single_label", "multi_label" or "regression".
            threshold: As in the constructor.
            cache: A folder that keeps each answer as it arrives, so that a later run does not ask again. Name
                another folder when the function has changed: only eight cached texts are asked again to check.
            max_texts: The most texts that this classifier may send. See `texts_left`.
        """
        answers = kinds.answers_of(predict, classes, task, batch_size, cache, max_texts)
        encoder = embeddings.DEFAULT_ENCODER if encoder is None else encoder
        classifier = cls.from_embeddings(encoder, nn.Identity(), device=device)
        classifier.runner.frame = Function(classifier.runner.frame.prefix, answers=answers, n_outputs=answers.width)
        classifier.n_outputs, classifier.task, classifier.classes = answers.width, answers.task, answers.classes
        classifier.answers = answers
        classifier.site = classifier._framed(classifier.site)
        return classifier if threshold is None else classifier.with_threshold(threshold)

    @property
    def layer(self) -> int | str:
        """The block that is read, counted from 0, or the module path."""
        return self.site.layer

    @property
    def threshold(self) -> float | dict[str, float] | None:
        """The threshold of each class that has one, or that of a score; None if none was given."""
        return self.task.threshold(self.classes)

    @property
    def device(self) -> torch.device:
        """Where the model takes its inputs. Fits and the sentence encoder follow it, unless told otherwise."""
        return anatomy.input_device(self.model)

    @property
    def _is_differentiable(self) -> bool:
        """Whether the tail has a gradient of the classifier's own, which some methods train through."""
        opaque = isinstance(getattr(self.model, "head", None), Estimator) or self.answers is not None
        return not (opaque or anatomy.rounds_inputs(self.model))

    @property
    def _encoder_name(self) -> str | None:
        """The Hub id or the folder of the sentence encoder that gives the states, if one does."""
        return self.model.inner.name_or_path if isinstance(self.model, embeddings.EncoderWithHead) else None

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments that decide the logits and the decisions."""
        return settings_of(self)

    def _identity(self) -> dict[str, Any]:
        """Everything but the layer that decides the states and the logits, for a cache's key."""
        return identity_of(self)

    @property
    def source(self) -> Source:
        """What a checkpoint keeps, to load this classifier again and to know it from another.

        Weights that have changed since they were loaded or saved have no `id`.
        """
        return source_of(self)

    def at(self, layer: Layer) -> "Classifier":
        """The same classifier, read at another layer."""
        sibling = copy.copy(self)
        sibling.site, sibling._tail = self._framed(locate(self.model, layer)), None
        return sibling

    def with_threshold(self, threshold: Threshold | None) -> "Classifier":
        """The same classifier, deciding at another `threshold`; with None, at none."""
        sibling = copy.copy(self)
        sibling.task = self.task.at(threshold, self.classes)
        if self.runner.rounding is not None:  # which reads the close calls again
            sibling.runner = copy.copy(self.runner)
            sibling.runner.rounding = Rounding(self.model, self.runner.rounding.precision, sibling.task)
        return sibling

    def _judged_as(self, task: Task) -> "Classifier":
        """The same classifier, with the threshold or the pivot of `task` unless it has a threshold of its own.

        Its one output counts as a score if `task` is one.
        """
        if self.task.thresholds:
            return self
        if task.is_score and self.task.has_one_output:
            sibling = copy.copy(self)
            sibling.task, sibling.classes = task, SCORE_CLASSES
            return sibling
        fits = task == self.task and len(task.thresholds) == len(self.classes)
        return self.with_threshold(task.threshold(self.classes)) if fits else self

    def as_texts(self, texts: Texts) -> list[Text]:
        """Texts, pairs, chats or a table of them, as a list of the texts that this classifier reads.

        A string that its chat template wrote becomes a chat. For a score, only the answer to a prompt is open to edits.
        """
        checked = as_texts(texts)
        if self.answers is None:  # a function's tokenizer is only its sentence encoder's
            checked = [self.runner.chats.recognised(text) for text in checked]
        return [answer_only(text) for text in checked] if self.task.is_score else checked

    def activations(
        self, texts: Texts, labels: Labels | None = None, *, cache_dir: Folder | None = None
    ) -> Activations:
        """The state and the logits of each text, in input order.

        With `cache_dir` they are kept there and memory-mapped, and an interrupted run resumes. The logits
        are those of the model as it is now, with any attached edit.
        """
        return read_siblings([self], texts, labels, cache_dir, attached=True)[0]

    def read(self, texts: Texts, labels: Labels | None = None, *, cache_dir: Folder | None = None) -> Activations:
        """`activations` of the model itself, whatever is attached to it."""
        return read_siblings([self], texts, labels, cache_dir)[0]

    def activations_at(
        self,
        layers: Sequence[int | str],
        texts: Texts,
        labels: Labels | None = None,
        *,
        cache_dir: Folder | None = None,
        attached: bool = True,
    ) -> dict[int | str, Activations]:
        """`activations` for each of `layers`, from one pass over the texts; without `attached`, `read`."""
        if not len(layers):
            raise ValueError("There are no layers to read. Pass a list such as [0, 2, -1].")
        siblings = [self.at(layer) for layer in layers]
        return dict(zip(layers, read_siblings(siblings, texts, labels, cache_dir, attached), strict=True))

    def tail(self, texts: Texts | None = None) -> Tail:
        """The rest of the model, as a function from states to logits: see `Tail.__call__`.

        With `texts` it equals a full pass over them with the state replaced. Without, later blocks see
        the state as a sequence of one token, which is exact only after the last block.
        """
        if texts is not None:
            texts = self.as_texts(texts)
            return framed(self._checked(texts)(self.runner, self.site, self.runner.frame.inputs(texts)))
        if not self.site.upstream:
            raise ValueError(f"The model cannot be resumed from the module {self.layer!r} without the texts.")
        return framed(Tail(self.runner, self.site))

    def save_pretrained(self, folder: Folder) -> None:
        """Save the model (of a `PeftModel`, the adapter alone), the tokenizer and the settings."""
        saving.save(self, folder)
        stored_at(self, loading.place(folder))

    def push_to_hub(self, repo_id: str, *, private: bool = True, token: str | None = None) -> str:
        """Upload what `save_pretrained` writes, in one commit, and return the commit's address.

        Only `private=False` creates a public repo, or pushes to one.
        """
        commit = saving.push(self, repo_id, private=private, token=token)
        stored_at(self, commit.repo_url.repo_id, commit.oid)
        return str(commit.commit_url)

    def _write_files(self, folder: Path, public: bool = False) -> None:
        """What a checkpoint holds of a classifier that has a `base_model`: an adapter, or a linear head."""
        saving.write_part(self, folder, public)

    def _warn_of_truncation(self, n_truncated: int, n_texts: int) -> None:
        if n_truncated:
            limit = self.runner.max_length
            warnings.warn(f"{n_truncated:,} of {n_texts:,} texts were truncated to {limit} tokens.", stacklevel=4)

    def _framed(self, site: Site) -> Site:
        return replace(site, width=self.runner.frame.width(site.width))

    def _checked(self, texts: Sequence[Text]) -> type[Tail]:
        if self._tail is None:
            self._tail = self_check(self.runner, self.site, texts)
        return self._tail

    def __repr__(self) -> str:
        core = anatomy.core_of(self.model)
        name = self.origin["id"] or self.runner.frame.kind or type(getattr(core, "module", core)).__name__
        rounding = "" if self.runner.rounding is None else f", read in {self.runner.rounding}"
        threshold = "" if self.threshold is None else f", threshold={self.threshold}"
        return f"Classifier({name!r}, layer={self.layer!r}, classes={self.classes}{threshold}{rounding})"


ClassifierLike = Classifier | Folder | Pipeline  # a string is a Hub id or a folder


def as_classifier(classifier: Any, layer: Layer = None, source: Source | None = None, device: Any = None) -> Classifier:
    """A `Classifier` from a Hub id, a folder, a pipeline or another `Classifier`.

    All but the last take the settings of `source`, the classifier that some concepts were fitted on. One
    that is loaded here goes on `device`; any other stays where it is.
    """
    settings = loading.stored_settings(source or {})
    if isinstance(classifier, str | os.PathLike):
        return Classifier.from_pretrained(classifier, layer, device=device, **settings)
    if device is not None:
        loading.placement(device)  # one that is not there fails before the slow part
    if isinstance(classifier, Classifier):
        return classifier if layer in (None, classifier.layer) else classifier.at(layer)
    if not hasattr(classifier, "tokenizer") and not embeddings.is_setfit(classifier):
        raise TypeError(
            f"Expected a Hub id, a folder, a pipeline or a Classifier, got {type(classifier).__name__}. "
            "Wrap a model as hc.Classifier(model, tokenizer), and a function with hc.Classifier.from_function."
        )
    return Classifier(classifier, layer=layer, **settings)
