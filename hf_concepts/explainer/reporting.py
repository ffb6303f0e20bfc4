"""An explainer's report: which texts it shows, and the file."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..classifier.processes import is_main_process
from ..data.atomic import staged_file
from ..report.page import report_html
from ..report.sample import Sample

if TYPE_CHECKING:
    from .explainer import Explainer


def write_report(explainer: "Explainer", path: str | os.PathLike[str], texts: Any, labels: Any) -> Path:
    """Write the report on `texts`, or on those of the fit if the explainer still has them."""
    if texts is None and labels is not None:
        raise ValueError("There are labels but no texts. Pass both, or neither to use those that discover was given.")
    with staged_file(path) as stage:  # first, so that a bad path fails before the texts are read
        if texts is None:
            sample = Sample.of_fit(explainer.train, explainer.held_out)
        else:
            sample = Sample.given(explainer.classifier.activations(texts, labels))
        if is_main_process():
            stage.write_text(report_html(explainer.model, sample, explainer.scores), encoding="utf-8")
    return Path(path)
