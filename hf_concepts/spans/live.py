"""The spans in a pass of the user's, and the state that the pass would have had without some of them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..data.activations import Clauses
from ..network import anatomy
from ..network.gathering import Gathered
from ..network.locating import locate
from ..network.positions import Seen, token_id
from ..network.site import Site, run
from .finder import SpanFinder

Inputs = dict[str, list[int]]


def last_site(site: Site) -> Site:
    """Where a span can be taken out: after any earlier block, the later ones would read its tokens again."""
    return site if site.final else locate(site.model, -1)


@dataclass(eq=False)
class LivePass:
    """Nothing is worked out until it is asked for. `length` is that of a language model's prompt."""

    finder: SpanFinder
    gathered: Gathered
    seen: Seen
    length: int | None = None

    def __post_init__(self) -> None:
        # A server may refill its input tensors before it asks for this pass's spans.
        inputs = {name: value.clone() for name, value in vars(self.seen).items() if isinstance(value, Tensor)}
        self.seen = replace(self.seen, **inputs)

    @cached_property
    def _real(self) -> Tensor:
        """Which of the ids are the input's own, `[batch, time]`."""
        ids, model = self._ids, self.gathered.site.model
        if self.seen.mask is not None:
            real = self.seen.mask[:, -ids.shape[1] :].cpu() != 0
        else:
            pad = token_id(anatomy.text_config(model), "pad")
            real = ids != (-1 if pad is None else pad)
        return real & (torch.arange(ids.shape[1]) < (self.length or ids.shape[1]))

    @cached_property
    def _ids(self) -> Tensor:
        if self.seen.ids is None or self.seen.past > anatomy.virtual_tokens(self.gathered.site.model):
            raise ValueError(
                "These concepts are read from a text's tokens, and this pass does not hold them all. Pass the whole "
                "text as input_ids, with no embeddings in their place and none of it in a cache."
            )
        return self.seen.ids.cpu()

    @cached_property
    def spans(self) -> Clauses:
        """As `SpanFinder` gives them."""
        states = self.gathered.of_tokens(self._ids.shape[1])
        own = [row[real.to(row.device)] for row, real in zip(states, self._real, strict=True)]
        ids = [row[real].tolist() for row, real in zip(self._ids, self._real, strict=True)]
        return self.finder(ids, pad_sequence(own, batch_first=True))

    def shift(self, factors: Tensor, state: Tensor, site: Site) -> Tensor:
        """What to add to the `state` at the last `site` for each span to count by its factor in `factors` `[m]`.

        At 0 the state is that of the text without the span, and any other factor lies on the line through the two.
        """
        if self.gathered.unedited is None:  # so that several edits add up
            self.gathered.unedited = state.detach()
        whole, shift = self.gathered.unedited, torch.zeros_like(state)
        for factor in factors[factors != 1].unique().tolist():
            rows, states = self._without(factors == factor, site)
            shift[rows] += (1 - factor) * (states.to(whole) - whole[rows])
        return shift

    def __len__(self) -> int:
        return len(self._ids)

    def _without(self, gone: Tensor, site: Site) -> tuple[list[int], Tensor]:
        """The rows that have spans in the mask `gone`, and their states at `site` with those spans' tokens left out."""
        columns = {"input_ids": self._ids, "token_type_ids": self.seen.types}
        rows, inputs = self.spans.rows[gone].unique().tolist(), []
        for row in rows:
            kept = torch.ones(int(self._real[row].sum()), dtype=torch.bool)
            for first, last in self.spans.spans[gone & (self.spans.rows == row)].tolist():
                kept[first:last] = False
            kept[-1] |= not kept.any()  # a model cannot read no token at all
            places = self._real[row].nonzero()[:, 0][kept]
            inputs.append({name: ids[row].cpu()[places].tolist() for name, ids in columns.items() if ids is not None})
        # In a thread of its own, since every hook of the pass that is under way belongs to this one.
        with ThreadPoolExecutor(1) as aside:
            return rows, aside.submit(_states, site, inputs).result()


@torch.no_grad()
def _states(site: Site, inputs: list[Inputs]) -> Tensor:
    """Only inputs of one length share a batch, since families disagree on how to pad."""
    model, states = site.model, torch.zeros(len(inputs), site.width)
    config, device, found = anatomy.text_config(model), anatomy.input_device(model), []
    options = {"logits_to_keep": 1} if anatomy.is_language_model(model) else {}
    options |= {"use_cache": False} if getattr(config, "use_cache", False) else {}

    def kind(row: int) -> tuple[int, int]:
        return len(ids := inputs[row]["input_ids"]), ids.count(token_id(config, "eos"))  # type: ignore[arg-type]

    for _, group in groupby(sorted(range(len(inputs)), key=kind), kind):
        rows = list(group)
        batch = {name: torch.tensor([inputs[row][name] for row in rows], device=device) for name in inputs[rows[0]]}
        with site.hook(lambda passing: found.append(passing.state)):
            run(model, **batch, attention_mask=torch.ones_like(batch["input_ids"]), **options)
        states[rows] = found.pop().cpu()
    return states
