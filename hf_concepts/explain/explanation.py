"""One prediction, told by the words that carry it, and on request by the concepts of the state."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd
from scipy.special import expit

from ..data.brief import SafeFrame
from ..text.display import plain
from ..text.pairs import Span, Text, as_given
from . import telling
from .attribution import Attribution
from .deferred import Deferred
from .evidence import Evidence
from .reasons import Reason
from .search import NOTICED

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN = 4  # concepts; the rest share a line
_BAR = 12  # characters
_STATE = "by the sentence state, which can blend one span's subject with another's direction"


@dataclass(frozen=True, kw_only=True, repr=False)
class Explanation(Deferred):
    """Why a text gets its label: the words that carry the decision, confirmed by deleting them.

    The fields from `reasons` on, and the concepts and numbers of the `evidence`, are worked out when first read. The
    account by the state adds up: `margin == baseline + sum(contributions.values()) + remainder`.

    Attributes:
        evidence: The fewest words and phrases found whose deletion changes the decision, the strongest first. If none
            was found, those that are enough by themselves, if any add to an empty text. If taking the markdown
            out changes the decision, its signs.
        without: The label that the classifier gives once all of them are deleted; "not toxic" where a multi-label
            head no longer gives "toxic".
        counterevidence: What speaks against the decision.
        unread: The `[start, end)` spans that truncation kept from the classifier.
        edits: What the classifier answered on each edit, and the `sentence` that sums it up.
        label, probability: The class explained, by default the predicted one.
        predicted: Whether the classifier gives the text that label.
        against: The strongest other class; None for a multi-label head.
        margin: The label's logit minus that of `against`. A single logit or a multi-label one is set against 0.
            A class that has a threshold counts by its log-odds above that.
        pivot: For a regression head, its threshold or the mean score of the fit's texts. `margin` is then the
            score itself, every effect is in its units, `predicted` says that it is above the pivot, and
            `probability` means nothing.
        reasons: A `Reason` for each clause, in the order of the text; of a long text, for the strongest.
        n_spans: How many clauses the classifier read in all.
        baseline: The margin on the state that is decoded from no concept at all.
        in_context: Whether later layers read the other tokens too. What they find there is in `baseline`.
        contributions: Each active concept's Shapley value in logits, by index, largest in size first. They
            add up to the margin on the state decoded from all of them, less `baseline`.
        remainder: The real margin minus that on the decoded state: what the concepts miss.
        activations, names: Those of the active concepts.
        flip_set: The fewest concepts found whose removal changes whether the real model gives the label, or
            None. `flips_to` is then its decision.
        exhaustive: Whether the search rules out any smaller set or, with none found, any set.
        caveat: Says so if the states are not the classifier's own. The account by the state is then only an
            estimate of the margin from the concepts, and is not shown.
        words: The `Attribution` of the leading concepts, if asked for.
    """

    text: Text
    label: str
    probability: float
    predicted: bool
    against: str | None
    margin: float
    baseline: float
    in_context: bool
    contributions: dict[int, float]
    remainder: float
    activations: dict[int, float]
    names: dict[int, str]
    flip_set: list[int] | None
    flips_to: str | None
    exhaustive: bool
    words: dict[int, Attribution] = field(default_factory=dict)
    reasons: list[Reason] = field(default_factory=list)
    n_spans: int = field(default_factory=int)
    pivot: float | None = None
    caveat: str | None = None
    evidence: list[Reason] = field(default_factory=list)
    counterevidence: list[Reason] = field(default_factory=list)
    without: str
    unread: list[Span] = field(default_factory=list)
    edits: Evidence

    def plot(self) -> "Figure":
        """A matplotlib figure of the label's probability as the text stands, and after each edit."""
        from ..charts.drawings import evidence_figure

        measure = None if self.pivot is not None else self.label
        return evidence_figure(self.edits.heading, self.edits.sentence, telling.bars(self.edits), measure)

    def to_dict(self) -> dict[str, Any]:
        """The fields, as values that `json` can write."""
        fields = asdict(self)
        fields["text"] = fields["edits"]["text"] = as_given(self.text)
        return fields

    def by_state(self) -> str:
        """The account by the concepts of the sentence state, for printing."""
        if self.caveat:
            return self.caveat
        rows, over = self._rows(), "" if self.against is None else f" over {plain(self.against)}"
        total = (
            f"A margin of {self.margin:+.2f} logits{over}" if self.pivot is None else f"A score of {self.margin:.2f}"
        )
        largest, lines = max(abs(value) for _, value, _ in rows), [f"{total}, {_STATE}"]
        for title, value, words in rows:
            lines += [_line(value, largest, title), *([] if words is None else [f"{'':{_BAR + 13}}{words!r}"])]
        return "\n".join([*lines, *self._notes()])

    def __repr__(self) -> str:
        state = [self.by_state()] if self.words or self.caveat else []
        return "\n\n".join([telling.as_text(self.edits, self._names()), *state])

    def _repr_html_(self) -> str:
        told = telling.as_html(self.edits, self._names())
        if self.words:
            told += f"<pre>{escape(self.by_state())}</pre>"
        told += "".join(f"<p>{words._repr_html_()}</p>" for words in self.words.values())
        told += f"<p><small>{escape(self.caveat)}</small></p>" if self.caveat else ""
        # The classes keep a notebook from typesetting what lies between dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{told}</div>'

    def _names(self) -> dict[int, str]:
        """The concept of each marked span that has one, by the span's start."""
        marked = self.evidence + self.counterevidence
        return {r.start: f"#{r.concept} {plain(r.name, 60)}" for r in marked if r.name is not None}

    def _rows(self) -> list[tuple[str, float, Attribution | None]]:
        ranked = list(self.contributions.items())
        rows = [(self._title(index), value, self.words.get(index)) for index, value in ranked[:_SHOWN]]
        if rest := ranked[_SHOWN:]:
            rows.append((f"{len(rest)} more", sum(value for _, value in rest), None))
        baseline = "baseline: no concept" + (", and what later layers read from other tokens" * self.in_context)
        return [*rows, (baseline, self.baseline, None), ("remainder: what the concepts miss", self.remainder, None)]

    def _title(self, index: int) -> str:
        return f"#{index} {plain(self.names[index], 60)}"

    def _notes(self) -> list[str]:
        if not self.contributions:
            return ["No concept is active on this text, so the concepts do not explain it."]
        if self.pivot is not None:
            notes = []
        elif self.flip_set is not None:
            removed = ", ".join(self._title(i) if len(self.flip_set) < 3 else f"#{i}" for i in self.flip_set)
            notes = [f"Removing {removed} from the state changes the decision to: {plain(self.flips_to or '')}."]
        elif self.exhaustive:
            notes = ["No set of these concepts changes the decision when removed."]
        else:
            notes = ["No set was found that changes the decision when removed; not every set was tried."]
        if (
            abs(self.remainder)
            > max(abs(self.margin - (self.pivot or 0)), sum(map(abs, self.contributions.values()))) / 2
        ):
            notes.append("The remainder is large: the concepts miss much of what decides this text.")
        return notes


def _line(value: float, largest: float, title: str) -> str:
    bar = ("█" if value > 0 else "░") * round(_BAR * abs(value) / (largest or 1))
    return f"{value:+7.2f}  {bar:<{_BAR}}  {title}"


def _leading_reasons(why: Explanation) -> dict[str, Any]:
    """The strongest span on each side, as columns of a table. A slight effect needs the span alone to agree."""

    def matters(reason: Reason) -> bool:
        return why.pivot is not None or abs(expit(why.margin) - expit(why.margin - reason.effect)) >= NOTICED

    columns: dict[str, Any] = {}
    for side, sign in (("for", 1), ("against", -1)):
        own = [r for r in why.reasons if sign * r.effect > 0 and (sign * r.alone > 0 or matters(r))]
        best = max(own, key=lambda r: sign * r.effect, default=None)
        fields = {"span": "text", "concept": "name", "effect": "effect"}
        columns |= {f"{column}_{side}": getattr(best, name, None) for column, name in fields.items()}
    return columns


def table(explanations: Sequence[Explanation], n_shown: int = 3) -> pd.DataFrame:
    """A row for each explanation, with its evidence, its strongest clauses and its `n_shown` leading concepts."""
    rows, with_words = [], any(each.words for each in explanations)
    for each in explanations:
        given = as_given(each.text)
        said = given if isinstance(given, tuple) else [str(each.text)]
        row: dict[str, Any] = dict(zip(("text", "text_pair"), said, strict=False))
        row |= {name: getattr(each, name) for name in ("label", "predicted", "probability")}
        row |= telling.as_columns(each.edits, each._names())
        row |= {"against": each.against, "margin": each.margin}
        row |= _leading_reasons(each)
        ranked = list(each.contributions)
        for place in range(1, n_shown + 1):
            index = ranked[place - 1] if place <= len(ranked) else -1
            row[f"concept_{place}"] = None if index < 0 else index
            row[f"name_{place}"] = each.names.get(index)
            row[f"contribution_{place}"] = each.contributions.get(index, 0.0)
            if with_words:
                row[f"words_{place}"] = repr(each.words[index]) if index in each.words else None
        row["other_concepts"] = float(sum(each.contributions[index] for index in ranked[n_shown:]))
        row |= {"baseline": each.baseline, "remainder": each.remainder}
        row["flip_set"] = each.flip_set and " ".join(map(str, each.flip_set))
        row["flip_names"] = each.flip_set and " | ".join(each.names[index] for index in each.flip_set)
        rows.append(row | {"flips_to": each.flips_to, "exhaustive": each.exhaustive})
    return SafeFrame(rows).astype({f"concept_{place + 1}": "Int64" for place in range(n_shown)})
