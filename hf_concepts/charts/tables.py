"""DataFrames that know how to draw themselves. matplotlib is imported only to draw one."""

from typing import Any, ClassVar

from pandas.plotting import PlotAccessor

from ..data.brief import Brief, SafeFrame


class Table(SafeFrame):
    """A DataFrame whose `plot()` is the figure of its result. With arguments or a kind, `plot` is pandas' own.

    So is that of a selection which lacks one of the figure's columns.
    """

    _figure: ClassVar[str]  # a function of `drawings`
    _needs: ClassVar[frozenset[str]]

    @property
    def plot(self) -> PlotAccessor:
        return _Plot(self)


class _Plot(PlotAccessor):
    def __init__(self, table: Table) -> None:
        super().__init__(table)
        self._table = table

    def __call__(self, *args: Any, **options: Any) -> Any:
        if args or options or not self._table._needs <= set(self._table.columns):
            return super().__call__(*args, **options)

        from . import drawings

        return getattr(drawings, self._table._figure)(self._table)


class EffectTable(Table):
    _figure, _needs = "effects_figure", frozenset({"concept", "name", "label", "effect", "low", "high"})


class SwapTable(Table, Brief):
    _shown, _sign = ["term", "label", "effect", "low", "high", "n", "flagged"], ["flips"]
    _figure, _needs = "swaps_figure", frozenset({"term", "label", "effect", "low", "high", "flagged"})


class DriftTable(Table):
    _figure, _needs = "drift_figure", frozenset({"name", "change", "low", "high", "significant"})


class ErrorTable(Table):
    _figure, _needs = "errors_figure", frozenset({"name", "error_rate", "low", "high", "significant"})
