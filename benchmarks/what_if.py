"""How well `what_if` predicts the effect of people's own rewrites, by CEBaB's protocol.

    python benchmarks/what_if.py DATA MODELS [stars sst2] [--pairs N] [--cache FOLDER]

DATA and MODELS are the folders of classifiers.py. The concepts are defined from the aspect columns of
`train_exclusive`, which holds no two versions of one review, and the pairs are those of `validation`.
"""

import argparse
from pathlib import Path

import cebab
import classifiers
import numpy as np
from sklearn.linear_model import LogisticRegression
from timing import record

import hf_concepts as hc
from hf_concepts.modeling.reading import clauses_of


def probabilities(data):
    return data.task.probabilities(data.logits).numpy()


def by_edits(explainer, data, pairs):
    """It sees the first text, the aspect and its new value."""
    effects = np.zeros((len(pairs), len(explainer.classifier.classes)))
    for (aspect, value), own in pairs.groupby(["aspect", "value"]):
        firsts, place = np.unique(own["first"], return_inverse=True)
        result = explainer.what_if(data.select(firsts), remove=[aspect], add=[f"{aspect}={value}"])
        effects[own.index] = (result.after - result.before)[place]
    return effects


def by_s_learner(train, targets, rows, pairs):
    """A logistic regression from a text's true aspects to the classifier's probabilities."""

    def coded(table):
        return np.stack([table[a] == v for a in cebab.ASPECTS for v in ("Positive", "Negative", "unknown")], 1)

    count = targets.shape[1]
    model = LogisticRegression(max_iter=1000)
    model.fit(coded(train).repeat(count, 0), np.tile(np.arange(count), len(train)), targets.flatten())
    before = rows.loc[pairs["first"], cebab.ASPECTS].reset_index(drop=True)
    after = before.assign(**{a: before[a].mask(pairs["aspect"] == a, pairs["value"]) for a in cebab.ASPECTS})
    return model.predict_proba(coded(after)) - model.predict_proba(coded(before))


def errors(guess, true):
    sizes = np.linalg.norm(guess, axis=1), np.linalg.norm(true, axis=1)
    return {
        "l2": np.linalg.norm(guess - true, axis=1).mean(),
        "cosine": (1 - (guess * true).sum(1) / np.maximum(sizes[0] * sizes[1], 1e-30)).mean(),
        "norm": abs(sizes[0] - sizes[1]).mean(),
    }


def measure(classifier, train, rows, n_pairs=None, cache=None):
    pairs = cebab.pairs(rows).sample(frac=1, random_state=0)[:n_pairs].reset_index(drop=True)
    explainer = hc.define(classifier, train["text"], columns=train[cebab.ASPECTS], cache_dir=cache)
    data = classifier.read(list(rows["text"]), cache_dir=cache)
    clauses_of(data, classifier, cache)
    real, seen = probabilities(data), train.drop_duplicates("text").set_index("text").loc[explainer.train.texts]
    guesses = {
        "what_if": by_edits(explainer, data, pairs),
        "s_learner": by_s_learner(seen, probabilities(explainer.train), rows, pairs),
        "zero": np.zeros((len(pairs), real.shape[1])),
    }
    true = real[pairs["second"]] - real[pairs["first"]]
    found = {name: {k: round(float(v), 4) for k, v in errors(guess, true).items()} for name, guess in guesses.items()}
    ratio = found["what_if"]["l2"] / min(found["s_learner"]["l2"], found["zero"]["l2"])
    detection = {concept.name: concept.detection for concept in explainer.concepts}
    return {"pairs": len(pairs), "ratio": round(ratio, 4), **found, "detection": detection}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("names", nargs="*", default=["stars", "sst2"])
    parser.add_argument("--pairs", type=int, help="a sample of the 3,898")
    parser.add_argument("--cache")
    args = parser.parse_args()
    train, rows = cebab.splits(args.data)
    for name in args.names:
        stock = name == "sst2"
        classifier = (
            hc.Classifier.from_pretrained(classifiers.SST2)
            if stock
            else classifiers.tuned(name, args.data, args.models)
        )
        record(f"what_if_{name}", measure(classifier, train, rows, args.pairs, args.cache))
