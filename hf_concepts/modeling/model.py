"""The contract that every concept method fulfils."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self, cast

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..classifier.classifier import Classifier, Pipeline
from ..data.activations import Activations, Clauses
from ..data.task import Task
from ..network.autocast import without_autocast
from ..spans.finder import SpanFinder
from .attachment import Attachment
from .config import ConceptConfig
from .interfaces import SpanConcepts, StateConcepts
from .records import Concept, Concepts
from .storage import publishing, weights

ACTIVE = 1e-6  # a concept is active on a text where its magnitude is above this
_CHUNK = 2048


@dataclass(frozen=True)
class Batch:
    """A training step's rows. `tail` maps states to logits, for the methods that need one."""

    hidden: Tensor
    logits: Tensor
    progress: float = 0.0  # the share of the steps that are done
    tail: Callable[[Tensor], Tensor] | None = None
    generator: torch.Generator | None = None


class ConceptModel(PreTrainedModel):
    """Sentence states to concept activations and back.

    A method defines `encode`, `decode` and `learn`; a gradient method's `learn` calls `train`, which
    needs `losses`. Tensors are made in `__init__` with shapes that follow from the config, and get
    their values in `reset`.
    """

    config_class: ClassVar[Any] = ConceptConfig
    config: Any
    main_input_name = "hidden"
    needs_tail: ClassVar[bool] = False  # whether `learn` runs the rest of the classifier
    stability: list[float] | None = None  # set by a `learn` that measures how well each concept comes back

    def encode(self, hidden: Tensor) -> Tensor:
        """Concept activations `[n, n_concepts]` for states `[n, d]`. Rows do not affect each other."""
        raise NotImplementedError

    def decode(self, concepts: Tensor, norm: Tensor | None = None) -> Tensor:
        """States `[n, d]` rebuilt from concepts, in the units of the originals, whose norms are `norm` `[n]`."""
        raise NotImplementedError

    @property
    def of_state(self) -> StateConcepts:
        """The concepts as the sentence state holds them."""
        fitted = self.config.concepts is not None
        return StateConcepts(self.encode_all, [concept.threshold for concept in self.concepts] if fitted else None)

    @property
    def of_spans(self) -> SpanConcepts | None:
        """The concepts as spans hold them, if the method finds them there. The state then only estimates them."""
        columns = list(self.columns.values()) if self.is_defined else None
        return (
            SpanConcepts(self.encode_clauses, columns=columns, silences=self.silences) if self.reads_clauses else None
        )

    @property
    def reads_clauses(self) -> bool:
        return bool(self.config.reads_clauses)

    @property
    def span_finder(self) -> SpanFinder | None:
        """What finds the spans in a text's own pass. Without one, each clause is read alone."""
        return None

    @property
    def reads_words(self) -> bool:
        """Whether its spans are single words."""
        return self.span_finder is not None and self.span_finder.settings.grain == "word"

    @property
    def is_defined(self) -> bool:
        """Whether the user gave the concepts. A clause may then have several, and they need not cover the decision."""
        return False

    @property
    def columns(self) -> dict[str, list[int]]:
        """The concepts that are the values of one column of the user's table, by that column's name."""
        return {}

    @property
    def absent(self) -> list[int]:
        """The values that no clause has: a text has one if it has none of its column's others."""
        return []

    @property
    def silences(self) -> dict[int, list[int]]:
        """Each of `absent`, with its column's other values."""
        groups = self.columns.values()
        return {index: [i for i in group if i != index] for group in groups for index in group if index in self.absent}

    def encode_clauses(self, clauses: Clauses) -> Tensor:
        """Concept activations `[m, n_concepts]` on the CPU. By default a clause is encoded as a text would be."""
        return self.encode_all(clauses.hidden)

    def preactivations(self, hidden: Tensor) -> Tensor:
        """`encode` before any gate, so that it has a gradient where a concept is off."""
        return self.encode(hidden)

    def reset(self, generator: torch.Generator) -> None:
        """Give every parameter and buffer its starting value."""
        raise NotImplementedError

    def learn(self, data: Activations, tail: Callable[[Tensor], Tensor] | None, generator: torch.Generator) -> None:
        """Fit to `data`, drawing any randomness from `generator`. `hc.fit` calls this."""
        raise NotImplementedError

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The weighted terms of the training loss, by name."""
        raise NotImplementedError

    def project_gradients(self) -> None:
        """Called by `train` after each backward pass."""

    def project_weights(self) -> None:
        """Called by `train` after each update."""

    def forward(self, hidden: Tensor) -> Tensor:
        return self.encode(hidden)

    def post_init(self) -> None:
        super().post_init()
        self.requires_grad_(False)
        if self.device.type != "meta":  # loading builds on the meta device, then fills every tensor
            self.reset(torch.Generator().manual_seed(self.config.seed))

    def _init_weights(self, module: torch.nn.Module) -> None:
        """Nothing: `reset` does this, without touching the global random state."""

    @property
    def task(self) -> Task:
        return Task(self.config.task)

    @property
    def concepts(self) -> Concepts:
        """The records that `hc.fit` wrote; unnamed ones for a model that has not been fitted."""
        return Concepts.of(self.config)

    def set_concepts(self, concepts: list[Concept]) -> None:
        self.config.concepts = [asdict(concept) for concept in concepts]

    def index_of(self, concept: int | str | Concept) -> int:
        """The index of a concept that is given by index, by name or by its record."""
        concept = concept.index if isinstance(concept, Concept) else concept
        if isinstance(concept, str):
            found = [record.index for record in self.concepts if record.name == concept]
            if len(found) != 1:
                names = [record.name for record in self.concepts]
                raise ValueError(f"{len(found)} concepts are named {concept!r}. Give an index or one of {names}.")
            return found[0]
        if isinstance(concept, bool) or concept not in range(self.config.n_concepts):
            raise ValueError(f"There is no concept {concept!r}. Choose from 0 to {self.config.n_concepts - 1}.")
        return int(concept)

    def as_input(self, values: Tensor | ArrayLike, width: int | None = None) -> Tensor:
        """States (or other rows of `width` values) on this model's device and in its dtype."""
        width = self.config.hidden_size if width is None else width
        tensor = torch.as_tensor(values).to(self.device, self.dtype)
        if tensor.ndim != 2 or tensor.shape[1] != width:
            raise ValueError(f"Expected rows of width {width}, [n, {width}]; got the shape {list(tensor.shape)}.")
        return tensor

    @torch.no_grad()
    @without_autocast()
    def encode_all(self, hidden: Tensor) -> Tensor:
        """`encode` for any number of rows, a chunk at a time, returned on the CPU."""
        return torch.cat([self.encode(chunk).float().cpu() for chunk in hidden.split(_CHUNK)])

    def factors(self, scale: Mapping[Any, float]) -> Tensor:
        """A factor for each concept `[n_concepts]`, from a mapping of indices or names to factors."""
        if not isinstance(scale, Mapping):
            raise TypeError(f"scale is {scale!r}. Map concepts to factors, as in {{3: 0.0}}.")
        factors = torch.ones(self.config.n_concepts)
        for concept, factor in scale.items():
            factors[self.index_of(concept)] = float(factor)
        if not factors.isfinite().all():
            raise ValueError(f"Every factor must be a finite number; got {dict(scale)}.")
        return factors

    def difference(self, hidden: Tensor, concepts: Tensor, edited: Tensor) -> Tensor:
        """What to add to `hidden` so that it holds `edited` for `concepts`; what they miss is kept."""
        norm = self.as_input(hidden).norm(dim=1)
        return self.decode(edited, norm) - self.decode(concepts, norm)

    def attach(
        self,
        model: nn.Module | Classifier | Pipeline,
        scale: Mapping[Any, float] | None = None,
        *,
        layer: int | str | None = None,
    ) -> Attachment:
        """Read, and optionally scale, the concepts in every forward pass of `model`.

        In a `with` block it acts in that thread or asyncio task alone. Otherwise it stands, in every thread,
        until its `remove`; a standing edit replaces the earlier one of the same concepts.

        Args:
            model: A transformers model, a `PeftModel`, a pipeline or a `Classifier`.
            scale: Concepts, by index or name, and their factors: 0 removes one. Without it, only reads. To remove
                one that is read from spans, the texts that have it are run again without those tokens.
            layer: Needed only if the states were not made by a `Classifier` at its default layer.
        """
        return Attachment(self, model, None if not scale else self.factors(scale), layer)

    def save_pretrained(
        self, save_directory: str | os.PathLike[str], *, safe_serialization: bool = True, **card: Any
    ) -> None:
        """Write config.json, model.safetensors and README.md. Old ones are replaced only once all are whole.

        `card` may hold `datasets` (Hub ids), `license` and `tags`, or as `card` the text of your own.
        """
        if not safe_serialization:
            raise ValueError("Concept models are saved only as safetensors. Leave safe_serialization out.")
        publishing.save(self, save_directory, self.config.source, **card)

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool = True,
        include: str | Sequence[str] = (),
        token: str | bool | None = None,
        revision: str | None = None,
        create_pr: bool = False,
        subfolder: str = "",
        commit_message: str | None = None,
        commit_description: str | None = None,
        **card: Any,
    ) -> str:
        """Upload what `save_pretrained` writes, in one commit, and return the commit's address.

        Names and keywords are words from your texts. No whole text and no local path is uploaded.

        Args:
            private: Only False creates a public repo, or pushes to one.
            include: "vocabulary" lets a public push hold that of a tokenizer which is not public itself.
            revision: A branch, which is created if need be.
            subfolder: A folder in the repo, so that it can hold several checkpoints.
        """
        where = {"private": private, "token": token, "revision": revision, "create_pr": create_pr}
        commit = {"subfolder": subfolder, "commit_message": commit_message, "commit_description": commit_description}
        options: dict[str, Any] = where | commit | card
        return publishing.push(self, repo_id, self.config.source, None, None, include=include, **options)

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], *args: Any, config: Any = None, **kwargs: Any) -> Self:
        """Load a checkpoint from a folder or the Hub. One with missing or damaged tensors is refused."""
        name, where = os.fspath(name), weights.take_location(name, kwargs)
        if not isinstance(config, ConceptConfig):
            config = cls.config_class.from_pretrained(config or name, **where)
        tensors = weights.read_weights(cls, config, name, where)
        # Handed the tensors and no name, transformers opens no other file: no pickle, shard or adapter.
        kwargs.pop("adapter_kwargs", None)
        loaded = super().from_pretrained(None, *args, config=config, state_dict=tensors, **kwargs)
        model = loaded[0] if kwargs.get("output_loading_info") else loaded
        model.name_or_path = model.config.name_or_path = name
        model.requires_grad_(False)
        return cast(Self, loaded)
