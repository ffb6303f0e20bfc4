"""The command that compares methods."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

import hf_concepts as hc

from . import common as c
from . import options as o

Methods = Annotated[
    list[str] | None,
    Option(
        "--method",
        "--methods",
        metavar="NAME[:FIELD=VALUE...]",
        help="Methods with commas between, as in ica,classifsae:preset=paper; repeatable. "
        "By default the quick ones, with each preset of classifsae.",
    ),
]
Seeds = Annotated[str, Option(help="Seeds with commas between. Two or more measure stability.")]


@c.command(o.LABELLED, o.STATES)
def compare(
    ctx: Context,
    model: c.Model,
    data: c.Data,
    methods: Methods = None,
    seeds: Seeds = "42",
    n_concepts: Annotated[int | None, Option(help="By default 20, or two for each class if that is more.")] = None,
    out: Annotated[Path | None, Option(help="A folder for comparison.html, .json and .csv.")] = None,
    context: Annotated[bool, Option(help="Score with each text's real context; the paper does not.")] = True,
    encoder: c.Encoder = None,
    overwrite: c.Overwrite = False,
    as_json: c.AsJson = False,
    cache_dir: c.CacheDir = None,
) -> None:
    """Fit several concept methods for MODEL on DATA, and score them side by side with a random control."""
    if out is not None:
        c.check_output(out, overwrite, folder=True)
    if not re.fullmatch(r"\d+(, ?\d+)*", seeds):
        raise ValueError(f"--seeds is {seeds!r}. Give whole numbers with commas between, as in 0,1,2.")
    entries = [_entry(given) for given in ",".join(methods).split(",")] if methods else None
    options: dict[str, Any] = {"n_concepts": n_concepts, "encoder": c.encoder_option(encoder), "context": context}
    texts, labels = c.read_data(data, ctx)
    classifier = c.load_classifier(model, ctx)
    numbers = [int(seed) for seed in seeds.split(",")]
    _finish(hc.compare(classifier, texts, labels, entries, numbers, cache_dir=cache_dir, **options), out, as_json)


def _entry(given: str) -> dict[str, Any]:
    method, *settings = given.strip().split(":")
    if "=" in method or not all("=" in setting for setting in settings):
        raise ValueError(f"Cannot read the method {given!r}. Write it as NAME, or as NAME:FIELD=VALUE:FIELD=VALUE.")
    return c.parse_settings(settings) | {"method": method}


def _finish(comparison: Any, out: Path | None, as_json: bool) -> None:
    from ..files.atomic import staged_folder
    from ..files.export import write_table
    from ..network.processes import is_main_process

    if not is_main_process():
        return
    if as_json:
        c.print_json(comparison.to_dict())
    else:
        table = comparison.table().T
        title = f"Scores on {comparison.n_held_out:,} held-out texts"
        title += f" (mean ± deviation over {len(comparison.seeds)} seeds)" * (len(comparison.seeds) > 1)
        c.print_table(title, ["Score", *table.columns], table.to_records().tolist(), tuple(table.columns))
    if out is not None:
        with staged_folder(out) as stage:
            (stage / "comparison.json").write_text(json.dumps(comparison.to_dict(), indent=2), encoding="utf-8")
            write_table(comparison.to_frame(), stage / "comparison.csv")
            comparison.report(stage / "comparison.html")
        c.say(f"Report: {out / 'comparison.html'}")
