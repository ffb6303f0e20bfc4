"""Giving concepts other names than their keywords: by hand, or by a function of their examples."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..data.progress import progress
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading
from .describing import told_apart

MAX_NAME = 80  # characters
_ROOM = 16  # of those are kept free in a model's name, for a word that tells it from another
N_EXAMPLES = 12
_POOL = 4 * N_EXAMPLES  # a concept's most typical passages, over which its examples are spread

Namer = Callable[[list[str]], str]


def rename(model: ConceptModel, names: Mapping[Any, str], named_by: str = "user") -> None:
    """Rename concepts, given by index or name, in the records and in the saved scores: all of them or none."""
    if not isinstance(names, Mapping):
        raise TypeError(f"names is {names!r:.60}. Map concepts to new names, as in {{3: 'late delivery'}}.")
    concepts = model.concepts
    for concept, name in names.items():
        if not isinstance(name, str):
            raise TypeError(f"The name for concept {concept!r} is {name!r:.60}. Give a string.")
        if not 0 < len(name.strip()) <= MAX_NAME or name.splitlines() != [name]:
            raise ValueError(f"{name!r:.100} cannot be a name. Give one line of 1 to {MAX_NAME} characters.")
        index = model.index_of(concept)
        concepts[index] = replace(concepts[index], name=name.strip(), named_by=named_by, name_score=None)
    taken = [concept.name for concept in concepts]
    for name in names.values():
        if taken.count(name.strip()) > 1:
            raise ValueError(f"Two concepts would be named {name.strip()!r}, so an edit could not tell them apart.")
    model.set_concepts(concepts)
    for row in (model.config.scores or {}).get("per_concept", []):
        row["name"] = taken[row["index"]]


def name_with(reading: Reading, namer: Namer, chosen: Sequence[int | str] | None = None) -> None:
    """Have `namer` name the `chosen` concepts from their examples; by default all that no user has named."""
    if not callable(namer):
        raise TypeError(f"namer is {namer!r:.60}. Pass a function from a list of texts to a name, or hc.ChatNamer().")
    model, concepts = reading.model, reading.concepts
    if chosen is None:
        chosen = [concept.index for concept in concepts if concept.alive and concept.named_by != "user"]
    indices = list(dict.fromkeys(map(model.index_of, chosen)))
    names, current, skipped = {}, [concept.name for concept in concepts], []
    with progress("Naming concepts", len(indices), "concept") as bar:
        for index in indices:
            pool = reading.passages(index, _POOL)
            examples = pool[:: max(1, len(pool) // N_EXAMPLES)][:N_EXAMPLES]
            if examples and (name := _tidied(namer(examples))):
                short = [word for word in concepts[index].keywords if len(word) <= _ROOM - 2]
                names[index] = current[index] = told_apart(name, short, current[:index] + current[index + 1 :])
            else:
                skipped.append(index)
            bar.update()
    rename(model, names, "model")
    if skipped:
        warnings.warn(f"Concepts {skipped} keep their names: no text has them, or the namer gave none.", stacklevel=3)


def _tidied(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"The namer returned {name!r:.60}. It must return a string.")
    return " ".join(name.split())[: MAX_NAME - _ROOM].strip()
