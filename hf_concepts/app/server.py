"""The app's page, and how it is served."""

import os
from typing import Any

import gradio as gr
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ..classifier.classifier import checked_labels
from ..data.labels import Labels
from ..explainer.explainer import Explainer
from ..findings.table import Findings, rows_of
from ..report.contents import title_of
from ..text.texts import Texts, as_texts
from .marks import open_marks
from .playground import Playground
from .review import Review
from .views import panel, view
from .workshop import Workshop

# Gradio would take uploads, serve the files of its other apps, and fetch web addresses. No widget here needs that.
_FILE_ROUTES = ("/gradio_api/file", "/gradio_api/upload", "/gradio_api/proxy")
_FONTS = [gr.themes.Font(name) for name in ("Segoe UI", "Roboto", "Noto Sans", "Liberation Sans", "system-ui")]


class App(gr.Blocks):
    """A `gradio.Blocks` that stays on this machine unless `launch` is told otherwise.

    Attributes:
        findings_file: Where the marks are saved; None if there are no findings to show.
    """

    findings_file: str | None = None

    def launch(self, *args: Any, **options: Any) -> Any:
        """As in Gradio. Its defaults follow the environment, and would open a public link from a hosted notebook."""
        defaults: dict[str, Any] = {
            "server_name": "127.0.0.1",
            "share": False,
            "ssr_mode": False,
            "mcp_server": False,
            "run_history": False,
            "enable_monitoring": False,
            "footer_links": [],
            "theme": gr.themes.Default(primary_hue="blue", font=_FONTS),
        }
        server = dict(options.pop("app_kwargs", None) or {})
        server["middleware"] = [*server.get("middleware", []), Middleware(_without_files)]
        return super().launch(*args, **defaults | options, app_kwargs=server)


def _without_files(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        is_refused = any(route in scope.get("path", "") for route in _FILE_ROUTES)
        await (PlainTextResponse("This app serves no files.", 403) if is_refused else app)(scope, receive, send)

    return serve


def assemble(
    explainer: Explainer, texts: Texts | None, labels: Labels | None, findings: Findings | str | os.PathLike[str] | None
) -> App:
    """The three tabs. With neither texts nor findings, as on a Space, there is only the first."""
    if texts is None and labels is not None:
        raise ValueError("There are labels but no texts. Pass the texts that they belong to.")
    if texts is None:
        examples = as_texts(explainer.train.texts) if explainer.train and explainer.train.texts else []
    else:
        examples = explainer.classifier.as_texts(texts)
        checked_labels(explainer.classifier, examples, labels)  # so that a mistake shows now, and not in a repair
    marks = open_marks(explainer, findings, texts, labels, can_search=bool(examples))
    can_repair = bool(examples)
    if marks is not None:  # the texts that show a cue at work are the best to begin with
        found = marks.read()
        cues = [row for row in rows_of(found) + rows_of(found.evidence) if row.cue is not None]
        examples = [*(cues[0].examples if cues else []), *examples]

    with App(title="hf_concepts", analytics_enabled=False) as app:
        panel(view("heading", title_of(explainer.model.config.source or {})))
        with gr.Tab("Try a text"):
            Playground(app, explainer, examples)
        if marks is not None:
            app.findings_file = str(marks.file)
            with gr.Tab("Review the findings") as tab:
                Review(explainer.classifier, marks, [app.load, tab.select])
            with gr.Tab("Repair") as tab:
                workshop = Workshop(explainer, marks, texts, labels, can_repair)
                workshop.lay_out(examples, [app.load, tab.select])
    return app
