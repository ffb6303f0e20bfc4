"""DataFrames that are safe to print, and one that prints only the columns that a person reads."""

from html import escape
from typing import Any, ClassVar

import pandas as pd

from ..text.display import inert, plain


class SafeFrame(pd.DataFrame):
    """The base of every table that we return. Printing it sends no escape code of a text to the terminal."""

    @property
    def _constructor(self) -> type["SafeFrame"]:
        return type(self)

    def to_string(self, *args: Any, **options: Any) -> str | None:
        """As in pandas, whose `repr` calls this, but with control characters spelt out."""
        text = super().to_string(*args, **options)
        return None if text is None else inert(text)


class Brief(SafeFrame):
    """It prints `_shown` and names the others. A selection that lacks a `_sign` of the whole table prints as usual."""

    _shown: ClassVar[list[str]]
    _sign: ClassVar[list[str]]

    def _brief(self) -> pd.DataFrame | None:
        if not {*self._shown, *self._sign} <= set(self.columns):
            return None
        shown = SafeFrame(self)[self._shown].round(3)
        return shown.map(lambda cell: plain(cell, 60) if isinstance(cell, str) else cell)

    def _footer(self) -> str:
        return "Also: " + ", ".join(inert(name) for name in self.columns if name not in self._shown)

    def __repr__(self) -> str:
        if (brief := self._brief()) is None:
            return str(super().__repr__())
        return f"{brief.to_string(max_rows=60, na_rep='') if len(brief) else 'None found.'}\n{self._footer()}"

    def _repr_html_(self) -> str | None:
        if (brief := self._brief()) is None:
            return super()._repr_html_()
        table = brief.to_html(max_rows=60, na_rep="") if len(brief) else "<p>None found.</p>"
        return f"{table}<p>{escape(self._footer())}</p>"
