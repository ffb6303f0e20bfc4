"""The command that trains a classifier."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import hf_concepts as hc

from . import common as c
from . import options as o


@c.command(o.LABELLED, o.PROMPT, o.THRESHOLD, o.PLACEMENT)
def tune(
    ctx: Context,
    model: Annotated[str, Argument(help="A pretrained model: a Hub id or a folder.")],
    data: c.Data,
    out: Annotated[Path, Option(help="The folder for the adapter or the model.")],
    method: Annotated[
        str | None, Option(help="prompt (the default for a language model), lora, or full (for others).")
    ] = None,
    preset: Annotated[str | None, Option(help="'paper' selects the published schedule.")] = None,
    num_virtual_tokens: Annotated[int, Option(help="The length of the soft prompt.")] = 10,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A field of TrainingArguments, such as max_steps; repeatable."),
    ] = None,
    seed: c.Seed = 42,
    overwrite: c.Overwrite = False,
    as_json: c.AsJson = False,
) -> None:
    """Train a classifier from MODEL on labelled DATA, and report its held-out accuracy and macro-F1."""
    from ..network.processes import is_main_process

    c.check_output(out, overwrite, folder=True)
    options: dict[str, Any] = {"preset": preset, "num_virtual_tokens": num_virtual_tokens, "seed": seed}
    options |= c.classifier_options(ctx) | c.parse_settings(settings)
    classifier = hc.tune(model, *c.read_data(data, ctx), method=method, **options)
    if not is_main_process():
        return
    classifier.save_pretrained(out)
    metrics = classifier.metrics
    if as_json:
        c.print_json({"classifier": str(out)} | metrics)
    else:
        rows = [["Accuracy", f"{metrics['accuracy']:.1%}"], ["Macro-F1", f"{metrics['macro_f1']:.3f}"]]
        c.print_table("Tuned", ["Score", f"On {metrics['n_texts']:,} held-out texts"], rows)
    c.say(f"Classifier: {out}")
