"""The sentence encoders that know what words mean, which the audited texts cannot tell."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ..classifier.embeddings import DEFAULT_ENCODER
from ..cues.styles import said
from ..data.arrays import Array
from ..scoring.similarity import embed
from ..text.pairs import Text

Embed = Callable[[Sequence[str]], Array]  # gives unit vectors

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_ENGLISH = 0.15  # the least share of English function words. English has about 0.4, and German 0.05


class Encoders(NamedTuple):
    """One for the texts and their words, and one to set words beside the names of classes."""

    texts: Embed
    names: Embed


def is_english(texts: Sequence[Text]) -> bool:
    words = [word for text in texts for word in said(text).lower().split()]
    return sum(word in ENGLISH_STOP_WORDS for word in words) >= _ENGLISH * len(words)


def encoders_for(texts: Sequence[Text], encoder: Any) -> Encoders | None:
    """The user's `encoder` for both jobs, or by default the best for each. None if there is none, or it is False.

    The English encoder keeps subjects apart more sharply. The multilingual one was trained on paraphrases, and so
    sets "great" near "positive", which the English one does not.
    """
    if encoder is False:
        return None
    chosen = [encoder] * 2
    if encoder is None:
        chosen = [DEFAULT_ENCODER if is_english(texts) else MULTILINGUAL, MULTILINGUAL]
    try:
        for own in chosen:
            embed(["text"], own)
    except OSError as error:
        warnings.warn(f"The cues were not judged. {error.__cause__ or error}", stacklevel=4)
        return None
    return Encoders(*(partial(embed, encoder=own) for own in chosen))
