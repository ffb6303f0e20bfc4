"""A copy of a classifier in plain weights, which is shown to give the original's logits."""

import copy
from collections.abc import Sequence
from typing import Any, TypeVar

import torch
import transformers
from torch import nn

from ..classifier.classifier import Classifier
from ..network import anatomy, private
from ..text.pairs import Text

Kind = TypeVar("Kind", bound=Classifier)

_PROBES = 16


def why_no_refit(classifier: Classifier) -> str | None:
    """What keeps this classifier from being copied into new plain weights, and what to do; None if nothing does."""
    core = anatomy.core_of(classifier.model)
    if not isinstance(core, transformers.PreTrainedModel) or classifier.runner.frame.kind:
        return (
            "Only a transformers model with its own classes can be repaired. Take the terms out of this "
            "classifier's inputs, or train it again without them."
        )
    if anatomy.virtual_tokens(classifier.model):
        return "A soft prompt cannot be merged into plain weights. Tune with method='lora' or 'full' first."
    if (
        getattr(core, "is_quantized", False)
        or anatomy.is_packed(core)
        or any(weight.is_meta for weight in core.parameters())
    ):
        return "Quantised or offloaded weights cannot be refitted. Load them in full, and repair those."
    return None


def plain_copy(original: Classifier, kind: type[Kind], texts: Sequence[Text]) -> Kind:
    """A new classifier with any adapter merged. It is refused unless it reads some of `texts` as the original does."""
    model = copy.deepcopy(anatomy.core_of(original.model)).eval()
    _merge_adapters(model)
    twin = kind(model, original.tokenizer, original.layer, **original.settings)
    twin.runner.batch_tokens, twin.origin["id"] = original.runner.batch_tokens, None  # the weights are about to be new
    exact = copy.copy(original)
    exact.runner = original.runner.exact()
    was, now = (side.read(texts[:_PROBES]).logits for side in (exact, twin))
    share = max(1e-3, *(32 * torch.finfo(w.dtype).eps for w in model.parameters() if w.is_floating_point()))
    if (gap := float((was - now).abs().max())) > share * max(1.0, float(was.abs().max())):
        raise ValueError(
            f"Before any training, a plain copy of this model is {gap:.2g} from its logits, as when an adapter is "
            "switched off or cannot be merged. Save it as plain weights that decide as you expect, and repair those."
        )
    return twin


def _merge_adapters(model: Any) -> None:
    """PEFT's own merge needs its wrapper, which a pipeline's model lacks, and writes through tied weights."""
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils.other import AuxiliaryTrainingWrapper

    def merge_within(parent: nn.Module) -> None:
        for name, layer in list(parent.named_children()):
            if hasattr(layer, "unload_and_optionally_merge_module"):
                setattr(parent, name, layer.unload_and_optionally_merge_module(True, False, None))  # type: ignore[operator]
            elif isinstance(layer, BaseTunerLayer):
                base = layer.get_base_layer()
                base.weight = nn.Parameter(base.weight.detach().clone())
                layer.merge()
                setattr(parent, name, base)
            else:
                merge_within(layer)

    if any(isinstance(layer, BaseTunerLayer | AuxiliaryTrainingWrapper) for layer in model.modules()):
        merge_within(model)
        private.forget_adapters(model)
        if (head := model.get_output_embeddings()) and head.weight is not model.get_input_embeddings().weight:
            model.config.tie_word_embeddings = anatomy.text_config(model).tie_word_embeddings = False
