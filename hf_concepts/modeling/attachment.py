"""A concept model's hooks on a live classifier."""

import warnings
from typing import Any, Self
from weakref import WeakValueDictionary

from torch import Tensor, nn
from transformers import PreTrainedModel

from ..classifier.anatomy import backbone_of, is_language_model
from ..classifier.identity import fingerprint, same_weights
from ..classifier.locating import locate
from ..classifier.site import Passing, Site
from .config import ConceptConfig

# The attachments outside a `with` block, by the ids of their two models. Each keeps both alive.
_UNSCOPED: WeakValueDictionary[tuple[int, int], "Attachment"] = WeakValueDictionary()


class Attachment:
    """What `ConceptModel.attach` returns.

    Attributes:
        concepts: The activations `[batch, n_concepts]` in the latest forward pass, before any scaling.
            In `generate`, those at the end of the prompt, which is also the only token edited.
    """

    def __init__(self, concept_model: PreTrainedModel, model: Any, factors: Tensor | None, layer: Any) -> None:
        source = concept_model.config.source or {}
        if layer is None:
            layer = source.get("layer", getattr(model, "layer", None) if hasattr(model, "site") else None)
        if not isinstance(model, nn.Module):
            model = getattr(model, "model", model)
        site = locate(model, layer)
        check_match(concept_model.config, site)
        self.concepts: Tensor | None = None
        self._concept_model, self._factors = concept_model, factors
        self._generates = is_language_model(model)
        self._key = id(concept_model), id(backbone_of(model))
        if (earlier := _UNSCOPED.get(self._key)) is not None:
            earlier.remove()
        self._hooks = site.hook(self._visit, attached=True, edits=factors is not None)
        _UNSCOPED[self._key] = self

    def remove(self) -> None:
        """Take the hooks off. Calling it again does nothing."""
        self._hooks.close()
        self._forget()

    def __enter__(self) -> Self:
        self._forget()
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def _forget(self) -> None:
        if _UNSCOPED.get(self._key) is self:
            del _UNSCOPED[self._key]

    def _visit(self, passing: Passing) -> Any:
        if self._generates and passing.seen.continues and passing.hidden.shape[1] == 1:
            return None
        state = passing.state
        concepts = self._concept_model.encode(state)
        self.concepts = concepts.detach()
        if self._factors is None:
            return None
        return passing.shifted(self._concept_model.difference(state, concepts, concepts * self._factors.to(concepts)))


def check_match(config: ConceptConfig, site: Site) -> None:
    """Refuse a classifier of another shape, and warn of one with other weights or read at another layer."""
    source = config.source or {}
    fitted_on = source.get("id") or "the classifier that they were fitted on"
    if site.width != config.hidden_size:
        raise ValueError(
            f"These concepts take states of width {config.hidden_size}, and this model's have width "
            f"{site.width}. Use {fitted_on}, or fit concepts on this model."
        )
    if "fingerprint" in source and not same_weights(source["fingerprint"], fingerprint(site.model)):
        warnings.warn(
            f"This model's weights differ from those the concepts were fitted on, so they may mean nothing "
            f"here. Use {fitted_on}, or fit concepts on this model.",
            stacklevel=4,
        )
    elif source.get("layer", site.layer) != site.layer:
        warnings.warn(
            f"The concepts were fitted at layer {source['layer']!r}, and are used at layer {site.layer!r}, "
            "where they may mean nothing. Leave `layer` unset.",
            stacklevel=4,
        )
