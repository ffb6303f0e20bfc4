"""Dataclasses whose costly fields are worked out when they are first read."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self


class Deferred:
    """A field that may be deferred must have no plain default, which would be found on the class."""

    @classmethod
    def deferring(cls, later: Mapping[tuple[str, ...], Callable[[], Mapping[str, Any]]], **known: Any) -> Self:
        """An instance with the `known` fields. `later` has, for each group of other fields, what gives them."""
        made = object.__new__(cls)
        vars(made).update(known, _later={name: work for names, work in later.items() for name in names})
        return made

    if not TYPE_CHECKING:  # a type checker would then allow any name

        def __getattr__(self, name: str) -> Any:
            if name not in vars(self).get("_later", ()):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            vars(self).update(self._later[name]())
            return vars(self)[name]

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle holds every field, and not the classifier."""
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
