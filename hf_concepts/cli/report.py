"""The command that writes a report."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from . import common as c
from . import options as o
from .findings import FindingsFile


@c.command(o.LABELLED, o.CHECKPOINT)
def report(
    ctx: Context,
    checkpoint: c.Checkpoint,
    data: Annotated[str | None, Argument(help="Texts for the examples, the map and the errors.")] = None,
    out: Annotated[Path, Option(help="The HTML file to write.")] = Path("report.html"),
    note: Annotated[str | None, Option(help="A line for under the title, such as where the texts are from.")] = None,
    probe: Annotated[bool, Option(help="Show the findings. If none are saved, DATA is searched.")] = True,
    file: FindingsFile = None,
    groups: Annotated[str | None, Option(help="A column of DATA with each text's group, such as a gender.")] = None,
    encoder: Annotated[str | None, Option(help="The sentence encoder that judges words, or 'none'.")] = None,
    overwrite: c.Overwrite = False,
) -> None:
    """Write the report of CHECKPOINT as one HTML file, with examples and errors from DATA."""
    from ..findings.table import FILE
    from ..network.processes import is_main_process

    c.check_output(out, overwrite)
    if groups is not None and data is None:
        raise ValueError("--groups names a column of DATA. Pass DATA too.")
    named = None if groups is None or data is None else c.read_column(data, ctx, groups)
    texts, labels = (None, None) if data is None else c.read_data(data, ctx)
    explainer = c.load_explainer(checkpoint, ctx)
    if file is None and Path(checkpoint, FILE).is_file():
        file = Path(checkpoint, FILE)
    options = {"encoder": c.encoder_option(encoder), "findings": file}
    explainer.report(out, texts, labels, named, note=note, probe=probe, **options)
    if is_main_process():
        c.say(f"Report: {out}" + ("\nIt has no examples. Pass DATA to add them." if data is None else ""))
