"""How many of the top suspects are the labels that were flipped.

    python benchmarks/suspects.py DATA CLASSIFIERS [news | more-news]

The folders are those of classifiers.py. In each trial 5% of 2,000 AG News test labels become another class at random.
"""

import sys
from pathlib import Path

import numpy as np
from classifiers import shuffled, tuned
from timing import record

import hf_concepts as hc

N_TEXTS, FLIPPED, TRIALS = 2000, 0.05, 20


def news(data: Path, classifiers: Path, name: str = "news") -> tuple[hc.Classifier, hc.Activations]:
    classifier, rows = tuned(name, data, classifiers), shuffled(data, "ag_news", "test")[:N_TEXTS]
    return classifier, classifier.read(rows["text"], rows["label"], cache_dir=classifiers / "states")


if __name__ == "__main__":
    name = sys.argv[3] if sys.argv[3:] else "news"
    classifier, states = news(*map(Path, sys.argv[1:3]), name)
    explainer, true = hc.Explainer(hc.fit(states, "kmeans"), classifier), states.labels.numpy().copy()
    count, found, unranked = round(FLIPPED * N_TEXTS), [], []
    for seed in range(TRIALS):
        rng, labels = np.random.default_rng(seed), true.copy()
        flipped = rng.choice(N_TEXTS, count, replace=False)
        labels[flipped] = (labels[flipped] + rng.integers(1, 4, count)) % 4
        noisy = hc.Activations(states.hidden, states.logits, states.texts, labels, classes=states.classes)
        hits = explainer.suspect_labels(noisy)["row"].isin(flipped)
        found.append(hits[:count].sum() / count)
        unranked.append(hits.mean())
    results = {"texts": N_TEXTS, "flipped": count, "trials": TRIALS}
    results |= {"accuracy": float(np.mean(states.predictions.numpy() == true)), "among_top_suspects": np.mean(found)}
    record(f"suspects_{name}", results | {"worst_trial": min(found), "among_all_disagreements": np.mean(unranked)})
