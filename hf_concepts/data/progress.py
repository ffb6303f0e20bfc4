"""Progress on stderr. A job has one bar, and the work inside it reports at that bar's end."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, Token
from typing import Any

from huggingface_hub.utils import tqdm

_STAGE = "stage"
# Stages differ in length, so they give no rate and no time left.
_STAGES = "{desc}: {n_fmt}/{total_fmt} stages |{bar}| {elapsed}{postfix}"
_INNER = "{desc} {n_fmt}/{total_fmt}, {remaining} left"

_open: ContextVar[Any] = ContextVar("bar", default=None)
Listener = Callable[[str, int, int], None]  # takes a description, how much is done, and the total
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


class Progress:
    """Counts to `total`. Its bar appears once the work has taken a second; `disable_progress_bars` turns it off."""

    def __init__(self, description: str, total: int, unit: str) -> None:
        self.n, self._description, self._total, self._start = 0, description, total, time.monotonic()
        self._token: Token[Any] | None = None
        self._bar, self._is_inner = _open.get(), _open.get() is not None
        if not self._is_inner:
            layout = _STAGES if unit == _STAGE else None
            timing = {"delay": 1, "mininterval": 0.5, "miniters": 0}
            self._bar = tqdm(desc=description, total=total, unit=unit, leave=False, bar_format=layout, **timing)

    def update(self, count: int = 1) -> None:
        self.n += count
        if (listener := _listener.get()) is not None:
            listener(self._description, self.n, self._total)
        if self._is_inner:
            elapsed = time.monotonic() - self._start
            meter = tqdm.format_meter(self.n, self._total, elapsed, prefix=self._description, bar_format=_INNER)
            self._bar.set_postfix_str(meter, False)
        self._bar.update(0 if self._is_inner else count)

    def close(self) -> None:
        self._bar.set_postfix_str("", False) if self._is_inner else self._bar.close()

    def __enter__(self) -> "Progress":
        self._token = _open.set(self._bar)
        return self

    def __exit__(self, *_: object) -> None:
        if self._token is not None:
            _open.reset(self._token)
        self.close()


def progress(description: str, total: int, unit: str = _STAGE) -> Progress:
    """The progress of `total` units of work, or by default of a job's stages."""
    return Progress(description, total, unit)


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    """Tell `listener` of all the progress that this thread makes, whether or not bars are shown."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
