"""One prediction, told as reasons for and against, and as concepts of the state."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..text.display import DOWN, UP, plain
from ..text.pairs import Text, joined, sides
from .attribution import Attribution
from .reasons import Reason

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN = 4  # concepts; the rest share a line
_BAR = 12  # characters
_NOTICED = 0.05  # logits
_STATE = "The same {}, by the sentence state, which can blend one span's subject with another's direction"


@dataclass(frozen=True, kw_only=True, repr=False)
class Explanation:
    """Why a text gets its label: by its spans, and by the concepts in its sentence state.

    The second account adds up: `margin == baseline + sum(contributions.values()) + remainder`. The first need not.

    Attributes:
        reasons: A `Reason` for each span, in the order of the text; of a long text, for the strongest.
        n_spans: How many spans the classifier read in all.
        label, probability: The class explained, by default the predicted one.
        predicted: Whether the classifier gives the text that label.
        against: The strongest other class; None for a multi-label head.
        margin: The label's logit minus that of `against`. A single logit or a multi-label one is set against 0.
        pivot: For a regression head, the mean score of the fit's texts; otherwise None. `margin` is then the
            score itself, every effect is in its units, `predicted` says that it is above the pivot, and
            `probability` means nothing.
        baseline: The margin on the state that is decoded from no concept at all.
        in_context: Whether later layers read the other tokens too. What they find there is in `baseline`.
        contributions: Each active concept's Shapley value in logits, by index, largest in size first. They
            add up to the margin on the state decoded from all of them, less `baseline`.
        remainder: The real margin minus that on the decoded state: what the concepts miss.
        activations, names: Those of the active concepts.
        flip_set: The fewest concepts found whose removal changes whether the real model gives the label, or
            None. `flips_to` is then its decision.
        exhaustive: Whether the search rules out any smaller set or, with none found, any set.
        caveat: Says so if the states are not the classifier's own. The second account is then only an estimate
            of the margin from the concepts, and is not shown.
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
    n_spans: int = 0
    pivot: float | None = None
    caveat: str | None = None

    def plot(self) -> "Figure":
        """A matplotlib figure of the reasons, in the order of the text, each with its effect."""
        from ..charts.drawings import reasons_figure

        sides = (f"for {self.label}", f"against {self.label}") if self.pivot is None else ("raises it", "lowers it")
        spans = [(reason.text, reason.effect) for reason in self.reasons]
        return reasons_figure(self._headline(), spans, f"What the {self._quantity} loses without the span", sides)

    def to_dict(self) -> dict[str, Any]:
        """The fields, as values that `json` can write."""
        return asdict(self)

    def __repr__(self) -> str:
        lines = [plain(joined(self.text)), self._headline()]
        largest = max((abs(reason.effect) for reason in self.reasons), default=0)
        for title, own in self._sides().items():
            lines += ["", title]
            lines += [_line(r.effect, largest, f"“{plain(r.text, 70)}”  {self._about(r)}") for r in own]
        if self.caveat:
            return "\n".join([*lines, "", self._legend(), self.caveat])
        rows = self._rows()
        largest = max(abs(value) for _, value, _ in rows)
        lines += ["", self._legend(), "", _STATE.format(self._quantity)]
        for title, value, words in rows:
            lines += [_line(value, largest, title), *([] if words is None else [f"{'':{_BAR + 13}}{words!r}"])]
        return "\n".join([*lines, *self._notes()])

    def _repr_html_(self) -> str:
        largest = max((abs(reason.effect) for reason in self.reasons), default=0)
        sides = "".join(
            f'<tr><th colspan="3" style="text-align:left">{escape(title)}</th></tr>'
            + "".join(_row(r.effect, largest, f"<q>{escape(r.text)}</q> {escape(self._about(r))}") for r in own)
            for title, own in self._sides().items()
        )
        rows = self._rows()
        largest = max(abs(value) for _, value, _ in rows)
        state = "".join(
            _row(value, largest, escape(title) + ("" if words is None else f"<br>{words._repr_html_()}"))
            for title, value, words in rows
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._notes())
        summary = f"<summary>{_STATE.format(self._quantity)}</summary>"
        account = f"<details{' open' * bool(self.words)}>{summary}<table>{state}</table>{notes}</details>"
        # The classes keep a notebook from typesetting what lies between dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p dir="auto">{self._marked()}</p>'
            f"<p><b>{escape(self._headline())}</b></p><table>{sides}</table><p>{escape(self._legend())}</p>"
            f"{f'<p>{escape(self.caveat)}</p>' if self.caveat else account}</div>"
        )

    @property
    def _quantity(self) -> str:
        return "margin" if self.pivot is None else "score"

    def _marked(self) -> str:
        """The text, with its reasons coloured by side."""
        text, done, pieces = joined(self.text), 0, []
        largest = max((abs(reason.effect) for reason in self.reasons), default=0) or 1
        for r in self.reasons:
            style = f"background:rgb({UP if r.effect > 0 else DOWN}/{0.1 + 0.4 * abs(r.effect) / largest:.2f})"
            pieces += [escape(plain(text[done : r.start], 600)), f'<span style="{style}">{escape(r.text)}</span>']
            done = r.end
        return " ".join(filter(None, [*pieces, escape(plain(text[done:], 600))]))

    def _sides(self) -> dict[str, list[Reason]]:
        ranked = sorted(self.reasons, key=lambda reason: -abs(reason.effect))
        up, down, noticed = f"For {plain(self.label)}", f"Against {plain(self.label)}", _NOTICED
        if self.pivot is not None and ranked:  # a score may have any scale
            up, down, noticed = "Raises the score", "Lowers the score", _NOTICED * (abs(ranked[0].effect) or 1)
        sides = {
            up: [reason for reason in ranked if reason.effect >= noticed],
            down: [reason for reason in ranked if reason.effect <= -noticed],
            "Little effect here": [reason for reason in ranked if abs(reason.effect) < noticed],
        }
        return {title: own for title, own in sides.items() if own}

    def _about(self, reason: Reason) -> str:
        concept = "no concept" if reason.name is None else f"#{reason.concept} {plain(reason.name, 60)}"
        hidden = self.pivot is None and abs(reason.alone) > 1 and reason.effect / reason.alone < 0.1
        return f"[{concept}]" + f" ({reason.alone:+.1f} by itself)" * hidden

    def _legend(self) -> str:
        some = f" These are the {len(self.reasons)} strongest of {self.n_spans} spans." * (
            len(self.reasons) < self.n_spans
        )
        return f"Each number is how much of the {self._quantity} is lost when that span is deleted.{some}"

    def _headline(self) -> str:
        if self.pivot is not None:
            return f"A score of {self.margin:.2f}, where the average is {self.pivot:.2f}"
        verdict = f"{plain(self.label)} ({self.probability:.1%}{'' if self.predicted else ', not predicted'})"
        over = "" if self.against is None else f" over {plain(self.against)}"
        return f"{verdict}: a margin of {self.margin:+.2f} logits{over}"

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


def _row(value: float, largest: float, html: str) -> str:
    style = f"height:.8em;width:{8 * abs(value) / (largest or 1):.2f}em;background:rgb({UP if value > 0 else DOWN})"
    return (
        f'<tr><td style="text-align:right">{value:+.2f}</td><td><div style="{style}"></div></td>'
        f'<td style="text-align:left">{html}</td></tr>'
    )


def _leading_reasons(reasons: Sequence[Reason]) -> dict[str, Any]:
    """The strongest span on each side, as columns of a table."""
    columns: dict[str, Any] = {}
    for side, sign in (("for", 1), ("against", -1)):
        best = max((r for r in reasons if sign * r.effect > 0), key=lambda r: sign * r.effect, default=None)
        fields = {"span": "text", "concept": "name", "effect": "effect"}
        columns |= {f"{column}_{side}": getattr(best, name, None) for column, name in fields.items()}
    return columns


def table(explanations: Sequence[Explanation], n_shown: int = 3) -> pd.DataFrame:
    """A row for each explanation, with its strongest span on each side and its `n_shown` leading concepts."""
    rows, with_words = [], any(each.words for each in explanations)
    for each in explanations:
        row: dict[str, Any] = dict(zip(("text", "text_pair"), sides(each.text), strict=False))
        row |= {name: getattr(each, name) for name in ("label", "predicted", "probability", "against", "margin")}
        row |= _leading_reasons(each.reasons)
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
    return pd.DataFrame(rows).astype({f"concept_{place + 1}": "Int64" for place in range(n_shown)})
