"""Each token's states in the blocks up to a site, kept as a pass goes through them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import anatomy
from .site import Site


@dataclass
class Gathered:
    """One pass's states so far. They are directions, since a language model gives a few tokens a huge norm."""

    site: Site
    count: int = 0
    total: Tensor | None = None
    last: Tensor | None = None
    unedited: Tensor | None = None  # the state that the pass's first edit found

    @property
    def is_whole(self) -> bool:
        return self.count == len(self.site.upstream)

    def add(self, hidden: Tensor) -> None:
        if self.is_whole:  # a shared block is called again after the site
            return
        hidden = hidden.detach().transpose(0, 1) if self.site.time_first else hidden.detach()
        self.last = F.normalize(hidden.float(), dim=-1)
        if self.total is not None and self.total.shape != self.last.shape:
            raise anatomy.UnsupportedModelError("This model's blocks do not all keep a state for each token.")
        self.total = self.last if self.total is None else self.total.to(self.last.device) + self.last
        self.count += 1

    def of_tokens(self, length: int) -> Tensor:
        """`[batch, length, 2 × width]`: each of the `length` input tokens' mean over the blocks, and its last state."""
        assert self.total is not None and self.last is not None
        both, model = torch.cat([self.total / self.count, self.last], 2), self.site.model
        # A soft prompt stands before the tokens, and a decoder beside an encoder is given them one place late.
        skipped = min(anatomy.virtual_tokens(model), both.shape[1] - length)
        skipped += anatomy.core_of(model).config.is_encoder_decoder
        if both.ndim != 3 or both.shape[1] < length:
            raise anatomy.UnsupportedModelError("This model's blocks do not keep a state for each token.")
        both = both[:, skipped : skipped + length]
        return F.pad(both, (0, 0, 0, length - both.shape[1]))


@contextmanager
def gathering(site: Site) -> Iterator[Gathered]:
    """The states of the one pass that this thread makes through `run` in the block."""
    gathered = Gathered(site)

    def keep(_block: Any, _args: Any, output: Any) -> None:
        gathered.add(anatomy.hidden_of(output))

    with anatomy.borrowed(site.model), ExitStack() as hooks:
        for block in set(site.upstream):
            hooks.enter_context(anatomy.hooked(block, keep))
        yield gathered
