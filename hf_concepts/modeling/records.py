"""What is known of each concept."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

from ..data.display import inert


@dataclass(frozen=True, kw_only=True)
class Concept:
    """A concept, as described on the texts it was fitted on.

    Attributes:
        index: Its column in `encode`'s output.
        name: A readable name, by default its leading keywords.
        keywords: The words that set its strongest texts apart, most telling first.
        label: The predicted class on which it is most active; None if it is dead.
        class_scores: Its mean activation in each predicted class, as shares that add up to 1.
        activation_rate: The share of texts on which it is active.
        threshold: The natural break above which a text is a member; None if it never varies.
        keyword_weights: A weight for each keyword, the first being 1.
        named_by: "keywords", "user" or "model".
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

    def __post_init__(self) -> None:
        # Names are printed in many tables, and may come from a stranger's checkpoint.
        object.__setattr__(self, "name", inert(self.name))
        object.__setattr__(self, "keywords", [inert(word) for word in self.keywords])

    @property
    def alive(self) -> bool:
        return self.activation_rate > 0


class Concepts(list[Concept]):
    """A list of concepts that shows as a table."""

    def __init__(self, concepts: Iterable[Concept] = ()) -> None:
        super().__init__(concepts)

    def to_frame(self) -> pd.DataFrame:
        rows = [
            (c.index, c.name, c.label and inert(c.label), c.activation_rate, ", ".join(c.keywords[:8])) for c in self
        ]
        return pd.DataFrame(rows, columns=["index", "name", "label", "activation_rate", "keywords"]).set_index("index")

    def __repr__(self) -> str:
        return str(self.to_frame().to_string(float_format="{:.1%}".format))

    def _repr_html_(self) -> str:
        return str(self.to_frame().to_html(float_format="{:.1%}".format, escape=True))
