"""The positions that a head may read its sentence state from."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class Seen:
    """What the backbone was given in the current pass. A soft prompt arrives without ids."""

    ids: Tensor | None = None
    mask: Tensor | None = None
    past: Any = 0  # the number of tokens in its cache, which may be a tensor
    types: Tensor | None = None

    @classmethod
    def in_call(cls, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Seen":
        ids = _matrix(args[0] if args else kwargs.get("input_ids"))
        mask = _matrix(kwargs.get("attention_mask", args[1] if len(args) > 1 else None))
        cache: Any = kwargs.get("cache", kwargs.get("past_key_values"))
        past = cache.get_seq_length() if hasattr(cache, "get_seq_length") else 0
        return cls(ids, mask, past, _matrix(kwargs.get("token_type_ids")))


def _matrix(value: Any) -> Tensor | None:
    return value if isinstance(value, Tensor) and value.ndim == 2 else None


class Position(Enum):
    FIRST = auto()
    LAST_NON_PAD = auto()  # by id, as decoder classifiers do: they ignore the mask
    LAST_EOS = auto()
    LAST_UNMASKED = auto()
    LAST_COLUMN = auto()
    MEAN = auto()

    def where(self, hidden: Tensor, seen: Seen, config: Any) -> Tensor:
        """The positions read in `hidden` `[batch, time, d]`, as booleans `[batch, time]`."""
        batch, time = hidden.shape[:2]
        allowed = self._allowed(seen, config)
        if allowed is None:
            allowed = torch.ones(batch, time, dtype=torch.bool, device=hidden.device)
        # A mask is longer than the states when it covers a cache, and shorter when a model pads itself.
        allowed = allowed[:, -time:].to(hidden.device)
        allowed = F.pad(allowed, (0, time - allowed.shape[1]))
        if self is Position.MEAN:
            return allowed
        columns = torch.arange(time, device=hidden.device).expand(batch, time)
        return columns == (0 if self is Position.FIRST else (columns * allowed).argmax(1, keepdim=True))

    def _allowed(self, seen: Seen, config: Any) -> Tensor | None:
        if self in (Position.MEAN, Position.LAST_UNMASKED) and seen.mask is not None:
            return seen.mask != 0
        if self is Position.LAST_NON_PAD and seen.ids is not None and (pad := token_id(config, "pad")) is not None:
            return seen.ids != pad
        if self is Position.LAST_EOS and seen.ids is not None and (eos := token_id(config, "eos")) is not None:
            return seen.ids == eos
        return None


def token_id(config: Any, name: str) -> int | None:
    value = getattr(config, f"{name}_token_id", None)
    return value[0] if isinstance(value, list) else value


def ordinary_ids(config: Any, count: int) -> list[int]:
    """Ids that have no special meaning to the model."""
    special = {token_id(config, name) for name in ("pad", "eos", "bos", "sep", "cls")}
    size = getattr(config, "vocab_size", 16)
    ordinary = [index for index in range(size // 2, min(size, size // 2 + 16)) if index not in special]
    return [ordinary[index % len(ordinary)] for index in range(count)]


def pooled(hidden: Tensor, where: Tensor) -> Tensor:
    """The mean of `hidden` `[batch, time, d]` over `where`, in float32."""
    total = hidden.masked_fill(~where[..., None], 0).sum(1, dtype=torch.float32)
    return total / where.sum(1, keepdim=True).clamp(min=1)
