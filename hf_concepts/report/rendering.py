"""Filling the templates. Every value is escaped, so users' text stays text."""

import re
from functools import cache
from typing import Any

import jinja2
import regex

# What XML forbids, and the marks that would turn the text after them around.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202d\u202e]")


def render(template: str, **values: Any) -> str:
    """Fill a file of `templates/`."""
    return printable(_environment().get_template(template).render(**values))


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)


def clipped(text: object, length: int) -> str:
    """Text on one line, cut to `length` characters."""
    line = " ".join(str(text).split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def columns(text: str) -> int:
    """Roughly how many Latin letters wide a text is."""
    return len(text) + len(regex.findall(r"[\p{ea=W}\p{ea=F}]", text))


def fitted(text: str, width: int) -> str:
    """Text cut to about `width` Latin letters, for a figure, where nothing wraps."""
    return next(cut for length in range(width, 0, -1) if columns(cut := clipped(text, length)) <= width)


def percent(share: float | None) -> str:
    """A share as text that never rounds to all or nothing."""
    if share is None:
        return "n/a"
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.0%}" if share in (0, 1) else f"{share:.1%}"


def counted(count: int, noun: str = "") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}" if noun else f"{count:,}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"clipped": clipped, "counted": counted, "fitted": fitted, "percent": percent}
    return environment
