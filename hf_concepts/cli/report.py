"""The command that writes a report."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from . import common as c


@c.app.command()
def report(
    ctx: Context,
    checkpoint: c.Checkpoint,
    data: Annotated[str | None, Argument(help="Texts for the examples, the map and the errors.")] = None,
    out: Annotated[Path, Option(help="The HTML file to write.")] = Path("report.html"),
    note: Annotated[str | None, Option(help="A line for under the title, such as where the texts are from.")] = None,
    overwrite: c.Overwrite = False,
    text_column: c.TextColumn = None,
    label_column: c.LabelColumn = None,
    pair_column: c.PairColumn = None,
    config: c.DataConfig = None,
    split: c.Split = None,
    encoding: c.Encoding = "utf-8",
    classifier: c.OtherClassifier = None,
    trust_remote_code: c.RemoteCode = None,
    device: c.Device = None,
    dtype: c.Dtype = None,
    device_map: c.DeviceMap = None,
) -> None:
    """Write the report of CHECKPOINT as one HTML file, with examples and errors from DATA."""
    from ..classifier.processes import is_main_process

    c.check_output(out, overwrite)
    texts, labels = (None, None) if data is None else c.read_data(data, ctx)
    c.load_explainer(checkpoint, ctx).report(out, texts, labels, note=note)
    if is_main_process():
        c.say(f"Report: {out}" + ("\nIt has no examples. Pass DATA to add them." if data is None else ""))
