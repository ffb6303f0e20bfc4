"""Words that the classifier reads as one thing, such as the days of the week."""

import pandas as pd
import torch
import torch.nn.functional as F
from sklearn.cluster import AgglomerativeClustering
from torch import Tensor

ALIKE = 0.55  # the mean cosine within a family: days, cities and brands lie above it, and mere synonyms below
_MOST_WORDS = 1000  # the commonest; a rarer word stays by itself


def families(words: list[str], states: Tensor) -> Tensor:
    """A number for each of some one-word spans, which the words of a family share. `states` are unit rows."""
    word_of = torch.from_numpy(pd.factorize(pd.Series([word.casefold() for word in words]))[0])
    counts = word_of.bincount()
    if len(counts) < 2:
        return word_of
    means = F.normalize(states.new_zeros(len(counts), states.shape[1]).index_add(0, word_of, states))
    # Each word counts once in the centre. Otherwise a frequent family would pull it in, and seem spread around it.
    centred = F.normalize(means - means.mean(0))
    common = counts.argsort(descending=True, stable=True)[:_MOST_WORDS]
    linkage = AgglomerativeClustering(None, metric="precomputed", linkage="average", distance_threshold=1 - ALIKE)
    joined = linkage.fit_predict((1 - centred[common] @ centred[common].T).clamp(min=0).numpy())
    family_of = torch.arange(len(counts)) + len(common)
    family_of[common] = torch.from_numpy(joined)
    return family_of[word_of]
