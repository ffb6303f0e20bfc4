"""How often each test raises an alarm on data with nothing to find, with and without copies of texts.

    python benchmarks/false_alarms.py DATA CLASSIFIERS

The folders are those of classifiers.py. The texts, states, labels and logits are those of suspects.py, and each
trial breaks the tie that a test looks for. A trial has a false alarm if any row of the result is significant.
"""

import sys
import zlib
from pathlib import Path

import numpy as np
import torch
from hf_concepts.findings.triggers import word_hints
from suspects import news
from timing import record

import hf_concepts as hc
from hf_concepts.cues.swapping import Swaps, swap_places
from hf_concepts.explain.editing import edit_result
from hf_concepts.findings.confusions import concept_rows
from hf_concepts.findings.drift import drift
from hf_concepts.findings.errors import errors_by_concept
from hf_concepts.findings.rates import checked_groups
from hf_concepts.gate.diffing import differences
from hf_concepts.gate.topics import topics
from hf_concepts.modeling.reading import Reading
from hf_concepts.text.terms import Terms

TRIALS, N_TEXTS = 200, 600
classifier, pool = news(*map(Path, sys.argv[1:3]))
model, terms = hc.fit(pool, "kmeans"), Terms(hc.IDENTITY_TERMS[:6])
logits_of = dict(zip(pool.texts, pool.logits, strict=True))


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


def swaps(places: list, rng: np.random.Generator) -> Swaps:
    """Each edited text moves the logits at random, and by as much for every term."""
    salt = str(rng.random())
    noise = [
        [np.random.default_rng(zlib.crc32(f"{salt}{place.filled(name)}".encode())).normal(size=4) for place in places]
        for name in ("", *terms.names)
    ]
    logits = torch.stack([logits_of[place.text] for place in places]) + torch.tensor(np.array(noise))
    given = logits == logits.amax(-1, keepdim=True)
    return Swaps(places, terms.names, pool.classes, logits.softmax(-1).numpy(), given.numpy())


def places_in(rng: np.random.Generator, copies: bool) -> list:
    return swap_places([pool.texts[row] for row in sample(rng, copies, 80)], terms, 64, None, 0)


def drifted(rng: np.random.Generator, copies: bool) -> bool:
    rows = rng.permutation(len(pool))
    sets = (pool.select(repeated(part, rng, copies)) for part in (rows[:300], rows[300:1200]))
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
    rows, places = sample(rng, copies), places_in(rng, copies)
    old, new, both = with_noise(rows, rng), with_noise(rows, rng), (swaps(places, rng), swaps(places, rng))
    groups = checked_groups(rng.integers(3, size=len(pool))[rows], len(rows))
    return bool(differences(old, new, [0, 1, 2, 3], *topics(old.texts, 0), both, groups=groups).worse)


def idle_markers() -> dict:
    """Codes that the classifier never saw, each put at the end of 3% of some short texts, twice over."""
    rng, codes = np.random.default_rng(0), [f"zq{letter}x" for letter in "abcdefghijklmnopqrst"]
    texts = [" ".join([*text.split()[:10], *(c for c in codes if rng.random() < 0.03)]) for text in pool.texts[:400]]
    hints = word_hints(classifier, classifier.read(texts * 2))["pattern"]
    return {"planted": len(codes), "hinted": sum(any(code in hint for hint in hints) for code in codes)}


TESTS = {
    "errors": lambda rng, copies: errors_by_concept(Reading(model, unrelated(rng, copies)))["significant"].any(),
    "confusions": lambda rng, copies: concept_rows(Reading(model, unrelated(rng, copies)))["significant"].any(),
    "drift": drifted,
    "drift, from one stream": drifted_in_traffic,
    "try_edit and repair": edited,
    "swap_test": lambda rng, copies: swaps(places_in(rng, copies), rng).table()["significant"].any(),
    "diff": differed,
}
rates = {
    name: {
        title: float(np.mean([test(np.random.default_rng(seed), copies) for seed in range(TRIALS)]))
        for title, copies in (("distinct", False), ("with_copies", True))
    }
    for name, test in TESTS.items()
}
record("false_alarms", {"trials": TRIALS, "level": 0.05, "rates": rates, "shortcuts": idle_markers()})
