"""A model's scores, beside those of the random control."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from ..data.brief import SafeFrame
from ..modeling.storage.headline import HEADLINE, LISTED, LISTED_TITLE, STATE_TITLE, formatted
from ..text.display import inert

EFFECTS = ("flip_rate", "live_flip_rate", "tvd", "delta_accuracy")
GLOBAL_EFFECTS = tuple(f"global_{name}" for name in EFFECTS)
COLUMNS = (
    "name",
    "label",
    "alive",
    "activation_rate",
    *EFFECTS,
    "conceptsim",
    "n_members",
    "threshold",
    *GLOBAL_EFFECTS,
)


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """What `hc.score` returns. Shares are fractions, and a score that could not be measured is None.

    Attributes:
        summary: The scores by name.
        control: The same scores for a random split of each predicted class, which means nothing. For the
            keys that start with "span_", those of random spans of the same size.
        n_edited: The texts that spans were deleted from, for those keys.
        per_concept: A row for each concept, dead ones included.
        intervals: 95% intervals over the scored texts, for the main scores of `summary`.
        sentencesim, control_sentencesim: SentenceSim for k = 0..5 shared concepts.
        problems: What is poor about the fit, and what to change.
        matches: With `truth`, a record for each known thing: its best `concept`, the average precision of that
            (`match`), of the best from the sentence state and of the best class probability, and its `share`.
        encoder: The name of the sentence encoder behind ConceptSim, if it has one.
        dataset: Where `discover` or `compare` had the texts from: a Hub id, or "file:" and a name without its path.
    """

    summary: dict[str, Any]
    control: dict[str, Any]
    per_concept: pd.DataFrame
    n_texts: int
    intervals: dict[str, list[float]] = field(default_factory=dict)
    sentencesim: list[float | None] | None = None
    control_sentencesim: list[float | None] | None = None
    problems: list[str] = field(default_factory=list)
    matches: list[dict[str, Any]] | None = None
    encoder: str | None = None
    dataset: str | None = None
    n_edited: int = 0

    @property
    def beats_chance(self) -> bool | None:
        """Whether the listed concepts clearly do more than random spans, when deleted or added. None if not tested."""
        tested = [name for name in ("span_effect", "span_added_effect") if name in self.intervals]
        return any(self.intervals[name][0] > self.control[name] for name in tested) if tested else None

    def with_listed(
        self, ours: dict[str, float], control: dict[str, float], intervals: dict[str, list[float]], n_edited: int
    ) -> "Evaluation":
        both = {"summary": self.summary | ours, "control": self.control | dict.fromkeys(ours) | control}
        return replace(self, **both, intervals=self.intervals | intervals, n_edited=n_edited)  # type: ignore[arg-type]

    def with_matches(self, found: pd.DataFrame) -> "Evaluation":
        ours = {name: float(found[name].mean()) for name in ("match", "state_match")}
        control = self.control | dict.fromkeys(ours, float(found["probabilities"].mean()))
        return replace(
            self, summary=self.summary | ours, control=control, matches=found.reset_index().to_dict("records")
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        frame = self.per_concept.reset_index().astype(object)
        return vars(self) | {"per_concept": frame.where(frame.notna(), None).to_dict("records")}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Evaluation":
        rows = [{key: inert(v) if isinstance(v, str) else v for key, v in row.items()} for row in values["per_concept"]]
        frame = SafeFrame(rows).set_index("index")
        empty = {name: float for name in frame if frame[name].isna().all()}
        known = {name: value for name, value in values.items() if name in cls.__dataclass_fields__}
        order = [name for name in COLUMNS if name in frame]  # a saved config has its keys sorted
        return cls(**known | {"per_concept": frame.astype(empty)[order]})

    def table(self) -> pd.DataFrame:
        """The headline scores of the state as text, for reading."""
        return self._table(HEADLINE, "Random control")

    def tables(self, scored: str = "texts") -> dict[str, pd.DataFrame]:
        """By heading: the scores of the listed concepts if those are read from spans, and then `table`."""
        if not self.n_edited:
            return {f"Scores on {self.n_texts:,} {scored}": self.table()}
        heading = f"{LISTED_TITLE}, on {self.n_texts:,} {scored}, of which {self.n_edited:,} were edited"
        return {heading: self._table(LISTED, "Random spans"), STATE_TITLE: self.table()}

    def _table(self, scores: dict[str, tuple[str, str, str]], control: str) -> pd.DataFrame:
        rows = {
            title: [
                formatted(name, self.summary[name]),
                " to ".join(formatted(name, bound) for bound in self.intervals.get(name, [])),
                formatted(name, self.control[name]),
            ]
            for name, (title, *_) in scores.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index", columns=["Concepts", "95% interval", control])

    def __repr__(self) -> str:
        tables = "\n\n".join(f"{heading}\n{table.to_string()}" for heading, table in self.tables().items())
        return "\n".join([tables, *self._lines(), *map(inert, self.problems)])

    def _lines(self) -> list[str]:
        lines = []
        if (added := self.summary.get("span_added_flip_rate")) is not None:
            lines.append(
                f"Adding a text's leading clause to a text of another class changed {added:.0%} of the decisions, "
                f"and adding as many random words changed {self.control['span_added_flip_rate']:.0%}."
            )
        if self.matches is not None:
            lines.append(
                f"Match with {len(self.matches)} known things: {self.summary['match']:.2f}; from the sentence state "
                f"alone, {self.summary['state_match']:.2f}; by the class probabilities, {self.control['match']:.2f}."
            )
        return lines

    def _repr_html_(self) -> str:
        tables = [f"<p>{heading}</p>{table.to_html(escape=True)}" for heading, table in self.tables().items()]
        return "".join(tables) + "".join(f"<p>{line}</p>" for line in self._lines())
