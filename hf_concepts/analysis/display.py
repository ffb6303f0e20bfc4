"""What the printed forms of the audit's results share."""

import re

# Blue and orange, as CSS `rgb` arguments: told apart with any colour vision, on light and dark.
UP, DOWN = "0 114 178", "230 159 0"

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str, length: int = 300) -> str:
    """Text on one line, cut to `length`, with its control characters shown so that a terminal does not obey them."""
    line = " ".join(text.split())
    line = line if len(line) <= length else line[: length - 1] + "…"
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], line)
