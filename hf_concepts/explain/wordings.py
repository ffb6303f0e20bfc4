"""The ways in which some texts say a concept, as clauses that can be put into other texts."""

import numpy as np
import regex
import torch
from sklearn.feature_extraction.text import TfidfVectorizer

from ..modeling.reading import Reading
from ..text.edits import core

WORDINGS = 15  # of an added concept, that are tried in each text
MAX_WORDINGS = 100

_SENTENCE = regex.compile(r"(?s)\P{Ll}.*\p{Sentence_Terminal}")
_LEANS = regex.compile(r"(?i)\b(?:though|however|also|either|as well|at least|anyway|plus|only|still)\b|\btoo\W*$")
_SURE = 0.7  # of the strongest clause's activation
_MOST_COMPARED = 2000


def wordings(reading: Reading, concepts: list[int], count: int) -> dict[int, list[str]]:
    """For each concept, up to `count` plain clauses that say nothing else, from one end of its range to the other."""
    found = {concept: _spread(reading, _candidates(reading, concept, count), concept, count) for concept in concepts}
    for concept in (concept for concept, own in found.items() if not own):
        raise ValueError(
            f"No text at hand says {reading.concepts[concept].name!r}, so there are no words to add. Pass donors=, "
            "texts that say it."
        )
    return found


def _candidates(reading: Reading, concept: int, count: int) -> list[int]:
    """The concept's clauses that would mean the same in another text, as far as there are enough of them."""
    values, texts, n_held = (
        reading.spans.values[:, concept].tolist(),
        reading.spans.texts,
        reading.spans.holds.sum(1).tolist(),
    )
    kept = [index for index in reading.typical(concept, len(texts)) if core(texts[index])]
    kept = [index for index in kept if n_held[index] == 1] or kept
    least = _SURE * max((values[index] for index in kept), default=0)
    kept = [index for index in kept if values[index] >= least]
    for is_fit in (lambda text: not _LEANS.search(core(text)), _SENTENCE.fullmatch):
        fit = [index for index in kept if is_fit(texts[index])]
        kept = fit if len(fit) >= min(count, 5) else kept
    return kept[:: 1 + len(kept) // _MOST_COMPARED]


def _spread(reading: Reading, clauses: list[int], concept: int, count: int) -> list[str]:
    """Equal shares of the clauses by how the classifier reads them, and of each share the most commonly worded.

    Those that a detector is surest of would not do: they are alike, and often odd.
    """
    if not clauses:
        return []
    cores = [core(reading.spans.texts[index]) for index in clauses]
    pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4)).fit_transform(cores)
    merit = torch.tensor(pieces @ np.ravel(pieces.mean(0))) * reading.spans.values[clauses, concept]
    logits = reading.spans.logits[clauses] - reading.spans.logits[clauses].mean(0)
    order = (logits @ torch.linalg.svd(logits, full_matrices=False).Vh[0]).argsort(stable=True)
    return [cores[share[merit[share].argmax()]] for share in order.tensor_split(min(count, len(order)))]
