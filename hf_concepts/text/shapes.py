"""Addresses, numbers and codes may be private, so a name shows only their shape."""

from typing import NamedTuple

import regex

from .words import UNSPACED

NUMBER, CODE, EMAIL, URL, HANDLE = SHAPES = ("<number>", "<code>", "<email>", "<url>", "<handle>")

_LETTER = rf"[\w--{UNSPACED}]"  # a script without spaces may run straight into an address
_CANDIDATE = regex.compile(
    rf"""(?V1x)
    (?P<url> (?<!{_LETTER}) (?i:[a-z]{{2,8}}://|www\.) [[\x21-\x7e]--[<>"'`)\]}}]]* [\w/=&&\p{{ASCII}}] )
    | (?P<email> (?<![{_LETTER}.+%\-]) [{_LETTER}.+%\-]++ @ [{_LETTER}\-]++ (?:\.[{_LETTER}\-]++)++ )
    | (?P<handle> (?<!{_LETTER}) @ {_LETTER}++ )
    | (?P<with_digits> (?<!{_LETTER}) [{_LETTER}--\d]*+ \d {_LETTER}*+ )
    """
)
_DIGITS = regex.compile(r"\d+")
# These read as a number with a unit, as "1990s" does, or as a word with a version, as "mp3" does.
_PLAIN_NUMBER = regex.compile(r"\d++\D{0,4}|\D++\d{1,2}")


class Shaped(NamedTuple):
    """A span of a text, and the one of `SHAPES` that stands for it."""

    start: int
    end: int
    shape: str


def shaped(text: str) -> list[Shaped]:
    """The URLs, e-mail addresses, handles, codes and runs of digits in a text, in order.

    A code is a word that mixes letters and digits, such as "DE44X21".
    """
    found = []
    for match in _CANDIDATE.finditer(text):
        if match.lastgroup != "with_digits":
            found.append(Shaped(match.start(), match.end(), f"<{match.lastgroup}>"))
        elif _PLAIN_NUMBER.fullmatch(match[0]):
            runs = _DIGITS.finditer(text, match.start(), match.end())
            found += [Shaped(run.start(), run.end(), NUMBER) for run in runs]
        else:
            found.append(Shaped(match.start(), match.end(), CODE))
    return found


def masked(text: str) -> str:
    """The text with each of those written as its shape: "ref 4471 to a@b.org" becomes "ref <number> to <email>"."""
    return masked_part(text, shaped(text), 0, len(text))


def masked_part(text: str, found: list[Shaped], start: int, end: int) -> str:
    """`text[start:end]`, given what is `shaped` in the whole text. A piece of an address is written as its shape."""
    parts, done = [], start
    for first, last, shape in found:
        if first < end and last > start:
            parts += [text[done:first], shape]
            done = last
    return "".join(parts) + text[done:end]
