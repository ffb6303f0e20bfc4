"""Fonts that have the letters of users' text."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font


def text_style(texts: Iterable[str]) -> dict[str, Any]:
    """Arguments that draw these texts as they are: never as mathematics, and in installed fonts that have them."""
    default = FontProperties()
    families = list(default.get_family())
    missing = {ord(letter) for text in texts for letter in text if letter.isprintable()}
    missing -= _letters(font_manager.findfont(default))
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name):
        regular = (font.style, font.weight, font.stretch) == ("normal", 400, "normal")
        real = not font.name.startswith("Last Resort")  # which has a box for every letter
        if missing and regular and real and font.name not in families and (found := missing & _letters(font.fname)):
            families.append(font.name)
            missing -= found
    return {"family": families, "parse_math": False, "usetex": False}


@cache
def _letters(path: str) -> frozenset[int]:
    return frozenset(FT2Font(path).get_charmap())
