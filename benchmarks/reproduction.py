"""Set the results of `table2.py` beside the published figures, in docs/reproduction.md and in published.md.

    python benchmarks/reproduction.py

Only what stands between a page's `<!-- table: NAME -->` and `<!-- end -->` marks is replaced.
published.csv holds figures from Tables 2 and 5 to 8 of Le Bail et al., arXiv:2506.23951.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from table2_tables import TITLES, comparison_of, markdown, shown

from hf_concepts.modeling.storage.headline import HEADLINE, formatted

HERE = Path(__file__).parent
RESULTS = HERE / "results" / "table2"
PAGES = [HERE.parent / "docs" / "reproduction.md", RESULTS / "published.md"]
PUBLISHED = pd.read_csv(HERE / "published.csv", index_col=[0, 1, 2]).sort_index()
FIVE = list(TITLES)[:5]  # the methods that the paper compares
# Each backbone's short name, and its nearest kin in the paper.
BACKBONES = {
    "distilbert/distilbert-base-uncased": ("DistilBERT", "BERT"),
    "EleutherAI/pythia-70m": ("Pythia-70m", "Pythia-410M"),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("SmolLM2-135M", "Llama-3.1-8B"),
}
DATASETS = {
    "ag_news": "AG News",
    "tweeteval_offensive": "Offensive",
    "tweeteval_sentiment": "Sentiment",
    "imdb": "IMDB",
}


@dataclass
class Cell:
    name: str
    kin: str
    data: dict[str, Any]
    scores: pd.DataFrame


def read_cells(folder: Path) -> list[Cell]:
    files = [json.loads(path.read_text()) for path in folder.glob("*.json")]
    found = {(data["settings"]["backbone"], data["dataset"]): data for data in files}
    return [
        Cell(f"{short}, {title}", kin, data, comparison_of(data, "table").summary.reindex(list(TITLES)))
        for backbone, (short, kin) in BACKBONES.items()
        for dataset, title in DATASETS.items()
        if (data := found.get((backbone, dataset)))
    ]


def beside(ours: pd.DataFrame, theirs: pd.DataFrame, scores: list[str]) -> str:
    def entry(method: str, score: str) -> str:
        published = theirs[score].get(method) if score in theirs else None
        return shown(score, ours.loc[method, score]) + ("" if pd.isna(published) else f" ({shown(score, published)})")

    columns = {HEADLINE[score][0]: [entry(method, score) for method in ours.index] for score in scores}
    return markdown(pd.DataFrame(columns, ours.index.map(TITLES)))


def short_title(method: str) -> str:
    return TITLES[method].removesuffix(", paper")


def sizes(cells: list[Cell]) -> str:
    def row(data: dict[str, Any]) -> dict[str, str]:
        first = data["table"]["kmeans"][0]["evaluation"]
        return {
            "Fitted on": f"{data['n_train']:,}",
            "Scored on": f"{first['n_texts']:,}",
            "Tokens": str(data["settings"]["max_length"]),
            "Tuning steps": str(data["settings"]["tune_steps"]),
            "Accuracy": f"{data['accuracy']:.1%}",
            "Untouched recovery": f"{first['summary']['identity_recovery']:.1%}",
            "One seed only": ", ".join(short_title(name) for name in FIVE if len(data["table"].get(name, [])) == 1),
        }

    return markdown(pd.DataFrame([row(cell.data) for cell in cells], [cell.name for cell in cells]), "Cell")


def mean(cells: list[Cell]) -> str:
    frames = [cell.scores for cell in cells if cell.kin == "BERT"]
    scores = ["recovery_accuracy", "flip_rate", "std_conceptsim", "activation_rate", "live_flip_rate"]
    return beside(sum(frames) / len(frames), PUBLISHED.loc["BERT", "mean"], scores)


def each(cells: list[Cell]) -> str:
    scores = ["recovery_accuracy", "flip_rate", "conceptsim", "activation_rate", "live_flip_rate", "variance_explained"]
    return "\n\n".join(
        f"## {cell.name} ({cell.kin})\n\n" + beside(cell.scores, PUBLISHED.loc[cell.kin, cell.data["dataset"]], scores)
        for cell in cells
    )


def components(cells: list[Cell]) -> str:
    blocks = []
    for cell in cells:
        if cell.data["components"]:
            ours = comparison_of(cell.data, "components").summary
            scores = ("recovery_accuracy", "flip_rate", "conceptsim", "activation_rate")
            columns = {HEADLINE[score][0]: [formatted(score, value) for value in ours[score]] for score in scores}
            columns |= {"TVD": ours["tvd"].map("{:.3f}".format), "Live concepts": ours["n_alive"].map("{:.3g}".format)}
            blocks.append(markdown(pd.DataFrame(columns, ours.index), cell.name))
    return "\n\n".join(blocks)


def longer(_: list[Cell]) -> str:
    """The fits of the folder `longer`."""
    scores, rows = ("recovery_accuracy", "flip_rate", "conceptsim", "activation_rate"), {}
    for cell in read_cells(RESULTS / "longer"):
        for method, runs in cell.data["table"].items():
            name = f"{cell.name}, {runs[0]['options']['steps']:,} steps"
            rows[name] = {HEADLINE[score][0]: shown(score, cell.scores.loc[method, score]) for score in scores}
    return markdown(pd.DataFrame.from_dict(rows, orient="index"), "HI-Concept")


def rewritten(page: str) -> str:
    cells = read_cells(RESULTS)
    tables = {table.__name__: table for table in (sizes, mean, each, longer, components)}
    marks = re.compile(r"(<!-- table: (\w+) -->).*?(<!-- end -->)", re.DOTALL)
    return marks.sub(lambda found: f"{found[1]}\n\n{tables[found[2]](cells)}\n\n{found[3]}", page)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(rewritten(path.read_text(encoding="utf-8")), encoding="utf-8")
