"""An explainer's report: which texts it shows, and the file."""

import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ..classifier.classifier import Classifier
from ..classifier.processes import is_main_process
from ..data.activations import Activations
from ..data.atomic import staged_file
from ..data.progress import progress
from ..modeling.model import ConceptModel
from ..modeling.reading import MAX_TEXTS, clauses_of
from ..report.contents import report_contents
from ..report.page import report_html
from ..report.sample import Sample
from ..scoring.evaluation import Evaluation


def write_report(
    model: ConceptModel,
    classifier: Classifier,
    sides: tuple[Activations | None, Activations | None],
    scores: Evaluation | None,
    path: str | os.PathLike[str],
    texts: Any,
    labels: Any,
    note: str | None = None,
    probe: bool = True,
) -> Path:
    """Write the report on `texts`, or on those of the fit if the explainer still has them."""
    if texts is None and labels is not None:
        raise ValueError("There are labels but no texts. Pass both, or neither to use those that discover was given.")
    # First, so that a bad path fails before the texts are read.
    with staged_file(path) if is_main_process() else nullcontext() as stage:
        with progress("Writing the report", 2) as bar:
            sample = _sample(model, classifier, sides, texts, labels)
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
) -> Sample | None:
    """Concepts that are read from clauses are counted on texts whose clauses are at hand, or on a bounded sample."""
    sample: Sample | None
    if texts is not None:
        sample = Sample.given(classifier.read(texts, labels), MAX_TEXTS if model.reads_clauses else None)
    elif not (sample := Sample.of_fit(*sides, pool=not model.reads_clauses or all(s and s.clauses for s in sides))):
        return None
    if model.reads_clauses and sample.data.texts:
        clauses_of(sample.data, classifier)
    return sample
