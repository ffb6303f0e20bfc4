"""The report: a concept model and some texts as one HTML page."""

from ..analysis.evaluation import Evaluation
from ..data.activations import Activations
from ..modeling.model import ConceptModel
from .reliance import ranked
from .rendering import render


def report_html(model: ConceptModel, data: Activations | None, evaluation: Evaluation | None) -> str:
    return render("report.html", rows=ranked(model.concepts, evaluation), evaluation=evaluation)
