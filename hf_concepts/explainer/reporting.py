"""An explainer's report: which texts it shows, and the file."""

import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..classifier.classifier import Classifier
from ..data.activations import Activations
from ..data.progress import progress
from ..files.atomic import staged_file
from ..findings.auditing import described
from ..findings.rates import Groups, groups_of
from ..findings.table import Findings, findings_file, load_findings
from ..modeling.model import ConceptModel
from ..modeling.reading import MAX_TEXTS
from ..network.processes import is_main_process
from ..report.attention import Probe
from ..report.contents import report_contents
from ..report.page import report_html
from ..report.sample import Sample
from ..scoring.evaluation import Evaluation
from ..text.texts import rows_in_file


def search_encoder(model: ConceptModel, encoder: Any = None) -> Any:
    """The `encoder` for a search that the user did not ask for. If the fit did without a download, so does that."""
    return False if encoder is None and not (model.config.scores or {}).get("encoder") else encoder


def as_findings(given: Findings | str | os.PathLike[str]) -> Findings:
    """A table as it is, or that of a file, whose path it then has in `attrs`."""
    if isinstance(given, Findings):
        return given
    if not isinstance(given, str | os.PathLike):
        raise TypeError(
            f"findings is {given!r:.80}. Pass what explainer.findings() returns, or the file that it saved."
        )
    found = load_findings(given)
    found.attrs["file"] = os.path.abspath(findings_file(given))
    return found


def write_report(
    model: ConceptModel,
    classifier: Classifier,
    sides: tuple[Activations | None, Activations | None],
    scores: Evaluation | None,
    path: str | os.PathLike[str],
    texts: Any,
    labels: Any,
    groups: Groups | None,
    note: str | None,
    probe: Probe | None,
) -> Path:
    """Write the report on `texts`, or on those of the fit if the explainer still has them."""
    if texts is None and labels is not None:
        raise ValueError("There are labels but no texts. Pass both, or neither to use those that discover was given.")
    if texts is None and groups is not None:
        raise ValueError("There are groups but no texts. Pass the texts that they belong to.")
    if probe is not None:
        described(classifier.classes, probe.descriptions)
        probe = replace(probe, encoder=search_encoder(model, probe.encoder))
    # First, so that a bad path fails before the texts are read.
    with staged_file(path) if is_main_process() else nullcontext() as stage:
        with progress("Writing the report", 2) as bar:
            sample = _sample(model, classifier, sides, texts, labels, groups)
            sample = sample.within(classifier) if sample and model.of_spans else sample
            bar.update()
            contents = report_contents(model, sample, scores, classifier, note, probe)  # on every process
            bar.update()
        if stage is not None:
            stage.write_text(report_html(contents), encoding="utf-8")
    return Path(path)


def _sample(
    model: ConceptModel,
    classifier: Classifier,
    sides: tuple[Activations | None, Activations | None],
    texts: Any,
    labels: Any,
    groups: Groups | None,
) -> Sample | None:
    """Concepts that are read from clauses are counted on texts whose clauses are at hand, or on a bounded sample."""
    if texts is not None:
        rows, given = rows_in_file(texts), classifier.as_texts(texts)
        named = groups_of(texts, groups, len(given))
        return Sample.given(classifier.read(given, labels), MAX_TEXTS if model.of_spans else None, rows, named)
    return Sample.of_fit(*sides, pool=not model.of_spans or all(side and side.clauses for side in sides))
