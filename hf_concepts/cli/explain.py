"""The command that explains one text, or a file of them."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from . import common as c
from . import options as o


@c.command(o.TEXTS, o.CHECKPOINT)
def explain(
    ctx: Context,
    checkpoint: c.Checkpoint,
    text: Annotated[str | None, Argument(help="The text to explain.")] = None,
    pair: Annotated[str | None, Option(help="Its second text, for a classifier of pairs.")] = None,
    data: Annotated[str | None, Option(help="Explain every text of this file or data set instead.")] = None,
    out: c.Table = None,
    label: Annotated[str | None, Option(help="The class to explain; by default the predicted one.")] = None,
    words: Annotated[
        bool | None,
        Option(
            "--words/--no-words",
            help="Trace concepts to words, which is slow. By default for one text's JSON or table.",
        ),
    ] = None,
    state: Annotated[bool, Option("--state", help="Also print the account by the concepts of the state.")] = False,
    overwrite: c.Overwrite = False,
    as_json: c.AsJson = False,
) -> None:
    """Show why the classifier of CHECKPOINT labels TEXT as it does, or explain a whole file into a table."""
    from ..files.export import write_table
    from ..text.texts import per_text

    _check(text, pair, data, out, as_json)
    c.check_table(out, overwrite)
    if data is None:
        texts: Any = [text if pair is None else (text, pair)]
    else:
        texts, _ = c.read_data(data, ctx)
    with_words = data is None and (as_json or out is not None) if words is None else words
    explanations = c.load_explainer(checkpoint, ctx).explain(texts, label=label, words=with_words)
    rows = [0] if data is None else per_text(texts, texts["row"])
    if out is not None:
        from ..explain.explanation import table

        write_table(table(explanations).set_axis(rows).rename_axis("row"), out)
        c.say(f"Table: {out}")
    if as_json and data is not None:
        c.print_json([{"row": row} | each.to_dict() for row, each in zip(rows, explanations, strict=True)])
    elif as_json:
        c.print_json(explanations[0].to_dict())
    elif data is None:
        [why] = explanations
        print(why, *[why.by_state()] * (state and not (why.words or why.caveat)), sep="\n\n")


def _check(text: str | None, pair: str | None, data: str | None, out: Path | None, as_json: bool) -> None:
    if (text is None) == (data is None):
        raise ValueError("Give either a text or --data FILE.")
    if data is not None and pair is not None:
        raise ValueError("--pair goes with one text. Name a file's second texts with --pair-column.")
    if data is not None and out is None and not as_json:
        raise ValueError("Say where the explanations go: --out table.csv, or --json to print them.")
    if text is not None and Path(text).suffix and os.path.isfile(text):
        raise ValueError(f"{text} is a file. Explain its texts with --data {text} --out table.csv.")
