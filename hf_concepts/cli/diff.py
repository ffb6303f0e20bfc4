"""The command that checks a new classifier against the old one."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Exit, Option

import hf_concepts as hc

from . import common as c
from . import options as o
from .audit import Terms, TermsFile, file_rows, listed

WORSE = 3  # the status of a failed check, apart from those of a mistake and of a malformed command


@c.command(o.LABELLED, o.MODEL)
def diff(
    ctx: Context,
    old: c.Model,
    new: c.Model,
    data: c.Data,
    concepts: Annotated[str | None, Option(help="A concept checkpoint; by default the topics of DATA.")] = None,
    groups: Annotated[str | None, Option(help="A column of DATA with each text's group, such as a gender.")] = None,
    terms: Terms = None,
    terms_file: TermsFile = None,
    swaps: Annotated[bool, Option(help="Compare the two in a swap test too.")] = True,
    tolerance: Annotated[float, Option(help="How much a gap or a term's effect may grow.")] = 0.02,
    fail_on_worse: Annotated[
        bool, Option("--fail-on-worse", help=f"End with the status {WORSE} if anything is worse beyond chance.")
    ] = False,
    out: Annotated[Path | None, Option(help="An HTML file for the result.")] = None,
    overwrite: c.Overwrite = False,
    seed: c.Seed = 42,
    as_json: c.AsJson = False,
) -> None:
    """Show where OLD and NEW disagree on DATA, and what NEW fixed and broke."""
    given = listed(terms, terms_file)
    if given is not None and not swaps:
        raise ValueError("There are terms, and --no-swaps. Leave one of them out.")
    if out is not None:
        c.check_output(out, overwrite)
    texts, labels = c.read_data(data, ctx)
    if fail_on_worse and labels is None and not swaps and groups is None:
        raise ValueError(
            "With neither labels nor swaps next to nothing is checked. Name the labels with --label-column."
        )
    first, second = (c.load_classifier(name, ctx) for name in (old, new))
    explainer = None if concepts is None else c.load_explainer(concepts, ctx)
    options: dict[str, Any] = {"terms": given if swaps else False, "tolerance": tolerance, "out": out, "seed": seed}
    options["groups"] = None if groups is None else c.read_column(data, ctx, groups)
    result = hc.diff(first, second, texts, labels, explainer=explainer, **options)
    if as_json:
        found = with_file_rows(result.to_dict(), texts)
        c.print_json(found | {"concepts": [row | {"rows": file_rows(texts, row["rows"])} for row in found["concepts"]]})
    else:
        print(repr(result))
    if out is not None:
        c.say(f"Page: {out}")
    if fail_on_worse and result.worse:
        raise Exit(WORSE)


def with_file_rows(result: dict[str, Any], texts: Any) -> dict[str, Any]:
    return result | {name: result[name] and file_rows(texts, result[name]) for name in ("changed", "fixed", "broken")}
