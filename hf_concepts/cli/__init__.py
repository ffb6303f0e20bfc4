"""The `hf-concepts` command. Its modules import the library only once a command runs."""

import io
import sys
from importlib import import_module
from pkgutil import iter_modules

from .common import app, messages_on_stderr, say

for _module in iter_modules(__path__):  # each registers its commands with `app`
    import_module(f".{_module.name}", __name__)


def main() -> None:
    """Run a command. A mistake that the user can mend ends in one short message and the status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # Windows would take a code page that lacks most characters
    with messages_on_stderr():
        try:
            app()
        except (ValueError, TypeError, OSError, MemoryError, FloatingPointError, ModuleNotFoundError) as error:
            say(f"Error: {error}")
            sys.exit(1)
