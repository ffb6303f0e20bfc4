"""An explainer's report: which texts it shows, and the file."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.atomic import staged_file
from ..report.page import report_html

if TYPE_CHECKING:
    from .explainer import Explainer


def write_report(explainer: "Explainer", path: str | os.PathLike[str], texts: Any, labels: Any) -> Path:
    data = explainer.held_out if texts is None else explainer.classifier.activations(texts, labels)
    with staged_file(path) as stage:
        stage.write_text(report_html(explainer.model, data, explainer.scores), encoding="utf-8")
    return Path(path)
