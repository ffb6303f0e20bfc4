"""The app's HTML, from the macros of `templates/app.html`. Every value is escaped, so users' text stays text."""

import logging
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import gradio as gr
import jinja2

from ..charts.style import printable
from ..report import page

logger = logging.getLogger(__name__)

Updates = dict[Any, Any]  # new values by widget. The widgets that are left out stay as they are


def view(macro: str, *args: Any) -> str:
    return printable(str(getattr(_template().module, macro)(*args)))


def panel(html: str = "", **options: Any) -> gr.HTML:
    """A place for a `view`."""
    return gr.HTML(html, elem_classes="hc", apply_default_css=False, **options)


def guarded(handler: Callable[..., Updates], output: gr.HTML) -> Callable[..., Updates]:
    """`handler`, which on an error puts the message in `output` and changes nothing else."""

    @wraps(handler)  # Gradio reads the signature, to pass a progress bar or an event
    def run(*args: Any) -> Updates:
        try:
            return handler(*args)
        except Exception as error:
            if not isinstance(error, ValueError | OSError):
                logger.exception("The app could not answer.")
            return {output: view("problem", str(error) or type(error).__name__)}

    return run


@cache
def _template() -> jinja2.Template:
    loaders = [jinja2.PackageLoader(__package__), jinja2.PackageLoader(page.__package__)]
    return page.environment().overlay(loader=jinja2.ChoiceLoader(loaders)).get_template("app.html")
