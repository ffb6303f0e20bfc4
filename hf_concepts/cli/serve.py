"""The command that starts the app."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from ..app import check_gradio
from . import common as c
from . import options as o


@c.command(o.LABELLED, o.CHECKPOINT)
def app(
    ctx: Context,
    checkpoint: c.Checkpoint,
    data: Annotated[str | None, Argument(help="Texts for the examples, and to train a repair on.")] = None,
    file: Annotated[
        Path | None,
        Option("--findings", help="The findings file to show and mark; by default the checkpoint's."),
    ] = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="By default the first free one from 7860.")] = None,
) -> None:
    """Try texts on CHECKPOINT's classifier, mark its findings and repair it, in the browser."""
    check_gradio()
    texts, labels = (None, None) if data is None else c.read_data(data, ctx)
    page = c.load_explainer(checkpoint, ctx).app(texts, file, labels=labels)
    _, address, _ = page.launch(server_port=port, quiet=True, prevent_thread_lock=True)
    if page.findings_file is None:
        c.say("There are no saved findings. To review findings and repair the classifier, pass DATA too.")
    else:
        c.say(f"Marks are saved in {page.findings_file}")
    print(f"Open {address} in your browser. Press Ctrl+C to stop.", flush=True)
    page.block_thread()
