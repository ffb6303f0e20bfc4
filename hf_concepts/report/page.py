"""Plain data as HTML. Every value is escaped, so users' text stays text."""

import base64
import hashlib
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from ..charts.style import NEUTRAL, as_json, clipped, counted, fitted, percent, points, printable
from ..modeling.storage.headline import ADDED, DOUBTS, HEADLINE, LISTED, LISTED_TITLE, STATE_TITLE, formatted


def report_html(contents: dict[str, Any]) -> str:
    """The page for `report_contents`. What cannot be shown without texts, labels or scores says so in its place."""
    script = render("report.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return render(
        "report.html",
        **contents,
        script=Markup(script),
        json=Markup(as_json(contents["script_data"])),
        script_hash=digest,
    )


def render(template: str, **values: Any) -> str:
    """Fill a file of `templates/`."""
    return printable(environment().get_template(template).render(**values))


@cache
def environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "clipped": clipped,
        "counted": counted,
        "fitted": fitted,
        "percent": percent,
        "points": points,
    }
    environment.filters["item"] = lambda key, collection: collection[key]
    environment.globals |= {"neutral": NEUTRAL, "headline": HEADLINE, "formatted": formatted, "doubt_meanings": DOUBTS}
    environment.globals |= {"listed_scores": LISTED | ADDED, "listed_title": LISTED_TITLE, "state_title": STATE_TITLE}
    return environment
