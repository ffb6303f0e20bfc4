"""The Gradio app: widgets over the explainer's calls. Importing this package does not import Gradio."""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradio import Blocks

    from ..data.labels import Labels
    from ..explainer.explainer import Explainer
    from ..findings.table import Findings
    from ..text.texts import Texts


def check_gradio() -> None:
    if find_spec("gradio") is None:
        raise ModuleNotFoundError('The app needs Gradio. Install it with: pip install "hf-concepts[app]"')


def build(
    explainer: "Explainer",
    texts: "Texts | None",
    labels: "Labels | None",
    findings: "Findings | str | os.PathLike[str] | None",
) -> "Blocks":
    """What `Explainer.app` returns."""
    check_gradio()
    from .server import assemble

    return assemble(explainer, texts, labels, findings)
