"""The command that writes a report."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from . import common as c
from . import options as o


@c.command(o.LABELLED, o.CHECKPOINT)
def report(
    ctx: Context,
    checkpoint: c.Checkpoint,
    data: Annotated[str | None, Argument(help="Texts for the examples, the map and the errors.")] = None,
    out: Annotated[Path, Option(help="The HTML file to write.")] = Path("report.html"),
    note: Annotated[str | None, Option(help="A line for under the title, such as where the texts are from.")] = None,
    probe: Annotated[bool, Option(help="Test for bias and shortcuts, on about 1,200 short edited texts.")] = True,
    overwrite: c.Overwrite = False,
) -> None:
    """Write the report of CHECKPOINT as one HTML file, with examples and errors from DATA."""
    from ..network.processes import is_main_process

    c.check_output(out, overwrite)
    texts, labels = (None, None) if data is None else c.read_data(data, ctx)
    c.load_explainer(checkpoint, ctx).report(out, texts, labels, note=note, probe=probe)
    if is_main_process():
        c.say(f"Report: {out}" + ("\nIt has no examples. Pass DATA to add them." if data is None else ""))
