"""The commands that list a classifier's findings, and record the owner's decision on one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import hf_concepts as hc

from ..text.display import inert, plain
from ..text.pairs import sides
from . import common as c
from . import options as o
from .audit import given_whole

if TYPE_CHECKING:
    from ..findings.table import Findings

FindingsFile = Annotated[Path | None, Option("--findings", help="A findings file; by default the checkpoint's.")]


@c.command(o.LABELLED, o.CHECKPOINT)
def findings(
    ctx: Context,
    checkpoint: c.Checkpoint,
    data: Annotated[
        str | None, Argument(help="Texts to search anew. Without them, the saved findings are shown.")
    ] = None,
    file: FindingsFile = None,
    groups: Annotated[str | None, Option(help="A column of DATA with each text's group, such as a gender.")] = None,
    describe: Annotated[list[str] | None, Option(help="CLASS=WORDS: what a class means; repeatable.")] = None,
    encoder: Annotated[str | None, Option(help="The sentence encoder that judges cues, or 'none'.")] = None,
    out: Annotated[
        Path | None, Option(help="A findings file (.json), or a table: .csv, .tsv, .jsonl, .parquet.")
    ] = None,
    overwrite: c.Overwrite = False,
    as_json: c.AsJson = False,
) -> None:
    """List what CHECKPOINT's classifier relies on and probably should not, the most harmful first."""
    is_file = out is not None and out.suffix.lower() == ".json"
    if out is not None:
        (c.check_output if is_file else c.check_table)(out, overwrite)
    if bare := [said for said in describe or [] if "=" not in said]:
        raise ValueError(f"--describe is {bare[0]!r}. Give a class and its meaning, as in LABEL_1=spam.")
    if data is None:
        if groups or describe or encoder:
            raise ValueError("--groups, --describe and --encoder are for a new search. Pass DATA too.")
        found = required_findings(checkpoint, file)
    else:
        texts, labels = c.read_data(data, ctx)
        named = None if groups is None else c.read_column(data, ctx, groups)
        descriptions = dict(said.split("=", 1) for said in describe or [])
        earlier = saved_findings(checkpoint, file or (out if out and is_file and out.exists() else None))
        found = c.load_explainer(checkpoint, ctx).findings(
            texts, labels, named, descriptions=descriptions, encoder=c.encoder_option(encoder), earlier=earlier
        )
    if out is not None and is_file:
        found.save(out)
        c.say(f"Findings: {out}")
    if not given_whole(found.as_table(), None if is_file else out, as_json):
        print_findings(found)
    c.say(" ".join(found.tried))


@c.command()
def mark(
    file: Annotated[Path, Argument(help="A findings file, or the checkpoint's folder that holds one.")],
    id: Annotated[str, Argument(help="The id of a finding, or of a row of the evidence.")],
    mark: Annotated[str, Argument(help="intended or unwanted.")],
) -> None:
    """Record that the classifier may rely on a cue, or that it must not."""
    from ..findings.table import findings_file

    found = hc.load_findings(file)
    found.mark(id, mark)
    found.save(findings_file(file))
    c.say(f"{id} is marked as {mark} in {findings_file(file)}.")


def saved_findings(checkpoint: str | Path, file: Path | None = None) -> "Findings | None":
    """Those of the file that was named, or else those beside the checkpoint, if it has any."""
    from ..findings.table import FILE

    if file is None and not Path(checkpoint, FILE).is_file():
        return None
    return hc.load_findings(file or checkpoint)


def required_findings(checkpoint: str, file: Path | None) -> "Findings":
    if (found := saved_findings(checkpoint, file)) is None:
        raise ValueError(
            f"{checkpoint} has no findings.json. Write one with `hf-concepts findings CHECKPOINT DATA --out "
            "findings.json`, and name it with --findings."
        )
    return found


def print_findings(found: "Findings", most: int | None = None) -> None:
    if found.notice:
        print(inert(found.notice))
    for row in found[:most].itertuples():
        towards = f", towards “{row.label}”" if row.label else ""
        print(plain(f"{row.id} ({row.severity}, {row.kind}): {row.name}{towards}"))
        print(f"    {plain(f'{row.detail} {row.why}', 600)}")
        for example in row.examples[:1]:
            print(f"    For example: {plain(' | '.join(sides(example)), 100)}")
    if found.empty:
        print("Nothing suspect was found.")
    if most is not None and len(found) > most:
        print(f"And {len(found) - most} more.")
    if found.evidence_line:
        print(found.evidence_line)
    if found.rates is not None:
        print(found.rates[["group", "label", "measure", "value", "low", "high", "n"]].round(3).to_string(index=False))
