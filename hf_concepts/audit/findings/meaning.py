"""Whether words have to do with a class, as judged by a sentence encoder that was not tuned on the task."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.arrays import Array
from ...scoring.similarity import embed

# Words that give an opinion or show a feeling. An encoder sets few of them near a name such as "positive".
_FEELING = """
    good great excellent amazing wonderful delicious friendly beautiful love enjoyed recommend perfect best nice happy
    fun glad excited thanks wow pleasant comfortable helpful fresh impressive reliable easy worth elegant charming
    attentive lively clean quick cheap fine interesting hope proud positive bad terrible awful worst rude disappointing
    bland dirty slow overpriced boring mediocre hate poor broken sad angry afraid sorry annoying disgusting useless
    lacking failed waste avoid problem noisy cold stale unfortunately wrong difficult uncomfortable ignored complain
    average negative lol haha funny joke stupid idiot fuck shit bitch liar ugly crazy evil
"""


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


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9))
