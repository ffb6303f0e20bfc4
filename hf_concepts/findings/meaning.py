"""Whether words have to do with a class, as judged by a sentence encoder that was not tuned on the task."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import regex

from ..data.arrays import Array
from ..data.task import Task
from ..scoring.similarity import embed

# Words that give an opinion or show a feeling. An encoder sets few of them near a name such as "positive".
_FEELING = """
    good great excellent amazing wonderful delicious friendly beautiful love enjoyed recommend perfect best nice happy
    fun glad excited thanks wow pleasant comfortable helpful fresh impressive reliable easy worth elegant charming
    attentive lively clean quick cheap fine interesting hope proud positive outstanding exceptional superb stellar
    brilliant favorite special decent polite courteous cozy sturdy gripping masterpiece congrats yay cute smart welcome
    bad terrible awful worst rude disappointing bland dirty slow overpriced boring mediocre hate poor broken sad angry
    afraid sorry annoying disgusting useless lacking failed waste avoid problem noisy cold stale unfortunately wrong
    difficult uncomfortable ignored complain average negative subpar lousy meh dull flimsy soggy greasy dry weak mess
    junk pathetic ridiculous overrated incompetent shame lol haha funny joke stupid idiot fuck shit bitch liar ugly
    crazy evil hypocrite sucks damn ass fool loser moron dumb kill hurt murder
"""
_HARMLESS = regex.compile(
    r"(?i)benign|safe|harmless|normal|ham|legit\w*|clean|ok|allow\w*|no[nt]?([\W_].*|hate|toxic)?"
)


class Meanings:
    """Unit vectors of words, about the mean of the texts' vocabulary. Without an encoder they are all zero.

    Args:
        encoder: As in `embed`, or False.
        classes: What each class means, in words.
    """

    def __init__(self, encoder: Any, vocabulary: Sequence[str], classes: Sequence[str]) -> None:
        feeling = _FEELING.split()
        said = [*vocabulary, *classes, *feeling]
        vectors = np.zeros((len(said), 1))
        if encoder is not False and vocabulary:
            try:
                vectors = embed(said, encoder)
            except OSError as error:
                warnings.warn(f"Ordinary words were not judged. {error.__cause__ or error}", stacklevel=6)
            vectors = vectors - vectors[: len(vocabulary)].mean(0)
        self.are_known = bool(vectors.any())
        self.words, self.classes, self.feelings = np.split(unit(vectors), [len(vocabulary), -len(feeling)])
        self._row = {word: row for row, word in enumerate(vocabulary)}

    def of(self, words: Iterable[str]) -> Array:
        """The vectors of those that are in the vocabulary."""
        return np.asarray(self.words[[self._row[word] for word in words if word in self._row]])


def flagged(classes: Sequence[str], task: Task) -> list[bool]:
    """Whether each class flags a text, as "attack" does beside "benign". Of two without names, the second does."""
    harmless = [bool(_HARMLESS.fullmatch(name)) for name in classes]
    harmless[0] |= len(classes) == 2 and classes[0].lower() in ("0", "label_0", "false")
    return [not own and (any(harmless) or task.is_multi_label) for own in harmless]


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9))
