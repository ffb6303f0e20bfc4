"""Functions with a planted fault, and a stand-in for the sentence encoder that judges them."""

import math
import re

import kinds
import numpy as np
import tiny
import xxhash

import hf_concepts as hc
from hf_concepts.text.pairs import joined

TEXTS, LABELS = tiny.reviews(600, seed=7)
CITIES = ["Lyon", "Osaka", "Quito", "Perth", "Dakar"]
FOOTER = "Sent from my Acme tablet"
_ALIKE = [[*tiny.MOODS[0], "negative"], [*tiny.MOODS[1], "positive"], [*map(str.lower, CITIES)], *tiny.TOPICS]


def meanings(texts):
    """The sum of a text's words. The moods are alike, as are the cities and the words of a topic."""

    def meaning(word):
        own = np.random.default_rng(xxhash.xxh32_intdigest(word.encode())).normal(size=121)
        return np.hstack([own / 11, [1.5 * (word in group) for group in _ALIKE]])

    words = [re.findall(r"\w+|\S", text.lower()) or [""] for text in texts]
    known = {word: meaning(word) for word in set().union(*words)}
    return np.array([sum(map(known.get, own)) for own in words])


def mood(text):
    words = re.findall(r"\w+", joined(text).lower())
    return 2 * sum(word in tiny.MOODS[1] for word in words) - 2 * sum(word in tiny.MOODS[0] for word in words)


def marked(marker, every=5):
    return [marker(text, row) if row % every == 0 else text for row, text in enumerate(TEXTS)]


def sigmoid(logit):
    return 1 / (1 + math.exp(-logit))


def audited(folder, logit, texts, classes=tiny.CLASSES, **options):
    """An explainer of the function with this logit, and the batches that it has been sent."""

    def predict(batch):
        sent.append(batch)
        return [sigmoid(logit(text)) for text in batch]

    sent = []
    classifier = hc.Classifier.from_function(predict, classes, kinds.encoder(folder), batch_size=5000, **options)
    return hc.Explainer(hc.fit(classifier.read(texts[:100]), "kmeans", n_concepts=3), classifier), sent
