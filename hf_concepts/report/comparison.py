"""A comparison of methods as one HTML page."""

import base64
import io
from typing import Any

from .rendering import render

_CAPTIONS = {
    "layers": "Scores by layer. A band is the range over the seeds.",
    "sentencesim": "The mean cosine between two texts, by how many concepts they share. It should rise.",
    "segments": "The change in accuracy over all the texts as one class's concepts are removed, the most active "
    "first; a mean over the classes. Without true labels, the classifier's own decisions stand in.",
}


def comparison_html(comparison: Any) -> str:
    frame = comparison.to_frame()
    drawn = {"layers": frame["layer"].nunique() > 1, "sentencesim": not comparison.sentencesim.empty, "segments": True}
    firsts = [run for run in comparison.runs if run.seed == comparison.seeds[0]]
    return render(
        "comparison.html",
        comparison=comparison,
        table=comparison.table(),
        layers=list(dict.fromkeys(frame["layer"])),
        controls=set(frame.loc[frame["control"], "name"]),
        figures=[(_image(comparison, kind), caption) for kind, caption in _CAPTIONS.items() if drawn[kind]],
        fits=[(run, run.evaluation.to_dict()["per_concept"]) for run in firsts],
    )


def _image(comparison: Any, kind: str) -> str:
    """A figure as the address of an image, so that its ids and styles cannot meet the page's."""
    buffer = io.BytesIO()
    comparison.figure(kind).savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
