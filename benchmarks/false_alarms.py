"""How often each test raises an alarm on data with nothing to find, with and without copies of texts.

    python benchmarks/false_alarms.py DATA CLASSIFIERS

The folders are those of faulty.py. The texts, states, labels and logits are those of its sound news classifier, and
each trial breaks the tie that a test looks for. A trial has a false alarm if any row of the result is significant.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from faulty import faulty, rows_of
from gate import noise_of, simulated
from timing import record

import hf_concepts as hc
from hf_concepts.explain.editing import edit_result
from hf_concepts.findings.confusions import concept_rows
from hf_concepts.findings.drift import drift
from hf_concepts.findings.errors import errors_by_concept
from hf_concepts.modeling.reading import Reading

TRIALS, N_TEXTS, TERMS = 200, 600, hc.IDENTITY_TERMS[:6]
data, classifiers = map(Path, sys.argv[1:3])
news = rows_of(data, "clean-news", "audit")
pool = faulty("clean-news", data, classifiers).read(news["text"], news["label"], cache_dir=classifiers / "states")
model, logits_of = hc.fit(pool, "kmeans"), dict(zip(pool.texts, pool.logits.numpy(), strict=True))


def repeated(rows: np.ndarray, rng: np.random.Generator, copies: bool) -> np.ndarray:
    """With copies, four texts in ten come more than once, and a few up to 30 times."""
    return np.repeat(rows, rng.zipf(2, len(rows)).clip(max=30)) if copies else rows


def sample(rng: np.random.Generator, copies: bool, count: int = N_TEXTS) -> np.ndarray:
    return repeated(rng.choice(len(pool), count, replace=False), rng, copies)


def with_noise(rows: np.ndarray, rng: np.random.Generator) -> hc.Activations:
    """A version of the classifier that is as good as any other made here."""
    data = pool.select(rows)
    data.logits += torch.tensor(rng.normal(size=pool.logits.shape)[rows])
    return data


def unrelated(rng: np.random.Generator, copies: bool) -> hc.Activations:
    """The real mistakes, with the concepts of other texts."""
    data = pool.select(rows := sample(rng, copies))
    data.hidden = pool.hidden[rng.permutation(len(pool))[rows]]
    return data


def noisy_function(rng: np.random.Generator) -> hc.Classifier:
    """The classifier with noise of its own. An edited text gets only noise, so no term has an effect."""
    noise = noise_of(rng, len(pool.classes))
    return simulated(lambda text: logits_of.get(text, 0) + noise(text), pool.classes)


def swapped(rng: np.random.Generator, copies: bool) -> bool:
    noise = noise_of(rng, len(pool.classes))
    texts = [pool.texts[row] for row in sample(rng, copies, 80)]
    return hc.swap_test(simulated(noise, pool.classes), texts, TERMS, max_texts=64)["significant"].any()


def drifted(rng: np.random.Generator, copies: bool) -> bool:
    rows = rng.permutation(len(pool))
    sets = (pool.select(repeated(part, rng, copies)) for part in (rows[:300], rows[300:]))
    return drift(*(Reading(model, each) for each in sets))["significant"].any()


def drifted_in_traffic(rng: np.random.Generator, copies: bool) -> bool:
    """Both sets are drawn from one stream, in which some texts are common."""
    weights = rng.zipf(2, len(pool)).clip(max=300) if copies else np.ones(len(pool))
    sets = (pool.select(rng.choice(len(pool), size, p=weights / weights.sum())) for size in (300, 3000))
    return drift(*(Reading(model, each) for each in sets))["significant"].any()


def edited(rng: np.random.Generator, copies: bool) -> bool:
    rows = sample(rng, copies)
    return edit_result(with_noise(rows, rng), with_noise(rows, rng).logits).p_value < 0.05


def differed(rng: np.random.Generator, copies: bool) -> bool:
    rows = sample(rng, copies)
    texts, groups = [pool.texts[row] for row in rows], rng.integers(3, size=len(pool))[rows]
    result = hc.diff(noisy_function(rng), noisy_function(rng), texts, pool.labels[rows], groups=groups, terms=TERMS)
    return result.verdict == "worse"


TESTS = {
    "errors": lambda rng, copies: errors_by_concept(Reading(model, unrelated(rng, copies)))["significant"].any(),
    "confusions": lambda rng, copies: concept_rows(Reading(model, unrelated(rng, copies)))["significant"].any(),
    "drift": drifted,
    "drift, from one stream": drifted_in_traffic,
    "try_edit": edited,
    "swap_test": swapped,
    "diff": differed,
}
warnings.simplefilter("ignore")
rates = {
    name: {
        title: float(np.mean([test(np.random.default_rng(seed), copies) for seed in range(TRIALS)]))
        for title, copies in (("distinct", False), ("with_copies", True))
    }
    for name, test in TESTS.items()
}
record("false_alarms", {"trials": TRIALS, "level": 0.05, "rates": rates})
