"""The commands that fit and score concepts."""

import math
import shutil
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Context, Option

import hf_concepts as hc

from . import common as c
from . import options as o
from .findings import saved_findings

DEMO_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
REPORT = "report.html"

Out = Annotated[Path, Option(help="The folder for the checkpoint and the report.")]


@c.command({"device": o.PLACEMENT["device"]})
def demo(ctx: Context, out: Out = Path("out/demo"), overwrite: c.Overwrite = False, as_json: c.AsJson = False) -> None:
    """Explain a sentiment classifier on 1,500 model-written reviews that come with the package."""
    c.check_checkpoint_output(out, overwrite)
    note = "The demo's reviews and labels are model-written. They show the tool; they are no measure of quality."
    c.say(note)
    data = hc.load_texts(str(files("hf_concepts") / "data" / "reviews.csv"))
    classifier = c.load_classifier(DEMO_MODEL, ctx)
    finish(hc.discover(classifier, data, data["label"]), out, as_json, note)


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
    finish(hc.discover(classifier, texts, labels, method, **options), out, as_json, encoder=options["encoder"])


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


def finish(explainer: Any, out: Path, as_json: bool, note: str | None = None, encoder: Any = None) -> None:
    from ..findings.table import FILE
    from ..network.processes import is_main_process

    def add_files(stage: Path) -> None:
        shutil.copyfile(page, stage / REPORT)
        found.save(stage / FILE)
        (out / REPORT).unlink(missing_ok=True)  # so that no kill can leave it beside the new checkpoint

    if encoder is None and not (explainer.model.config.scores or {}).get("encoder"):  # the fit did without a download
        encoder = False
    found = explainer.findings(encoder=encoder, earlier=saved_findings(out))  # the marks outlive a new fit
    with TemporaryDirectory() as scratch:
        page = explainer.report(Path(scratch, REPORT), note=note, findings=found)  # on every process, for its passes
        if not is_main_process():
            return
        explainer.save_pretrained(out, extra=add_files)
    if as_json:
        places = {"checkpoint": str(out), "report": str(out / REPORT), "findings": str(out / FILE)}
        c.print_json(places | {"concepts": list(map(asdict, explainer.concepts)), "scores": explainer.scores.to_dict()})
    else:
        _print_concepts(explainer.concepts)
        if not explainer.model.is_defined:
            _print_scores(explainer.scores, "held-out texts")
    c.say(f"Checkpoint: {out}\nReport: {out / REPORT}")


def _print_concepts(concepts: Any) -> None:
    from ..modeling.records import IDLE

    table = concepts.table().rename_axis("#").reset_index().astype(str)
    numeric = ("#", "Texts", "Adds", "Name fit", "Detection")
    idle = table["#"].isin([str(concept.index) for concept in concepts if concept.idle])
    for title, rows in (("Concepts, the strongest first", table[~idle]), (IDLE, table[idle])):
        if len(rows):
            c.print_table(title, list(table.columns), rows.to_numpy().tolist(), numeric)
    c.say("'Adds': how much likelier its class is with a concept's spans than with them deleted, in points.")
    for note in concepts.notes:
        c.say(note)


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
