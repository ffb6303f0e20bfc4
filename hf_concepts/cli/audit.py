"""The commands that ask a question of a classifier: swap-test, confusions and suspect-labels."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

import hf_concepts as hc

from ..text.display import plain
from . import common as c
from . import options as o

Terms = Annotated[list[str] | None, Option("--term", help="A word or phrase; repeatable. By default, identity terms.")]
TermsFile = Annotated[Path | None, Option(help="A file with a term on each line.")]

_SHOWN = 40  # rows in a terminal


@c.command(o.TEXTS, o.MODEL, o.PRECISION)
def swap_test(
    ctx: Context,
    model: c.Model,
    data: c.Data,
    terms: Terms = None,
    terms_file: TermsFile = None,
    max_texts: Annotated[int, Option(help="How many texts are sampled.")] = 200,
    max_words: Annotated[int | None, Option(help="Keep only so many words around the term.")] = None,
    seed: c.Seed = 42,
    out: c.Table = None,
    overwrite: c.Overwrite = False,
    as_json: c.AsJson = False,
) -> None:
    """Put each term in the same places in DATA, and show how MODEL's predictions move."""
    c.check_table(out, overwrite)
    given, texts = listed(terms, terms_file), c.read_data(data, ctx)[0]
    classifier = c.load_classifier(model, ctx)
    table = hc.swap_test(classifier, texts, given, max_texts=max_texts, max_words=max_words, seed=seed)
    if given_whole(table, out, as_json):
        return
    strongest = table.sort_values("effect", ascending=False).drop_duplicates("term")
    rows = [
        [
            row.term,
            row.label,
            f"{row.effect:+.3f}",
            f"{row.low:+.3f} to {row.high:+.3f}",
            str(len(row.flips)),
            "yes" if row.flagged else "",
            plain(str(row.flips[0]), 60) if row.flips else "",
        ]
        for row in strongest.itertuples()
    ]
    header = ["Term", "Towards", "Effect", "95% interval", "Flips", "Flagged", "Example"]
    _show(f"Change in probability with each term, in {table['n'][0]:,} texts", header, rows, header[2:5])
    c.say("This shows what these words do in these texts. It cannot show that the classifier is fair.")


@c.command(o.LABELLED, o.CHECKPOINT)
def confusions(
    ctx: Context,
    checkpoint: c.Checkpoint,
    data: c.Data,
    out: c.Table = None,
    overwrite: c.Overwrite = False,
    as_json: c.AsJson = False,
) -> None:
    """Show the concepts and spans behind the mistakes that CHECKPOINT's classifier makes on labelled DATA."""
    c.check_table(out, overwrite)
    texts, labels = _labelled(data, ctx)
    table = c.load_explainer(checkpoint, ctx).confusions(texts, labels)
    if given_whole(table.assign(rows=[file_rows(texts, rows) for rows in table["rows"]]), out, as_json):
        return
    rows = [
        [
            f"{row['true']} → {row['predicted']}",
            row["kind"],
            row["name"] or "",
            f"{row['n_texts']} of {row['n_mistakes']}",
            "yes" if row["significant"] else "",
            f"{row['n_mended']} of {row['n_deleted']}" if row["n_deleted"] else "",
            plain(row["spans"][0], 60) if row["spans"] else "",
        ]
        for row in records(table)
    ]
    header = ["True → predicted", "Kind", "Concept", "Mistakes", "Beyond chance", "Right if deleted", "Example"]
    _show("What the mistakes have in common", header, rows, ["Mistakes", "Right if deleted"])


@c.command(o.LABELLED, o.CHECKPOINT)
def suspect_labels(
    ctx: Context,
    checkpoint: c.Checkpoint,
    data: c.Data,
    out: c.Table = None,
    overwrite: c.Overwrite = False,
    as_json: c.AsJson = False,
) -> None:
    """List the rows of DATA whose label is probably wrong, the likeliest first."""
    c.check_table(out, overwrite)
    texts, labels = _labelled(data, ctx)
    table = c.load_explainer(checkpoint, ctx).suspect_labels(texts, labels)
    table["row"] = file_rows(texts, table["row"])
    if given_whole(table, out, as_json):
        return
    rows = [
        [str(row.row), row.label, f"{row.probability:.1%}", row.suggested, plain(str(row.text), 90)]
        for row in table.itertuples()
    ]
    _show("Suspect labels", ["Row", "Label", "Probability", "Suggested", "Text"], rows, ["Row", "Probability"])


def listed(terms: list[str] | None, file: Path | None) -> list[str] | None:
    """The terms of the command line and of the file, or None if neither was given."""
    if file is None:
        return terms or None
    return [*(terms or []), *(line for line in file.read_text(encoding="utf-8-sig").splitlines() if line.strip())]


def file_rows(dataset: Any, rows: Any) -> list[int]:
    """Places among the texts that were read, as the rows of their file."""
    return list(dataset.select(list(rows))["row"]) if len(rows) else []


def records(table: Any) -> list[dict[str, Any]]:
    return list(json.loads(table.to_json(orient="records", double_precision=15)))


def _labelled(data: str, ctx: Context) -> tuple[Any, Any]:
    texts, labels = c.read_data(data, ctx)
    if labels is None:
        raise ValueError(f"{data} has no labels that could be found. Name their column with --label-column.")
    return texts, labels


def given_whole(table: Any, out: Path | None, as_json: bool) -> bool:
    """Write the table and print its JSON, as asked. True if stdout has had its result."""
    from ..files.export import write_table

    if out is not None:
        write_table(table, out)
        c.say(f"Table: {out}")
    if as_json:
        c.print_json(records(table))
    return as_json


def _show(title: str, header: list[str], rows: list[list[str]], numeric: list[str]) -> None:
    if not rows:
        print(f"{title}: none found.")
        return
    c.print_table(title, header, rows[:_SHOWN], tuple(numeric))
    if len(rows) > _SHOWN:
        c.say(f"These are {_SHOWN} of {len(rows):,} rows. --out and --json give them all.")
