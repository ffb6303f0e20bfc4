"""One interface over encoders, decoders, prompted language models and PEFT adapters."""

import copy
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from ..data.activations import Activations, Source, checked_classes
from ..data.agreement import warn_of_mixed_up_labels
from ..data.atomic import whole
from ..data.cache import DiskStore, MemoryStore, cache_key
from ..data.labels import match_labels
from ..data.task import SCORE_CLASSES, Task
from ..data.texts import Text, as_texts
from . import anatomy, loading, pipelines, saving
from .extraction import extract
from .identity import exact_identity, fingerprint, is_stored_at, same_weights
from .locating import locate
from .prompts import Prompt
from .runner import Runner
from .selfcheck import self_check
from .site import as_attached, is_edited
from .tails import Tail

Layer = int | str | None
Folder = str | os.PathLike[str]


class Classifier:
    """A text classifier whose sentence states can be read, and whose later layers can be run on others.

    The model and the tokenizer are left as they were. On first use a self-check compares this class
    with the plain model, and raises `UnsupportedModelError` if they differ.

    Args:
        model: A sequence classifier, a causal language model, a `PeftModel` of either, or a `pipeline`.
        tokenizer: Its tokenizer; a pipeline brings its own.
        layer: A block, from 0 or from the end, or a module path. By default the last block, or the one
            before it in a decoder-only model.
        classes: The class names. A language model needs them; they rename a head's own.
        template, label_tokens, chat, special_tokens: A language model's prompt: see `Prompt`.
        task: "single_label", "binary", "multi_label" or "regression", where the model's config does not say.
        max_length: Tokens kept of a text or prompt. By default, as many as the model takes.
        batch_tokens: The most tokens in a batch.

    Attributes:
        card: A model card, which `save_pretrained` and `push_to_hub` write as README.md.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any = None,
        layer: Layer = None,
        *,
        classes: Sequence[str] | None = None,
        template: str | None = None,
        label_tokens: Sequence[str] | None = None,
        chat: bool = False,
        special_tokens: bool = True,
        task: str | None = None,
        max_length: int | None = None,
        batch_tokens: int | None = None,
    ) -> None:
        if pipelines.is_pipeline(model):
            tokenizer = model.tokenizer if tokenizer is None else tokenizer
            model, own_task, own_length = pipelines.unwrap(model)
            task, max_length = task or own_task, own_length if max_length is None else max_length
        if tokenizer is None:
            raise TypeError("Pass the model's tokenizer too, or load both with Classifier.from_pretrained(name).")
        if anatomy.is_language_model(model) and anatomy.core_of(model).config.is_encoder_decoder:
            raise ValueError("Only causal language models can be prompted. Load this one with a classification head.")
        self.model, self.tokenizer = model, tokenizer
        self.site = locate(model, layer)
        own = copy.deepcopy(tokenizer)  # a call changes a fast tokenizer's truncation and padding
        prompt = None
        if anatomy.is_language_model(model):
            if classes is None or len(classes) < 2:
                raise ValueError("A language model needs at least two class names: pass classes=[...].")
            self.n_outputs, self.task = len(classes), Task.of(len(classes), task)
            self.classes = checked_classes(classes, len(classes))
            prompt = Prompt(own, self.classes, template, label_tokens, chat, special_tokens)
        elif template is not None or label_tokens is not None or chat:
            raise ValueError("This model has a classification head. Only a language model takes a prompt.")
        else:
            self.n_outputs, self.task, self.classes = _head(anatomy.core_of(model).config, task, classes)
        self.runner = Runner(model, own, prompt, max_length, batch_tokens)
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
        device: Any = None,
        dtype: Any = None,
        device_map: Any = None,
        model_kwargs: dict[str, Any] | None = None,
        base_model: Folder | None = None,
        **settings: Any,
    ) -> "Classifier":
        """Load a classifier, a language model or a PEFT adapter with its base, from the Hub or a folder.

        The device is CUDA, else MPS, else the CPU. The dtype is the stored one on CUDA and float32
        elsewhere. `model_kwargs` go to the model's `from_pretrained`, and `settings` to the constructor.
        `base_model` replaces the base that an adapter names.
        """
        name = loading.place(name)
        hub = {
            "subfolder": subfolder,
            "token": token,
            "cache_dir": cache_dir,
            "local_files_only": local_files_only,
        }
        revision = loading.pinned(name, revision, hub)
        hub["revision"] = revision
        files = name
        if (inside := whole(name, subfolder)) != subfolder:  # given a subfolder, transformers also looks above it
            files, hub["subfolder"] = os.path.join(name, inside), ""
        settings = loading.saved_settings(files, hub) | {k: v for k, v in settings.items() if v is not None}
        options = loading.placement(device, dtype, device_map) | (model_kwargs or {})
        model, tokenizer = loading.load(files, hub, options, len(settings.get("classes", ())) or None, base_model)
        classifier = cls(model, tokenizer, layer, **settings)
        classifier._stored_at(name, revision, subfolder)
        return classifier

    @property
    def layer(self) -> int | str:
        """The block that is read, counted from 0, or the module path."""
        return self.site.layer

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments that decide the logits."""
        settings = {"classes": self.classes, "task": str(self.task), "max_length": self.runner.max_length}
        if (prompt := self.runner.prompt) is not None:
            settings |= {name: getattr(prompt, name) for name in ("template", "label_tokens", "special_tokens")}
        return settings

    @property
    def source(self) -> Source:
        """What a checkpoint keeps, to load this classifier again and to know it from another.

        Weights that have changed since they were loaded or saved have no `id`.
        """
        now, origin = fingerprint(self.model), self.origin
        if origin["id"] is not None and "fingerprint" not in origin:
            origin.update({"fingerprint": now} if is_stored_at(self.model, origin["id"]) else {"id": None})
        if origin["id"] is None or not same_weights(origin["fingerprint"], now):
            origin = {"id": None, "revision": None}
        base = anatomy.core_of(self.model).name_or_path if anatomy.is_peft(self.model) else None
        weights = {"base_model": loading.place(base) if base else None, "fingerprint": now}
        return cast(Source, origin | weights | {"layer": self.layer} | self.settings)

    def at(self, layer: Layer) -> "Classifier":
        """The same classifier, read at another layer."""
        sibling = copy.copy(self)
        sibling.site, sibling._tail = locate(self.model, layer), None
        return sibling

    def judged_as(self, task: Task) -> "Classifier":
        """The same classifier, whose score counts as high above the pivot of `task`. Other heads stay as they are."""
        if not (self.task.is_score and task.is_score):
            return self
        sibling = copy.copy(self)
        sibling.task = task
        return sibling

    def activations(self, texts: Any, labels: Any = None, *, cache_dir: Folder | None = None) -> Activations:
        """The state and the logits of each text, in input order.

        With `cache_dir` they are kept there and memory-mapped, and an interrupted run resumes. The logits
        are those of the model as it is now, with any attached edit.
        """
        return _read([self], texts, labels, cache_dir, attached=True)[0]

    def read(self, texts: Any, labels: Any = None, *, cache_dir: Folder | None = None) -> Activations:
        """`activations` of the model itself, whatever is attached to it."""
        return _read([self], texts, labels, cache_dir)[0]

    def activations_at(
        self,
        layers: Sequence[int | str],
        texts: Any,
        labels: Any = None,
        *,
        cache_dir: Folder | None = None,
        attached: bool = True,
    ) -> dict[int | str, Activations]:
        """`activations` for each of `layers`, from one pass over the texts; without `attached`, `read`."""
        if not len(layers):
            raise ValueError("There are no layers to read. Pass a list such as [0, 2, -1].")
        siblings = [self.at(layer) for layer in layers]
        return dict(zip(layers, _read(siblings, texts, labels, cache_dir, attached), strict=True))

    def tail(self, texts: Any = None) -> Tail:
        """The rest of the model, as a function from states to logits: see `Tail.__call__`.

        With `texts` it equals a full pass over them with the state replaced. Without, later blocks see
        the state as a sequence of one token, which is exact only after the last block.
        """
        if texts is not None:
            texts = as_texts(texts)
            return self._checked(texts)(self.runner, self.site, texts)
        if not self.site.upstream:
            raise ValueError(f"The model cannot be resumed from the module {self.layer!r} without the texts.")
        return Tail(self.runner, self.site)

    def save_pretrained(self, folder: Folder) -> None:
        """Save the model (of a `PeftModel`, the adapter alone), the tokenizer and the settings."""
        saving.save(self, folder)
        self._stored_at(loading.place(folder))

    def push_to_hub(self, repo_id: str, *, private: bool | None = None, token: str | None = None) -> str:
        """Upload what `save_pretrained` writes, in one commit, and return the commit's address."""
        commit = saving.push(self, repo_id, private=private, token=token)
        self._stored_at(commit.repo_url.repo_id, commit.oid)
        return str(commit.commit_url)

    def write_files(self, folder: Path, public: bool = False) -> None:
        saving.write(self, folder, public)

    def warn_of_truncation(self, n_truncated: int, n_texts: int) -> None:
        if n_truncated:
            limit = self.runner.max_length
            warnings.warn(f"{n_truncated:,} of {n_texts:,} texts were truncated to {limit} tokens.", stacklevel=4)

    def _stored_at(self, name: str, revision: str | None = None, subfolder: str = "") -> None:
        self.origin.update(id=name, revision=revision, subfolder=subfolder, fingerprint=fingerprint(self.model))

    def _checked(self, texts: Sequence[Text]) -> type[Tail]:
        if self._tail is None:
            self._tail = self_check(self.runner, self.site, texts)
        return self._tail

    def __repr__(self) -> str:
        name = self.origin["id"] or type(anatomy.core_of(self.model)).__name__
        return f"Classifier({name!r}, layer={self.layer!r}, classes={self.classes})"


def as_classifier(classifier: Any, layer: Layer = None, source: Source | None = None) -> Classifier:
    """A `Classifier` from a Hub id, a folder, a pipeline or another `Classifier`.

    All but the last take the settings of `source`, the classifier that some concepts were fitted on.
    """
    settings: dict[str, Any] = {key: value for key, value in (source or {}).items() if key in loading.SETTINGS}
    if isinstance(classifier, str | os.PathLike):
        return Classifier.from_pretrained(classifier, layer, **settings)
    if isinstance(classifier, Classifier):
        return classifier if layer in (None, classifier.layer) else classifier.at(layer)
    if not hasattr(classifier, "tokenizer"):
        raise TypeError(
            f"Expected a Hub id, a folder, a pipeline or a Classifier, got {type(classifier).__name__}. "
            "Wrap a model as hc.Classifier(model, tokenizer)."
        )
    return Classifier(classifier, layer=layer, **settings)


def _head(config: Any, task: str | None, classes: Sequence[str] | None) -> tuple[int, Task, list[str]]:
    width = config.num_labels
    if task is None and _gives_a_score(config):
        task = Task.REGRESSION
    if task == Task.REGRESSION and width > 1:
        raise ValueError(
            f"This regression head has {width} outputs, and one score is explained at a time. Wrap the model in a "
            "module that returns one column, and pass that with task='regression'."
        )
    if task == Task.REGRESSION:
        if classes is not None and list(classes) != SCORE_CLASSES:
            raise ValueError(
                f"This model gives a score, which has no classes to name {classes!r:.100}. Leave them out."
            )
        classes = SCORE_CLASSES
    if task is None and config.problem_type == "multi_label_classification" and width > 1:
        task = Task.MULTI_LABEL
    kind = Task.of(width, task)
    if classes is None:
        classes = [config.id2label[index] for index in range(width)]
        if kind is Task.BINARY:
            classes = None if classes == ["LABEL_0"] else [f"not {classes[0]}", classes[0]]
    return width, kind, checked_classes(classes, kind.n_classes(width))


def _gives_a_score(config: Any) -> bool:
    """Whether the config says so, in the words of transformers or in those of a reranker's `CrossEncoder`."""
    older = getattr(config, "sbert_ce_default_activation_function", "")
    activation = getattr(config, "sentence_transformers", {}).get("activation_fn", older)
    return config.problem_type == "regression" or (config.num_labels == 1 and str(activation).endswith("Identity"))


def _read(
    classifiers: list[Classifier], texts: Any, labels: Any, cache_dir: Folder | None, attached: bool = False
) -> list[Activations]:
    """The activations of siblings, from one pass."""
    first, texts = classifiers[0], as_texts(texts)
    labels = checked_labels(first, texts, labels)
    stores: list[MemoryStore | DiskStore] = []
    if cache_dir is not None and attached and is_edited(first.model):
        raise ValueError("An edit is attached to the model, and would be cached as its own logits. Remove it first.")
    identity = {} if cache_dir is None else exact_identity(first.model, first.runner.tokenizer) | first.settings
    for classifier in classifiers:
        classifier._checked(texts)
        shape = len(texts), classifier.site.width, classifier.n_outputs
        if cache_dir is None:
            stores.append(MemoryStore(*shape))
        else:
            stores.append(DiskStore(Path(cache_dir) / cache_key(texts, identity | {"layer": classifier.layer}), *shape))
    with as_attached(attached):
        extract(first.runner, [classifier.site for classifier in classifiers], texts, stores)
    results = []
    for classifier, store in zip(classifiers, stores, strict=True):
        hidden, logits, n_truncated = store.read()
        known = {"classes": first.classes, "task": first.task, "source": classifier.source}
        results.append(Activations(hidden, logits, texts, n_truncated=n_truncated, **known))  # type: ignore[arg-type]
        results[-1].labels = labels
    first.warn_of_truncation(n_truncated, len(texts))
    warn_of_mixed_up_labels(results[0])
    return results


def checked_labels(classifier: Classifier, texts: Sequence[Text], labels: Any) -> Any:
    """`labels` matched to the classifier's classes, before any slow work; None stays None."""
    if labels is None:
        return None
    if classifier.task.is_score:
        warnings.warn("This model gives a score and no class, so the labels are left out.", stacklevel=4)
        return None
    matched = match_labels(labels, classifier.classes, classifier.task is Task.MULTI_LABEL)
    if len(matched) != len(texts):
        raise ValueError(f"There are {len(matched)} labels for {len(texts)} texts. Give one for each, or none.")
    return matched
