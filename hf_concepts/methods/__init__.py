"""The concept methods, one a file. Importing this package registers them."""

from . import classifsae

__all__ = ["classifsae"]
