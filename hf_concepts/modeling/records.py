"""What is known of each concept."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import pandas as pd

from ..text.display import inert, plain, signed

COHERENT = 0.15  # the least coherence
STABLE = 0.6  # the least stability
DETECTABLE = 0.75  # the least detection
_UNSURE = "? marks an effect whose 95% interval includes zero."
_ADDED = "If added: deleting this concept changes little, but adding it to texts of other classes raises its class."
IDLE, _UNMEASURED = (
    "These change next to nothing:",
    "Too rare to measure:",
)


@dataclass(frozen=True, kw_only=True)
class Concept:
    """A concept, as described on the texts it was fitted on.

    Attributes:
        index: Its column in `encode`'s output.
        name: A readable name, by default its leading keywords.
        keywords: The words that set its strongest texts apart, most telling first.
        label: The class that its spans are measured to raise, or else that on which it is most active; None if dead.
        class_scores: Its mean activation in each predicted class, as shares that add up to 1.
        unit: That of `effect`: "probability", or "score" for a regression head. There, "high score" has the change
            in the score and "low score" its negative.
        activation_rate: The share of texts on which it is active.
        threshold: The natural break above which a text is a member; None if it never varies.
        keyword_weights: A weight for each keyword, the first being 1.
        named_by: "keywords", "user" or "model".
        effect: The mean change in its class's probability when its spans are deleted from texts that have it.
        idle: Whether it moves next to nothing, both when it is deleted and when it is added to other texts.
        added: Where deleting it does next to nothing and adding it does more: the mean rise in its class's
            probability when its typical spans are put into a few texts of other classes.
        unsure: Whether it seems to add more, and yet its interval includes zero.
        by_example: Whether no word is common in its spans, so that its name only gives examples.
        name_score: From 0 to 1: how well the name's words pick out its held-out clauses from others of its class.
        coherence: The same for its name and all its keywords together.
        stability: From 0 to 1: the overlap of its clauses with those of its match under other seeds.
        detection: For a defined concept, the AUC with which it is found in held-out texts: 0.5 is chance.

    What was not measured is None. For concepts that are read from spans, `class_scores` and `activation_rate`
    describe those spans.
    """

    index: int
    name: str
    keywords: list[str] = field(default_factory=list)
    label: str | None = None
    class_scores: dict[str, float] = field(default_factory=dict)
    activation_rate: float = 0.0
    threshold: float | None = None
    keyword_weights: list[float] = field(default_factory=list)
    named_by: str = "keywords"
    unit: str = "probability"
    effect: float | None = None
    idle: bool = False
    added: float | None = None
    unsure: bool = False
    by_example: bool = False
    name_score: float | None = None
    coherence: float | None = None
    stability: float | None = None
    detection: float | None = None

    def __post_init__(self) -> None:
        # Names are printed in many tables, and may come from a stranger's checkpoint.
        object.__setattr__(self, "name", inert(self.name))
        object.__setattr__(self, "keywords", [inert(word) for word in self.keywords])
        object.__setattr__(self, "label", self.label and inert(self.label))
        object.__setattr__(self, "class_scores", {inert(name): share for name, share in self.class_scores.items()})

    @property
    def adds(self) -> str:
        """What its spans add to its class, which is minus `effect`. Every table and page shows this."""
        return "" if self.effect is None else self._amount(-self.effect)

    def _amount(self, value: float) -> str:
        return signed(value, self.unit == "score") + " pts" * (self.unit != "score")

    @property
    def alive(self) -> bool:
        return self.activation_rate > 0

    @property
    def flags(self) -> list[str]:
        """Doubts: "incoherent" if no few words cover it, "unstable" if other seeds miss it, "hard to detect"."""
        doubts = {
            "incoherent": (self.by_example and self.named_by == "keywords")
            or (self.coherence is not None and self.coherence < COHERENT),
            "unstable": self.stability is not None and self.stability < STABLE,
            "hard to detect": self.detection is not None and self.detection < DETECTABLE,
        }
        return [flag for flag, holds in doubts.items() if holds]

    def cells(self) -> dict[str, str]:
        """What every table of concepts shows, by column. A cell is empty where nothing was measured."""
        return {
            "Name": self.name,
            "Class": self.label or "",
            "Texts": f"{self.activation_rate:.0%}",
            "Adds": self.adds + "?" * (self.unsure and self.effect is not None),
            "If added": "" if self.added is None else self._amount(self.added),
            "Name fit": "" if self.name_score is None else f"{self.name_score:.2f}",
            "Detection": "" if self.detection is None else f"{self.detection:.2f}",
            "Doubts": ", ".join(self.flags),
        }


Named = int | str | Concept  # a concept by its index, its name or its record


class Concepts(list[Concept]):
    """A list of concepts, by index or by name, that shows as a table with the strongest first.

    Args:
        examples: A typical span to show for some of them, by index.
        fallback: The class that is only the absence of the others, if there is one.
    """

    def __init__(
        self, concepts: Iterable[Concept] = (), examples: Mapping[int, str] | None = None, fallback: str | None = None
    ) -> None:
        super().__init__(concepts)
        self.examples, self.fallback = examples or {}, fallback and inert(fallback)
        self.findings: Mapping[int, str] = {}  # by index, the id of the finding that a concept is

    @classmethod
    def of(cls, config: Any) -> "Concepts":
        """The records of a config; unnamed ones if it has none."""
        records = config.concepts or [{"index": i, "name": f"concept {i}"} for i in range(config.n_concepts)]
        known = (Concept(**{k: v for k, v in r.items() if k in Concept.__dataclass_fields__}) for r in records)
        return cls(known, fallback=(config.effects or {}).get("fallback"))

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if len(found := [concept for concept in self if concept.name == key]) != 1:
            raise KeyError(f"{len(found)} concepts are named {key!r}. Give an index or one of {self.names}.")
        return found[0]

    @property
    def names(self) -> list[str]:
        return [concept.name for concept in self]

    def ranked(self) -> list[Concept]:
        """The one order of every table and page: by what each `adds`, and then the `unsure`, `idle` and unmeasured."""

        def place(c: Concept) -> tuple[bool, bool, bool, float, float]:
            return c.effect is None and not c.idle, c.idle, c.unsure, c.effect or 0, -c.activation_rate

        return sorted(self, key=place)

    @property
    def note(self) -> str:
        """What a reader must know of a class that has next to no concepts of its own; else empty."""
        if self.fallback is None:
            return ""
        return f'Little speaks for "{self.fallback}": the classifier says it where the other concepts are absent.'

    @property
    def notes(self) -> list[str]:
        """What stands under the table."""
        notes = {
            _UNSURE: any(concept.unsure for concept in self),
            _ADDED: any(concept.added is not None for concept in self),
            self.note: bool(self.note),
        }
        return [note for note, applies in notes.items() if applies]

    def having(self, **columns: Sequence[Any]) -> "Concepts":
        """Copies with these fields set, each from a list with a value for each concept."""
        return Concepts(replace(c, **{name: v[place] for name, v in columns.items()}) for place, c in enumerate(self))

    def to_frame(self) -> pd.DataFrame:
        """A row for each concept, by index."""
        names = ("index", "name", "label", "activation_rate", "keywords", "effect", "name_score", "coherence")
        rows = [
            {name: getattr(c, name) for name in (*names, "stability", "detection")}
            | {"keywords": ", ".join(c.keywords[:8]), "flags": ", ".join(c.flags)}
            for c in self
        ]
        return pd.DataFrame(rows).set_index("index") if rows else pd.DataFrame()

    def table(self) -> pd.DataFrame:
        """For reading: text, the strongest concept first, and no column that is empty."""
        rows = {
            c.index: c.cells()
            | {"Finding": self.findings.get(c.index, "")}
            | {"For example": plain(self.examples.get(c.index, ""), 60)}
            | {"Keywords": "" if self.examples else ", ".join(c.keywords[:6])}
            for c in self.ranked()
        }
        frame = pd.DataFrame.from_dict(rows, orient="index")
        return frame.loc[:, frame.ne("").any()]

    def __repr__(self) -> str:
        frame = self.table()
        words = [name for name in frame if name not in ("Texts", "Adds", "If added", "Name fit", "Detection")]
        left = {name: f"{{:<{max(len(name), *frame[name].str.len())}}}".format for name in words}
        lines = frame.to_string(formatters=left, justify="left").splitlines()
        titles = [IDLE if c.idle else _UNMEASURED if c.effect is None else "" for c in self.ranked()]
        for title in (_UNMEASURED, IDLE) if set(titles) != {_UNMEASURED} else ():
            if title in titles:
                lines.insert(1 + titles.index(title), title)
        return "\n".join(line.rstrip() for line in [*lines, *self.notes])

    def _repr_html_(self) -> str:
        table, idle = self.table(), [concept.index for concept in self.ranked() if concept.idle]
        apart = f"<p>{IDLE}</p>{table.loc[idle].to_html(escape=True)}" if idle else ""
        return (
            str(table.drop(idle).to_html(escape=True))
            + apart
            + "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        )
