"""What the printed forms of results share."""

import re

# Blue and orange, as CSS `rgb` arguments: told apart with any colour vision, on light and dark.
UP, DOWN = "0 114 178", "230 159 0"

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: object) -> str:
    """Text with its control characters and lone surrogates shown, so that it is safe to print."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def plain(text: str, length: int = 300) -> str:
    """Inert text on one line, cut to `length`."""
    line = " ".join(text.split())
    return inert(line if len(line) <= length else line[: length - 1] + "…")


def signed(change: float, is_score: bool = False) -> str:
    """A change with its sign: that of a probability in hundredths, and that of a score as it is."""
    if is_score:
        return f"{float(f'{change:.3g}'):+g}"
    return "0" if abs(change) < 0.0005 else f"{100 * change:+.{int(abs(change) < 0.0095)}f}"
