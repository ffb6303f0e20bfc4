"""The commands that make a fixed classifier, and check it against the old one."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option

import hf_concepts as hc

from . import common as c
from . import options as o
from .audit import Terms, TermsFile, file_rows, listed

WORSE = 3  # the status of a failed check, apart from those of a mistake and of a malformed command


@c.command(o.LABELLED, o.MODEL)
def repair(
    ctx: Context,
    model: Annotated[str, Argument(help="A classifier, or with --findings or --edit a concept checkpoint.")],
    data: c.Data,
    out: Annotated[Path, Option(help="The folder for the repaired model.")],
    ignore: Annotated[list[str] | None, Option(help="A word or phrase to ignore; repeatable.")] = None,
    not_alone: Annotated[list[str] | None, Option(help="One that must not decide by itself; repeatable.")] = None,
    findings: Annotated[int, Option(min=0, help="Mend so many of a checkpoint's first findings on DATA.")] = 0,
    terms_file: TermsFile = None,
    regex: Annotated[list[str] | None, Option(help="A regular expression to ignore; repeatable.")] = None,
    identity: Annotated[bool, Option("--identity-terms", help="Ignore the shipped identity terms.")] = False,
    stand_in: Annotated[
        str | None, Option(help="Read each term as this; by default nothing, or 'your' for groups.")
    ] = None,
    use_labels: Annotated[bool, Option("--use-labels", help="Train on the labels too.")] = False,
    may_fall: Annotated[list[str] | None, Option(help="A class whose recall may fall; repeatable.")] = None,
    edit: Annotated[bool, Option("--edit", help="Build in the edit that the checkpoint keeps.")] = False,
    method: Annotated[
        str | None, Option(help="What is refitted: lora, blocks or head. By default lora, and with --edit blocks.")
    ] = None,
    n_examples: Annotated[int, Option(help="How many edited texts to train on.")] = 2000,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A field of TrainingArguments, such as learning_rate; repeatable."),
    ] = None,
    seed: c.Seed = 42,
    overwrite: c.Overwrite = False,
    as_json: c.AsJson = False,
) -> None:
    """Save a copy of MODEL that ignores some terms, as plain weights, and show before and after on part of DATA."""
    from ..network.processes import is_main_process

    terms: list[Any] = [
        *(listed(ignore, terms_file) or []),
        *map(_compiled, regex or []),
        *(hc.IDENTITY_TERMS * identity),
    ]
    if edit == bool(terms or not_alone or findings) or (edit and (stand_in or use_labels or may_fall)):
        raise ValueError(
            "Give either what to ignore (--ignore, --not-alone, --findings, --terms-file, --regex, --identity-terms) "
            "or --edit."
        )
    if out.resolve() == Path(model).resolve():
        raise ValueError(f"{out} holds the original, which a repair leaves as it is. Choose another folder.")
    c.check_output(out, overwrite, folder=True)
    options: dict[str, Any] = {"n_examples": n_examples, "seed": seed} | ({} if method is None else {"method": method})
    options |= c.parse_settings(settings)
    if not edit:
        options |= {"not_alone": not_alone, "stand_in": stand_in, "use_labels": use_labels, "may_fall": may_fall or []}
    texts, labels = c.read_data(data, ctx)
    if edit or findings:
        if unused := [name for name in o.MODEL if name not in o.CHECKPOINT and ctx.params[name]]:
            flags = ", ".join(f"--{name.replace('_', '-')}" for name in unused)
            c.say(f"Not used: {flags}. The classifier keeps the checkpoint's settings.")
        explainer = c.load_explainer(model, ctx)
        options |= {"ignore": [explainer.findings(texts)[:findings], *terms]} if findings else {}
        fixed = explainer.repair(texts, labels, **options)
    else:
        original = c.load_classifier(model, ctx)
        fixed = hc.repair(original, texts, terms, labels, **options)
    if not is_main_process():
        return
    fixed.save_pretrained(out)
    if as_json:
        c.print_json({"classifier": str(out)} | _with_file_rows(fixed.report.to_dict(), texts))
    else:
        print(repr(fixed.report))
    c.say(f"Classifier: {out}")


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
        found = _with_file_rows(result.to_dict(), texts)
        c.print_json(found | {"concepts": [row | {"rows": file_rows(texts, row["rows"])} for row in found["concepts"]]})
    else:
        print(repr(result))
    if out is not None:
        c.say(f"Page: {out}")
    if fail_on_worse and result.worse:
        raise Exit(WORSE)


def _compiled(source: str) -> re.Pattern[str]:
    try:
        return re.compile(source)
    except re.error as error:
        raise ValueError(f"--regex {source!r} is no regular expression: {error}. Mend it, or use --ignore.") from error


def _with_file_rows(result: dict[str, Any], texts: Any) -> dict[str, Any]:
    return result | {name: result[name] and file_rows(texts, result[name]) for name in ("changed", "fixed", "broken")}
