"""An explainer's report: which texts it shows, and the file."""

import os
from pathlib import Path
from typing import Any

from ..classifier.classifier import Classifier
from ..classifier.processes import is_main_process
from ..data.activations import Activations
from ..data.atomic import staged_file
from ..modeling.model import ConceptModel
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
) -> Path:
    """Write the report on `texts`, or on those of the fit if the explainer still has them."""
    if texts is None and labels is not None:
        raise ValueError("There are labels but no texts. Pass both, or neither to use those that discover was given.")
    with staged_file(path) as stage:  # first, so that a bad path fails before the texts are read
        sample = Sample.of_fit(*sides) if texts is None else Sample.given(classifier.read(texts, labels))
        if is_main_process():
            stage.write_text(report_html(report_contents(model, sample, scores)), encoding="utf-8")
    return Path(path)
