"""The result of a comparison, as frames, text, JSON, figures and a page."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..data.brief import SafeFrame
from ..files.atomic import staged_file
from ..modeling.model import ConceptModel
from ..modeling.storage.headline import HEADLINE, formatted
from ..report.page import render
from ..scoring.subsets import LEVELS
from .runs import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CONTROL = "random control"
_FIGURES = ("sentencesim", "segments", "layers")
_ABOUT = ["name", "control", "layer", "seed"]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """What `hc.compare` and `hc.sweep_layers` return. Shares are fractions; what was not measured is NaN.

    Attributes:
        runs: A `Run` for each method and seed.
        classifier: Its id, or else its class's name.
        n_train: The texts that each method was fitted on.
        context: Whether later blocks saw each text's real context: see `hc.score`.
    """

    runs: list[Run]
    classifier: str
    n_train: int
    context: bool = True

    @property
    def n_held_out(self) -> int:
        return self.runs[0].evaluation.n_texts

    @property
    def seeds(self) -> list[int]:
        return list(dict.fromkeys(run.seed for run in self.runs))

    @property
    def summary(self) -> pd.DataFrame:
        """Each score's mean over the seeds: a row for each method, and one for the random control."""
        return self.to_frame().drop(columns=_ABOUT[1:]).groupby("name", sort=False).mean()

    @property
    def per_concept(self) -> pd.DataFrame:
        """Every concept's scores and stability, indexed by method, seed and concept."""
        frames = {
            (run.name, run.seed): run.evaluation.per_concept.assign(stability=run.stability or np.nan)
            for run in self.runs
        }
        return SafeFrame(pd.concat(frames, names=["method", "seed"]).sort_index())

    @property
    def sentencesim(self) -> pd.DataFrame:
        """SentenceSim for each number of shared concepts, as a mean over the seeds; empty without an encoder."""
        rows = [
            (name, run.evaluation.control_sentencesim if control else run.evaluation.sentencesim)
            for name, run, control in self._rows()
        ]
        return _mean_curves(rows).rename_axis(columns="shared")

    @property
    def segment_curves(self) -> pd.DataFrame:
        """The change in accuracy for each share of a class's concepts removed, over classes and seeds."""
        rows = [
            (name, run.control_segment_curve if control else run.segment_curve) for name, run, control in self._rows()
        ]
        return _mean_curves(rows).set_axis(pd.Index(LEVELS, name="removed"), axis=1)

    @property
    def warnings(self) -> list[str]:
        """Each distinct warning, after the fits that it is about. Seeds that differ only in its figures share one."""
        alike: dict[tuple[str, str], dict[int, str]] = {}
        for run in self.runs:
            for message in run.warnings:
                alike.setdefault((run.name, re.sub(r"\d+", "", message)), {})[run.seed] = message
        about: dict[str, list[str]] = {}
        for (name, _), by_seed in alike.items():
            (seed, message), *others = by_seed.items()
            if list(by_seed.values()) != [message] * len(self.seeds):
                likewise = f" (and likewise {', '.join(str(other) for other, _ in others)})" if others else ""
                name = f"{name} with seed {seed}{likewise}"
            about.setdefault(message, []).append(name)
        return [f"{', '.join(names)}: {message}" for message, names in about.items()]

    def model(self, name: str, seed: int | None = None) -> ConceptModel:
        """The fitted concepts of a row of `summary`, by default for the first seed."""
        for run in self.runs:
            if run.name == name and seed in (None, run.seed) and run.model is not None:
                return run.model
        held = list(dict.fromkeys(run.name for run in self.runs if run.model is not None))
        raise ValueError(f"There is no model {name!r} with seed {seed}. There are {held}, with the seeds {self.seeds}.")

    def to_frame(self) -> pd.DataFrame:
        """A row for each method and seed, and for the random control with each seed."""
        rows = []
        for name, run, control in self._rows():
            scores = run.evaluation.control if control else run.evaluation.summary
            per_concept = run.control_stability if control else run.stability
            extra = {
                "stability": per_concept and np.mean(per_concept),
                "fit_seconds": None if control else run.fit_seconds,
            }
            rows.append(dict(zip(_ABOUT, (name, control, run.layer, run.seed), strict=True)) | scores | extra)
        frame = SafeFrame(rows)
        return frame.astype({name: float for name in frame if name not in _ABOUT})

    def table(self) -> pd.DataFrame:
        """The headline scores as text: the mean over the seeds, ± their standard deviation if there are several."""
        seeds = self.to_frame().groupby("name", sort=False)
        names = [*HEADLINE, *([] if self.context else ["identity_recovery"])]
        columns = {
            HEADLINE[name][0] if name in HEADLINE else "Untouched recovery": [_cell(name, v) for _, v in seeds[name]]
            for name in names
        }
        means = self.summary
        for name, title, style in (
            *([("match", "Match with truth", "{:.2f}")] if "match" in means else []),
            ("n_alive", "Live concepts", "{:.4g}"),
            ("stability", "Stability", "{:.2f}"),
            ("fit_seconds", "Fit time", "{:,.1f} s"),
        ):
            columns[title] = ["n/a" if np.isnan(value) else style.format(value) for value in means[name]]
        return SafeFrame(columns, index=means.index.rename(None))

    def plot(self) -> "Figure":
        """A matplotlib figure of the main scores: each method's mean over the seeds, and their range."""
        from ..charts.drawings import comparison_figure

        return comparison_figure(self.to_frame())

    def figure(self, kind: str) -> "Figure":
        """A matplotlib figure: "sentencesim", "segments", or for a sweep "layers"."""
        from ..charts import curves

        if kind not in _FIGURES:
            raise ValueError(f"Unknown figure {kind!r}. Choose one of: {', '.join(_FIGURES)}.")
        frame = self.to_frame()
        if kind == "layers":
            return curves.layer_figure(frame)
        controls = set(frame.loc[frame["control"], "name"])
        if kind == "segments":
            return curves.segment_figure(self.segment_curves, controls)
        return curves.sentencesim_figure(self.sentencesim, controls)

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write the comparison as one HTML file. It holds concept names, and no texts."""
        with staged_file(path) as staged:
            staged.write_text(render("comparison.html", **self._contents()), encoding="utf-8")
        return Path(path)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values: everything but the fitted models."""
        summary = self.summary.astype(object)
        means = summary.where(summary.notna(), None).to_dict("index")
        return vars(self) | {"summary": means, "runs": [run.to_dict() for run in self.runs]}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Comparison":
        runs = [Run.from_dict(run) for run in values["runs"]]
        return cls(runs, values["classifier"], values["n_train"], values["context"])

    def _contents(self) -> dict[str, Any]:
        """What the page says, as plain data."""
        from ..charts.curves import as_address

        frame, table = self.to_frame(), self.table()
        layers = frame["layer"].drop_duplicates().tolist()
        drawn = {"layers": len(layers) > 1, "sentencesim": not self.sentencesim.empty, "segments": True}
        facts = ("classifier", "n_train", "n_held_out", "context", "seeds", "warnings")
        return {name: getattr(self, name) for name in facts} | {
            "names": table.index.tolist(),
            "table": table.to_dict(),
            "layers": layers,
            "controls": frame.loc[frame["control"], "name"].tolist(),
            "figures": {kind: as_address(self.figure(kind)) for kind, wanted in drawn.items() if wanted},
            "fits": [run.to_dict() for run in self.runs if run.seed == self.seeds[0]],
        }

    def _rows(self) -> Iterator[tuple[str, Run, bool]]:
        """The methods, each group followed by its control, which depends on the layer and the number of concepts."""
        groups: dict[tuple[int | str, int], list[Run]] = {}
        for run in self.runs:
            groups.setdefault((run.layer, run.options["n_concepts"]), []).append(run)
        by_layer, by_count = (len(set(values)) > 1 for values in zip(*groups, strict=True))
        for (layer, count), runs in groups.items():
            yield from ((run.name, run, False) for run in runs)
            detail = ", ".join([f"layer {layer}"] * by_layer + [f"{count} concepts"] * by_count)
            for run in {run.seed: run for run in runs}.values():
                yield f"{CONTROL} ({detail})" if detail else CONTROL, run, True

    def __repr__(self) -> str:
        title = f"{self.classifier}: fitted on {self.n_train:,} texts, scored on {self.n_held_out:,}"
        return "\n".join([title, self.table().T.to_string(), *self.warnings])

    def _repr_html_(self) -> str:
        return str(self.table().to_html(escape=True))


def _mean_curves(rows: list[tuple[str, Any]]) -> pd.DataFrame:
    frame = SafeFrame([curve or [] for _, curve in rows], index=[name for name, _ in rows], dtype=float)
    return frame.groupby(level=0, sort=False).mean().rename_axis("name")


def _cell(name: str, values: pd.Series) -> str:
    """A score's mean over the seeds that have one, and its spread."""
    like = name if name in HEADLINE else "recovery_accuracy"
    if not values.count():
        return formatted(like, None)
    spread = f" ± {formatted(like, values.std()).removesuffix('%')}" if values.count() > 1 else ""
    missing = f" ({values.count()} of {len(values)} seeds)" if values.hasnans else ""
    return formatted(like, values.mean()) + spread + missing
