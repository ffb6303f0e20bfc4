"""The command that makes a fixed classifier."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import hf_concepts as hc

from . import common as c
from . import options as o
from .audit import TermsFile, listed
from .diff import with_file_rows
from .findings import FindingsFile, required_findings


@c.command(o.LABELLED, o.MODEL)
def repair(
    ctx: Context,
    model: Annotated[str, Argument(help="A classifier, or a concept checkpoint, whose classifier is repaired.")],
    data: c.Data,
    out: Annotated[Path, Option(help="The folder for the repaired model.")],
    ignore: Annotated[list[str] | None, Option(help="A word or phrase to ignore; repeatable.")] = None,
    not_alone: Annotated[list[str] | None, Option(help="One that must not decide by itself; repeatable.")] = None,
    ids: Annotated[list[str] | None, Option("--finding", help="The id of a finding to mend; repeatable.")] = None,
    unwanted: Annotated[bool, Option("--unwanted", help="Mend the findings that are marked as unwanted.")] = False,
    file: FindingsFile = None,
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
    if file is not None and not (ids or unwanted):
        raise ValueError(f"Say which findings of {file} to mend, with --finding ID or --unwanted.")
    if edit == bool(terms or not_alone or ids or unwanted) or (edit and (stand_in or use_labels or may_fall)):
        raise ValueError(
            "Give either what to ignore (--finding, --unwanted, --ignore, --not-alone, --terms-file, --regex, "
            "--identity-terms) or --edit."
        )
    if ids or unwanted:
        found = required_findings(model, file)
        terms.append(found.pick(*(ids or []), *(found.unwanted["id"] if unwanted else [])))
    if out.resolve() == Path(model).resolve():
        raise ValueError(f"{out} holds the original, which a repair leaves as it is. Choose another folder.")
    c.check_output(out, overwrite, folder=True)
    options: dict[str, Any] = {"n_examples": n_examples, "seed": seed} | ({} if method is None else {"method": method})
    options |= c.parse_settings(settings)
    if not edit:
        options |= {"not_alone": not_alone, "stand_in": stand_in, "use_labels": use_labels, "may_fall": may_fall or []}
    texts, labels = c.read_data(data, ctx)
    if edit or _is_checkpoint(model):
        if unused := [name for name in o.MODEL if name not in o.CHECKPOINT and ctx.params[name]]:
            flags = ", ".join(f"--{name.replace('_', '-')}" for name in unused)
            c.say(f"Not used: {flags}. The classifier keeps the checkpoint's settings.")
        fixed = c.load_explainer(model, ctx).repair(texts, labels, ignore=terms or None, **options)
    else:
        original = c.load_classifier(model, ctx)
        fixed = hc.repair(original, texts, labels, ignore=terms or None, **options)
    if not is_main_process():
        return
    fixed.save_pretrained(out)
    if as_json:
        c.print_json({"classifier": str(out)} | with_file_rows(fixed.report.to_dict(), texts))
    else:
        print(repr(fixed.report))
    c.say(f"Classifier: {out}")


def _is_checkpoint(name: str) -> bool:
    from transformers import AutoConfig

    try:
        return isinstance(AutoConfig.from_pretrained(name, trust_remote_code=False), hc.ConceptConfig)
    except (OSError, ValueError):  # an adapter or a SetFit model may have no config of its own
        return False


def _compiled(source: str) -> re.Pattern[str]:
    try:
        return re.compile(source)
    except re.error as error:
        raise ValueError(f"--regex {source!r} is no regular expression: {error}. Mend it, or use --ignore.") from error
