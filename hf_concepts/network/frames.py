"""How a text becomes the model's inputs, and how the model's outputs become the text's state and logits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from ..data.task import Task
from ..text.pairs import Text, as_pair, sides, with_sides
from .anatomy import UnsupportedModelError

Resume = Callable[[Tensor, Tensor], Tensor]  # (states, their rows) -> logits

DEFAULT_HYPOTHESIS = "This example is {}."


@dataclass(frozen=True)
class Frame:
    """One input for each text, after any `prefix`; the state and the logits are the model's own."""

    kind: ClassVar[str | None] = None  # named in a checkpoint, where it limits what the concepts can do
    truncation: ClassVar[str] = "longest_first"

    prefix: str = ""

    @property
    def fan(self) -> int:
        """The inputs for each text."""
        return 1

    def inputs(self, texts: Sequence[Text]) -> list[Text]:
        """What the model reads, with those of one text together."""
        if not self.prefix:
            return list(texts)
        return [with_sides(text, [self.prefix + sides(text)[0], *sides(text)[1:]]) for text in texts]

    def width(self, of_model: int) -> int:
        return self.fan * of_model

    def outputs(self, texts: Sequence[Text], states: list[Tensor], logits: Tensor) -> tuple[list[Tensor], Tensor]:
        """The texts' states at each site and their logits, from those of their `inputs`."""
        return states, logits

    def resumed(self, tail: Resume, states: Tensor, rows: Tensor) -> Tensor:
        """The logits for the states of texts, by the model's `tail` over their `inputs`."""
        return tail(states, rows)


@dataclass(frozen=True, kw_only=True)
class ZeroShot(Frame):
    """An NLI model reads the text beside a hypothesis for each class. The state is those states, end to end.

    As in the pipeline, a class's logit is that of entailment, less that of contradiction if it is judged alone.
    """

    kind: ClassVar[str] = "zero_shot"
    truncation: ClassVar[str] = "only_first"  # never the hypothesis

    template: str
    classes: tuple[str, ...]
    entailment: int
    task: Task

    def __post_init__(self) -> None:
        try:
            fits = self.template.format("a") != self.template.format("b")
        except (IndexError, KeyError, ValueError):
            fits = False
        if not fits:
            raise ValueError(f"The template must hold {{}} once, where the class goes: {self.template!r}.")

    @property
    def fan(self) -> int:
        return len(self.classes)

    def inputs(self, texts: Sequence[Text]) -> list[Text]:
        if any(len(sides(text)) > 1 for text in texts):
            raise ValueError("A zero-shot classifier pairs each text with its own hypotheses. Pass single texts.")
        return [(sides(text)[0], self.template.format(name)) for text in texts for name in self.classes]

    def outputs(self, texts: Sequence[Text], states: list[Tensor], logits: Tensor) -> tuple[list[Tensor], Tensor]:
        return [each.reshape(len(texts), -1) for each in states], self._by_class(logits)

    def resumed(self, tail: Resume, states: Tensor, rows: Tensor) -> Tensor:
        places = rows[:, None] * self.fan + torch.arange(self.fan, device=rows.device)
        return self._by_class(tail(states.reshape(len(states) * self.fan, -1), places.flatten()))

    def _by_class(self, logits: Tensor) -> Tensor:
        against = logits[:, -1 if self.entailment == 0 else 0] if self.task.is_multi_label else 0
        return (logits[:, self.entailment] - against).reshape(-1, self.fan)


def entailment_of(config: Any) -> int | None:
    return next((int(i) for name, i in (config.label2id or {}).items() if str(name).lower().startswith("entail")), None)


@dataclass(frozen=True, kw_only=True)
class Function(Frame):
    """The logits are a function's `answers`. The state is a sentence encoder's embedding, with the logits after it."""

    kind: ClassVar[str] = "function"

    answers: Callable[[Sequence[Text]], Tensor]
    n_outputs: int

    def inputs(self, texts: Sequence[Text]) -> list[Text]:
        return super().inputs([as_pair(text) for text in texts])

    def width(self, of_model: int) -> int:
        return of_model + self.n_outputs

    def outputs(self, texts: Sequence[Text], states: list[Tensor], logits: Tensor) -> tuple[list[Tensor], Tensor]:
        logits = self.answers(texts)
        return [torch.cat([each, logits], 1) for each in states], logits

    def resumed(self, tail: Resume, states: Tensor, rows: Tensor) -> Tensor:
        return states[:, -self.n_outputs :]


def caveat(source: Mapping[str, Any] | None) -> str | None:
    """What a reader must know where the states are not the classifier's own; None where they are."""
    if (source or {}).get("kind") != Function.kind:
        return None
    return (
        "This classifier is a function, whose inside cannot be read. The concepts are a sentence encoder's, set beside "
        "the function's answers. The effects of deleting spans are the function's own."
    )


def check_own_states(source: Mapping[str, Any] | None, action: str) -> None:
    if (reason := caveat(source)) is not None:
        raise UnsupportedModelError(f"{reason} So there is no state to {action}: use explain, effects or what_if.")


def check_attachable(source: Mapping[str, Any] | None) -> None:
    check_own_states(source, "attach to")
    if (source or {}).get("kind") == ZeroShot.kind:
        raise UnsupportedModelError(
            "A zero-shot classifier runs its model once for each class, so no single pass holds the state that these "
            "concepts read. Use explainer.transform to read them, and try_edit to scale them."
        )
