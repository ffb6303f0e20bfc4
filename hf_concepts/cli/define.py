"""The commands for the user's own concepts: define, and what-if."""

from typing import Annotated, Any

from typer import Argument, Context, Option

import hf_concepts as hc

from . import common as c
from . import options as o
from .fit import Out, finish

Concepts = Annotated[list[str] | None, Option(help="A concept's name or index; repeatable.")]


@c.command(o.LABELLED, o.STATES)
def define(
    ctx: Context,
    model: c.Model,
    data: c.Data,
    out: Out,
    words: Annotated[list[str] | None, Option(metavar="NAME=WORD,WORD", help="A concept's words; repeatable.")] = None,
    example: Annotated[list[str] | None, Option(metavar="NAME=TEXT", help="One example; repeatable.")] = None,
    column: Annotated[list[str] | None, Option(help="A column of DATA whose values are concepts; repeatable.")] = None,
    overwrite: c.Overwrite = False,
    as_json: c.AsJson = False,
    cache_dir: c.CacheDir = None,
) -> None:
    """Fit detectors for your own concepts on DATA, and write a checkpoint and a report."""
    from ..text.texts import per_text

    c.check_checkpoint_output(out, overwrite)
    listed = {name: [w for each in own for w in each.split(",") if w.strip()] for name, own in _by_name(words).items()}
    given: dict[str, Any] = {"words": listed, "examples": _by_name(example), "cache_dir": cache_dir}
    if not (words or example or column):
        raise ValueError("Say what the concepts are, with --words, --example or --column.")
    texts, labels = c.read_data(data, ctx)
    for name in column or []:
        given.setdefault("columns", {})[name] = per_text(texts, c.read_column(data, ctx, name))
    classifier = c.load_classifier(model, ctx)
    finish(ctx, hc.define(classifier, texts, labels, **given), out, as_json)


@c.command(o.TEXTS, o.CHECKPOINT)
def what_if(
    ctx: Context,
    checkpoint: c.Checkpoint,
    data: Annotated[str, Argument(help="The texts to edit: a file or a data set.")],
    remove: Concepts = None,
    add: Concepts = None,
    donors: Annotated[str | None, Option(help="A file of texts to take added spans from; by default DATA.")] = None,
    n_wordings: Annotated[int, Option(help="How many wordings of an added concept to try in each text.")] = 15,
    out: c.Table = None,
    overwrite: c.Overwrite = False,
    as_json: c.AsJson = False,
) -> None:
    """Remove concepts of CHECKPOINT from the texts of DATA, add others, and show what the classifier then says."""
    from ..files.export import write_table

    c.check_table(out, overwrite)
    texts, others = c.read_data(data, ctx)[0], None if donors is None else c.read_data(donors, ctx)[0]
    explainer = c.load_explainer(checkpoint, ctx)
    names = explainer.concepts.names
    chosen = ([int(n) if n.isdecimal() and n not in names else n for n in own or []] for own in (remove, add))
    result = explainer.what_if(texts, *chosen, donors=others, n_wordings=n_wordings)
    if out is not None:
        write_table(result.to_frame().set_axis(list(texts["row"])).rename_axis("row"), out)
        c.say(f"Table: {out}")
    c.print_json({"rows": list(texts["row"])} | result.to_dict()) if as_json else print(repr(result))


def _by_name(options: list[str] | None) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for option in options or []:
        name, equals, value = option.partition("=")
        if not equals:
            raise ValueError(f"{option!r} names no concept. Write it as NAME={option}.")
        named.setdefault(name.strip(), []).append(value)
    return named
