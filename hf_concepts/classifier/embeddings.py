"""A sentence encoder with a head, as in SetFit: running, saving and loading one."""

import glob
import json
import os
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from huggingface_hub import snapshot_download
from tokenizers import normalizers
from torch import Tensor, nn

from ..data.task import Task
from ..files.hub import is_hub_id, optional_file
from ..network.anatomy import UnsupportedModelError
from ..network.site import run
from ..network.wrapping import Wrapped
from . import loading
from .heads import Estimator, linear, linear_form
from .identity import is_stored_at
from .libraries import PROBE, prompt_of

HEAD_CONFIG, HEAD_WEIGHTS = "head.json", "head.safetensors"
SETFIT_CONFIG, SETFIT_HEAD = "config_setfit.json", "model_head.pkl"
_WEIGHTLESS, _PARTS = ("Pooling", "Normalize"), ("Dense", "Dropout", "LayerNorm")  # the modules that a checkpoint keeps
_SETTINGS = ("modules.json", "sentence_bert_config.json", loading.CROSS_ENCODER_FILE, "tokenizer_config.json")
DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_SAMPLES = ["The soup was great, and very quick.", "Awful, rude and slow!", "Where is my flight?", "a lovely novel"]


class EncoderWithHead(Wrapped):
    """A `SentenceTransformer`, run by its own modules, and a head on the embedding that `encode` gives.

    A linear estimator becomes a torch layer, which has a gradient and is saved without a pickle.

    Attributes:
        prefix: The encoder's default prompt, which goes before each text.
        task, classes: What the head says of itself, if anything.
    """

    default_layer = "head:input"
    module: Any

    def __init__(self, encoder: Any, head: Any, normalize: bool = False) -> None:
        if not isinstance(getattr(encoder, "transformers_model", None), nn.Module):
            raise UnsupportedModelError(
                f"The encoder, a {type(encoder).__name__}, is no SentenceTransformer round a torch transformer. Pass "
                "the whole classifier as hc.Classifier.from_function(predict, classes)."
            )
        super().__init__(encoder)
        self.normalize, self.prefix = normalize, prompt_of(vars(encoder))
        features = encoder.preprocess(_SAMPLES, prompt=self.prefix or None)
        self._features = {name: features[name] for name in ("modality", "prompt_length") if name in features}
        self.width = encoder.get_embedding_dimension()
        self.task: Task | None = Task.MULTI_LABEL if getattr(head, "multitarget", False) else None
        self.classes: list[str] | None = None
        self.head: nn.Module = nn.Identity()
        if not isinstance(head, nn.Module):
            inputs = {name: value.to(encoder.device) for name, value in features.items() if isinstance(value, Tensor)}
            with torch.no_grad():
                head = Estimator(head, run(self, **inputs).cpu().double())
            self.task, self.classes = head.task, head.classes
            head = (linear_form(head, self.width) or head).to(encoder.device)
        self.head = head

    def forward(self, **inputs: Any) -> Any:
        inputs.pop("use_cache", None)
        embedding: Tensor = self.module(inputs | self._features)["sentence_embedding"][:, : self.width].float()
        embedding = F.normalize(embedding) if self.normalize else embedding
        return self.head(embedding.to(next(self.head.parameters(), embedding)))

    def design(self) -> list[Any]:
        return [*super().design(), _layout(self.module), self.normalize]

    def stored_base(self) -> str | None:
        name = loading.place(self.inner.name_or_path)
        saveable = bool(name) and linear_form(self.head, self.width) is not None
        saveable &= all(name in (*_WEIGHTLESS, *_PARTS) for name, *_ in _layout(self.module))
        return name if saveable and is_stored_at(self.inner, name) else None

    def save_pretrained(self, folder: Any) -> None:
        self.save_head(Path(folder), None)
        self.module.save_pretrained(str(folder), create_model_card=False)

    def save_head(self, folder: Path, encoder: str | None) -> None:
        """Write the head, and the name of its `encoder` unless that goes in the same folder."""
        if isinstance(self.head, nn.Identity) or (head := linear_form(self.head, self.width)) is None:
            raise ValueError(
                "Neither a function nor a head that is not linear can be saved without a pickle. An "
                "explainer of it saves as usual, and loads by hc.Explainer.from_pretrained(folder, classifier=...)."
            )
        safetensors.torch.save_file(head.state_dict(), folder / HEAD_WEIGHTS)
        config = {"encoder": encoder, "layout": _layout(self.module), "normalize": self.normalize}
        config |= {"prefix": self.prefix, "width": self.width, "max_length": self.module.max_seq_length}
        tokenizer = self.module.tokenizer
        config |= {"lower": _lowers(tokenizer), "side": tokenizer.truncation_side, "parts": encoder is not None}
        for index, part in enumerate(list(self.module)[1:] if encoder else []):
            if type(part).__name__ not in _WEIGHTLESS:  # it may have been added or tuned since the encoder was loaded
                (folder / f"part-{index}").mkdir()
                part.save(str(folder / f"part-{index}"))
        (folder / HEAD_CONFIG).write_text(json.dumps(config, indent=2), encoding="utf-8")


def _layout(encoder: Any) -> list[list[Any]]:
    """The modules after the transformer and their way of pooling, which no weight shows."""
    names = ("pooling_mode", "include_prompt")
    layout = [[type(part).__name__, *(getattr(part, name, None) for name in names)] for part in list(encoder)[1:]]
    return list(json.loads(json.dumps(layout)))


def _lowers(tokenizer: Any) -> bool:
    return bool(tokenizer.tokenize(PROBE) == tokenizer.tokenize(PROBE.lower()))


def _restore(encoder: Any, config: dict[str, Any], name: str, hub: dict[str, Any]) -> None:
    """Give an encoder what a user built round its transformer, as `save_head` wrote it to `name`."""
    from sentence_transformers.sentence_transformer import modules

    if config.get("parts") or _layout(encoder) != config["layout"]:
        width = encoder[0].get_embedding_dimension()
        del encoder[1:]
        for index, (kind, mode, with_prompt) in enumerate(config["layout"]):
            if kind in _WEIGHTLESS:
                encoder.append(modules.Pooling(width, mode, with_prompt) if kind == "Pooling" else modules.Normalize())
            elif config.get("parts") and kind in _PARTS:
                with torch.random.fork_rng(devices=[]):
                    part = getattr(modules, kind).load(_folder(name, hub, f"part-{index}"))
                encoder.append(part.to(encoder.device, encoder.transformers_model.dtype))
            else:
                raise OSError(f"The head was fitted on an encoder with other modules: {config['layout']!r:.200}.")
    encoder.truncate_dim, encoder.default_prompt_name = config["width"], "document" if config["prefix"] else None
    encoder.prompts["document"], tokenizer = config["prefix"], encoder.tokenizer
    encoder.max_seq_length = config.get("max_length", encoder.max_seq_length)
    tokenizer.truncation_side = config.get("side", tokenizer.truncation_side)
    if config.get("lower") and tokenizer.is_fast and not _lowers(tokenizer):
        core = tokenizer.backend_tokenizer
        others = [] if core.normalizer is None else [core.normalizer]
        core.normalizer = normalizers.Sequence([normalizers.Lowercase(), *others])


def is_setfit(model: Any) -> bool:
    return hasattr(model, "model_body") and hasattr(model, "model_head")


def of_setfit(encoder: Any, head: Any, normalize: bool, labels: list[str] | None) -> EncoderWithHead:
    """As in SetFit, a head that predicts numbers gives places in `labels`, and one that predicts names keeps them."""
    model = EncoderWithHead(encoder, head, normalize)
    if labels and model.classes is None:
        model.classes = list(labels)
    elif labels and (own := np.asarray(head.classes_)).dtype.kind in "biuf" and own.max() < len(labels):
        model.classes = [str(labels[int(place)]) for place in own]
    return model


def load_encoder(name: Any, device: Any = None, **options: Any) -> Any:
    """A `SentenceTransformer` by its Hub id or folder. One that is loaded already stays where it is."""
    if not isinstance(name, str | os.PathLike):
        return name
    from sentence_transformers import SentenceTransformer

    where = loading.placement(device)["device_map"]
    if "/" in str(name) and is_hub_id(name):  # sentence-transformers completes a bare name in its own way
        hub = {key: options[key] for key in ("revision", "token", "local_files_only") if key in options}
        loading.fetch(str(name), _SETTINGS, hub | {"cache_dir": options.get("cache_folder")})
    with torch.random.fork_rng(devices=[]):
        return SentenceTransformer(loading.place(name), device=str(where), **options)


def load(name: str, hub: dict[str, Any], options: dict[str, Any], allow_pickle: bool) -> EncoderWithHead | None:
    """What `save_pretrained`, `save_head` or SetFit wrote there; None if it is none of these."""
    config = loading.read_json(name, HEAD_CONFIG, hub)
    pickled = None if config else optional_file(name, SETFIT_HEAD, **hub)
    if pickled is not None and not allow_pickle:
        raise ValueError(
            f"{name} is a SetFit model, whose head is a pickle: loading it runs whatever code it holds. If you trust "
            "it, pass allow_pickle=True to hc.Classifier.from_pretrained (--allow-pickle)."
        )
    if pickled is not None:
        own = loading.read_json(name, SETFIT_CONFIG, hub) or {}
        encoder, head = _encoder(name, hub, options), joblib.load(pickled)
        head = head.to(encoder.device) if isinstance(head, nn.Module) else head
        return of_setfit(encoder, head, own.get("normalize_embeddings", False), own.get("labels"))
    if config is None:
        return None
    if (weights := optional_file(name, HEAD_WEIGHTS, **hub)) is None:
        raise OSError(f"{name} has no {HEAD_WEIGHTS}, or it is not in the cache and the Hub is out of reach.")
    base = config["encoder"]
    encoder = _encoder(base or name, hub | ({"revision": None, "subfolder": ""} if base else {}), options)
    _restore(encoder, config, name, hub)
    head = linear(safetensors.torch.load_file(weights)).to(encoder.device)
    return EncoderWithHead(encoder, head, config["normalize"])


def _folder(name: str, hub: dict[str, Any], inner: str = "") -> str:
    """A subfolder as a local path, since sentence-transformers loads a repo only from its top."""
    inside = Path(hub["subfolder"], inner).as_posix()
    if not os.path.isdir(name):
        where = {key: value for key, value in hub.items() if key != "subfolder"}
        name = snapshot_download(name, allow_patterns=f"{glob.escape(inside)}/*", **where)
    return os.path.normpath(os.path.join(name, inside))


def _encoder(name: str, hub: dict[str, Any], options: dict[str, Any]) -> Any:
    options, name = dict(options), _folder(name, hub) if hub["subfolder"] else name
    where = {key: hub[key] for key in ("revision", "token", "local_files_only")} | {"cache_folder": hub["cache_dir"]}
    device, remote = options.pop("device_map"), options.pop("trust_remote_code", False)
    return load_encoder(
        name, None if device == "auto" else device, trust_remote_code=remote, model_kwargs=options, **where
    )
