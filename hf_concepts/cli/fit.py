"""The commands that fit and score concepts."""

import math
import shlex
import shutil
import sys
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Context, Option

import hf_concepts as hc

from . import common as c
from . import options as o
from .findings import print_findings, saved_findings

DEMO_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
DEMO_TEXT = "The room was clean and the bed was comfortable, but the staff were rude."
REPORT = "report.html"
_DEMO_CONCEPTS, _FINDINGS = 12, 5  # that are printed
_WIDE = 120  # columns of a terminal that has room for examples

Out = Annotated[Path, Option(help="The folder for the checkpoint and the report.")]


@c.command({"device": o.PLACEMENT["device"]})
def demo(ctx: Context, out: Out = Path("out/demo"), overwrite: c.Overwrite = False, as_json: c.AsJson = False) -> None:
    """Explain a sentiment classifier on 1,500 model-written reviews that come with the package."""
    c.check_checkpoint_output(out, overwrite)
    note = "The demo's reviews and labels are model-written. They show the tool; they are no measure of quality."
    c.say(note)
    file = Path(str(files("hf_concepts") / "data" / "reviews.csv"))
    data = hc.load_texts(str(file))
    explainer = hc.discover(_demo_classifier(ctx.params["device"]), data, data["label"])
    if (found := _save(explainer, out, note)) is None:
        return
    if as_json:
        _print_json(explainer, out)
    else:
        _print_concepts(explainer.concepts, _DEMO_CONCEPTS)
        print("\nOne prediction, with [[the evidence]] and ((what speaks against it))\n")
        print(explainer.explain(DEMO_TEXT))
        _print_findings(found)
    _say_what_next(out, [str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)])


@c.command(o.LABELLED, o.STATES)
def fit(
    ctx: Context,
    model: c.Model,
    data: c.Data,
    out: Out,
    method: Annotated[str, Option(help="The concept method.")] = "classifsae",
    preset: Annotated[str | None, Option(help="reasons (the default), fast, or paper: the published recipe.")] = None,
    n_concepts: Annotated[int | None, Option(help="By default chosen from the texts, and at least 20.")] = None,
    settings: c.Settings = None,
    seed: c.Seed = 42,
    encoder: c.Encoder = None,
    overwrite: c.Overwrite = False,
    as_json: c.AsJson = False,
    cache_dir: c.CacheDir = None,
) -> None:
    """Find, name and score the concepts of MODEL on DATA, and write a checkpoint and a report."""
    c.check_checkpoint_output(out, overwrite)
    options: dict[str, Any] = {"preset": preset, "n_concepts": n_concepts, "seed": seed}
    options |= c.parse_settings(settings)
    texts, labels = c.read_data(data, ctx)
    classifier = c.load_classifier(model, ctx)
    options |= {"encoder": c.encoder_option(encoder), "cache_dir": cache_dir}
    finish(ctx, hc.discover(classifier, texts, labels, method, **options), out, as_json, options["encoder"])


@c.command(o.LABELLED, o.CHECKPOINT)
def score(
    ctx: Context,
    checkpoint: c.Checkpoint,
    data: c.Data,
    encoder: c.Encoder = None,
    as_json: c.AsJson = False,
) -> None:
    """Score the concepts of CHECKPOINT on DATA, which they should not have been fitted on."""
    from ..network.processes import is_main_process

    texts, labels = c.read_data(data, ctx)
    explainer = c.load_explainer(checkpoint, ctx)
    evaluation = explainer.score(texts, labels, encoder=c.encoder_option(encoder))
    if is_main_process() and as_json:
        c.print_json(evaluation.to_dict())
    elif is_main_process():
        _print_in_state(evaluation.per_concept.loc[[concept.index for concept in explainer.concepts.ranked()]])
        _print_scores(evaluation, "texts")


def _demo_classifier(device: str | None) -> Any:
    import torch

    from ..network.processes import default_device

    has_int8 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    precision = "int8" if has_int8 and (device or default_device().type) == "cpu" else None
    if precision is not None:
        c.say("To halve the wait on a CPU, the demo reads them in 8-bit integers, as --precision int8 does.")
    return hc.Classifier.from_pretrained(DEMO_MODEL, device=device, precision=precision)


def finish(ctx: Context, explainer: Any, out: Path, as_json: bool, encoder: Any = None) -> None:
    """Save a fit, and print its concepts, its findings and what to do next."""
    if (found := _save(explainer, out, encoder=encoder)) is None:
        return
    if as_json:
        _print_json(explainer, out)
    else:
        _print_concepts(explainer.concepts)
        if explainer.model.of_spans is None and not explainer.model.is_defined:  # the scores are of these very concepts
            _print_scores(explainer.scores, "held-out texts")
        _print_findings(found)
    arguments = [ctx.params["data"]]
    for name, option in (o.LABELLED | o.TRUST).items():
        if (value := ctx.params[name]) != option.default:
            arguments += [f"--{name.replace('_', '-')}", *([] if value is True else [value])]
    _say_what_next(out, arguments)


def _save(explainer: Any, out: Path, note: str | None = None, encoder: Any = None) -> Any:
    """Write the checkpoint, the report and the findings in one save. Only the main process gets the findings back."""
    from ..explainer.reporting import search_encoder
    from ..findings.table import FILE
    from ..network.processes import is_main_process

    def add_files(stage: Path) -> None:
        shutil.copyfile(page, stage / REPORT)
        found.save(stage / FILE)
        (out / REPORT).unlink(missing_ok=True)  # so that no kill can leave it beside the new checkpoint

    earlier = saved_findings(out)  # the marks outlive a new fit
    found = explainer.findings(encoder=search_encoder(explainer.model, encoder), earlier=earlier)
    found.attrs["file"] = str(out / FILE)
    with TemporaryDirectory() as scratch:
        page = explainer.report(Path(scratch, REPORT), note=note, findings=found)  # on every process, for its passes
        if not is_main_process():
            return None
        explainer.save_pretrained(out, extra=add_files)
    return found


def _print_json(explainer: Any, out: Path) -> None:
    from ..findings.table import FILE

    places = {"checkpoint": str(out), "report": str(out / REPORT), "findings": str(out / FILE)}
    c.print_json(places | {"concepts": list(map(asdict, explainer.concepts)), "scores": explainer.scores.to_dict()})


def _print_concepts(concepts: Any, most: int | None = None) -> None:
    from ..modeling.records import IDLE, Concepts
    from ..modeling.storage.headline import DOUBTS

    shown = Concepts(concepts.ranked()[:most], concepts.examples, concepts.fallback)
    shown.findings = concepts.findings
    is_narrow = sys.stdout.isatty() and shutil.get_terminal_size().columns < _WIDE
    table = shown.table().drop(columns=["Name fit", *["For example", "Keywords"] * is_narrow], errors="ignore")
    table = table.rename_axis("#").reset_index().astype(str)
    idle = table["#"].isin([str(concept.index) for concept in shown if concept.idle])
    count = f"The {len(shown)} strongest of {len(concepts)} concepts" if len(shown) < len(concepts) else "The concepts"
    for title, rows in ((f"{count} that the classifier decides by", table[~idle]), (IDLE, table[idle])):
        if len(rows):
            numeric = ("#", "Texts", "Adds", "If added", "Detection")
            c.print_table(title, list(table.columns), rows.to_numpy().tolist(), numeric)
    if "Adds" in table:
        is_score = concepts[0].unit == "score"
        change = "moves the score up (high score) or down (low score)" if is_score else "raises its class's probability"
        print(f"Adds: how much a concept {change}, measured by deleting its words.")
    for doubt, meaning in DOUBTS.items():
        if any(doubt in concept.flags for concept in shown):
            print(f"{doubt.capitalize()}: {meaning}.")
    for note in shown.notes:
        print(note)


def _print_findings(found: Any) -> None:
    print("\nFindings: what the classifier relies on and probably should not\n")
    print_findings(found, _FINDINGS)


def _say_what_next(out: Path, data: list[str]) -> None:
    """`data` is the arguments with which the app reads the same texts."""
    program = [sys.executable, "-m", "hf_concepts"] if sys.argv[0].endswith("__main__.py") else [sys.argv[0]]
    if shutil.which("hf-concepts") == sys.argv[0]:
        program = ["hf-concepts"]
    sys.stdout.flush()
    c.say(f"\nCheckpoint: {out}\nReport: {out / REPORT} (open it in a browser)")
    c.say("To try your own texts, review the findings and repair them, start the app:")
    c.say(f"    {shlex.join([*program, 'app', str(out), *data])}")


def _print_in_state(frame: Any) -> None:
    def shown(value: float, style: str) -> str:
        return "n/a" if math.isnan(value) else format(value, style)

    numeric = ("Active on", "Removal flips", "ConceptSim")
    rows = [
        [
            str(index),
            row["name"],
            row["label"],
            shown(row["activation_rate"], ".0%"),
            shown(row["live_flip_rate"], ".0%"),
            shown(row["conceptsim"], ".2f"),
        ]
        for index, row in frame.fillna({"label": ""}).iterrows()
    ]
    c.print_table("Concepts in the sentence state", ["#", "Name", "Class", *numeric], rows, ("#", *numeric))


def _print_scores(evaluation: Any, scored: str) -> None:
    for heading, table in evaluation.tables(scored).items():
        rows = table.reset_index().to_numpy().tolist()
        c.print_table(heading, ["Score", *table.columns], rows, tuple(table.columns))
