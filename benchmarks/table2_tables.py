"""The tables and the figure that `table2.py` makes from its JSON files."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

import hf_concepts as hc
from hf_concepts.charts.curves import component_figure
from hf_concepts.explainer.runs import Run
from hf_concepts.files.atomic import staged_file
from hf_concepts.modeling.storage.headline import HEADLINE, formatted

TITLES = {
    "ica": "ICA",
    "conceptshap": "ConceptSHAP",
    "hiconcept": "HI-Concept",
    "topk_sae": "TopK SAE",
    "classifsae_paper": "ClassifSAE, paper",
    "classifsae": "ClassifSAE, fast",
    "kmeans": "k-means (control)",
    "random control": "Random split (control)",
}
AVERAGED = ("recovery_accuracy", "flip_rate", "live_flip_rate", "std_conceptsim", "activation_rate")


def comparison_of(cell: dict[str, Any], part: str) -> hc.Comparison:
    names = sorted(cell[part], key=list(TITLES).index) if part == "table" else cell[part]
    runs = [Run.from_dict(run) for name in names for run in cell[part][name]]
    return hc.Comparison(runs, cell["settings"]["backbone"], cell["n_train"], cell["settings"]["context"])


def shown(score: str, value: float) -> str:
    return formatted(score, None if pd.isna(value) else value)


def markdown(table: pd.DataFrame, corner: str = "Method") -> str:
    rows = [[corner, *table.columns], ["---", *["--:"] * table.shape[1]], *table.to_records().tolist()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def draw_components(comparison: hc.Comparison, path: Path) -> None:
    frame = comparison.to_frame()
    fits = frame[~frame["control"]]
    fits = fits.join(
        fits["name"].str.extract(r"(?P<variant>.+), (?P<n_latents>\d+) latents").astype({"n_latents": int})
    )
    control = (
        frame[frame["control"]].assign(variant="random control").merge(fits["n_latents"].drop_duplicates(), how="cross")
    )
    with staged_file(path) as staged:
        component_figure(pd.concat([fits, control])).savefig(staged, metadata={"Date": None})


def write_tables(out: Path) -> None:
    blocks, summaries = (
        ["# Concept methods compared", "Made by `benchmarks/table2.py` from the JSON files beside it."],
        {},
    )
    for path in sorted(out.glob("*.json")):
        cell = json.loads(path.read_text())
        comparison, settings = comparison_of(cell, "table"), cell["settings"]
        protocol = "each text's real context" if settings["context"] else "a sequence of one token"
        blocks += [
            f"## {settings['backbone']} on {cell['dataset']}",
            f"Fitted on {cell['n_train']:,} texts and scored on {comparison.n_held_out:,}, where the classifier is "
            f"{cell['accuracy']:.1%} accurate. Seeds: {', '.join(map(str, settings['seeds']))}; a row without ± had "
            "only the first. Later blocks see "
            f"{protocol}. Times are on {cell['device']}."
            + (f" Training was set to {settings['steps']:,} steps." if settings["steps"] else ""),
            markdown(comparison.table()),
        ]
        summaries.setdefault(settings["backbone"], {})[cell["dataset"]] = comparison.summary
        if cell["components"]:
            figure, components = path.with_suffix(".svg"), comparison_of(cell, "components")
            draw_components(components, figure)
            blocks += ["### Components", f"![Scores by component]({figure.name})", markdown(components.table())]
    for backbone, by_dataset in summaries.items():
        if len(by_dataset) > 1:  # a method that one data set lacks gets no mean
            means = sum(by_dataset.values()).reindex(next(iter(by_dataset.values())).index) / len(by_dataset)
            cells = {HEADLINE[s][0]: [shown(s, v) for v in means[s]] for s in AVERAGED}
            blocks += [f"## {backbone}: mean over {', '.join(by_dataset)}", markdown(pd.DataFrame(cells, means.index))]
    with staged_file(out / "table2.md") as staged:
        staged.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
