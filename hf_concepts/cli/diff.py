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
    findings: Annotated[Path | None, Option(help="A file of findings to measure again on both.")] = None,
    old_threshold: Annotated[list[str] | None, Option(help="As --threshold, for OLD alone.")] = None,
    new_threshold: Annotated[list[str] | None, Option(help="As --threshold, for NEW alone.")] = None,
    terms: Terms = None,
    terms_file: TermsFile = None,
    swaps: Annotated[bool, Option(help="Compare the two in a swap test too.")] = True,
    tolerance: Annotated[float, Option(help="How much a gap or a term's effect may grow.")] = 0.02,
    fail_on_worse: Annotated[
        bool, Option("--fail-on-worse", help=f"End with the status {WORSE} if the verdict is 'worse' or 'too few'.")
    ] = False,
    out: Annotated[Path | None, Option(help="An HTML file for the result.")] = None,
    overwrite: c.Overwrite = False,
    seed: c.Seed = 42,
    as_json: c.AsJson = False,
) -> None:
    """Say whether NEW is worse than OLD on DATA, and what it fixed and broke."""
    from ..text.texts import is_preferences

    given = listed(terms, terms_file)
    if given is not None and not swaps:
        raise ValueError("There are terms, and --no-swaps. Leave one of them out.")
    if out is not None:
        c.check_output(out, overwrite)
    thresholds = c.parse_threshold(old_threshold), c.parse_threshold(new_threshold)
    found = None if findings is None else hc.load_findings(findings)
    texts, labels = c.read_data(data, ctx)
    is_labelled = labels is not None or is_preferences(texts)
    if fail_on_worse and not (is_labelled or swaps or groups or findings):
        raise ValueError(
            "With neither labels nor swaps next to nothing is checked. Name the labels with --label-column."
        )
    first, second = (_classifier(name, own, ctx) for name, own in zip((old, new), thresholds, strict=True))
    explainer = None if concepts is None else c.load_explainer(concepts, ctx)
    options: dict[str, Any] = {"terms": given if swaps else False, "tolerance": tolerance, "out": out, "seed": seed}
    if groups is not None:
        options["groups"] = c.read_column(data, ctx, groups)
    result = hc.diff(first, second, texts, labels, findings=found, explainer=explainer, **options)
    if as_json:
        plain = with_file_rows(result.to_dict(), texts)
        c.print_json(
            plain | {"concepts": [row | {"rows": _rows(texts, plain, row["rows"])} for row in plain["concepts"]]}
        )
    else:
        print(repr(result))
    if out is not None:
        c.say(f"Page: {out}")
    if fail_on_worse and result.verdict in ("worse", "too few"):
        raise Exit(WORSE)


def with_file_rows(result: dict[str, Any], texts: Any) -> dict[str, Any]:
    """A `Diff` as JSON values, with its rows counted as in the file."""
    return result | {
        name: result[name] and _rows(texts, result, result[name]) for name in ("changed", "fixed", "broken")
    }


def _rows(texts: Any, result: dict[str, Any], rows: list[int]) -> list[int]:
    from ..text.texts import is_preferences

    are_answers = is_preferences(texts) and result.get("unit") != "pairs"
    return file_rows(texts, [row // 2 for row in rows] if are_answers else rows)


def _classifier(name: str, threshold: float | dict[str, float] | None, ctx: Context) -> Any:
    own: dict[str, Any] = {} if threshold is None else {"threshold": threshold}
    return hc.Classifier.from_pretrained(name, **c.classifier_options(ctx) | own)
