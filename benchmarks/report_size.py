"""The report's size and CPU time as the texts grow, with 100 classes and 200 concepts.

    python benchmarks/report_size.py

The states are synthetic, so no classifier runs. It fails if a page reaches 5 MB.
"""

import argparse
import sys
import time
import warnings

import numpy as np
import torch

import hf_concepts as hc
from hf_concepts.data.activations import Clauses
from hf_concepts.report.contents import report_contents
from hf_concepts.report.page import report_html
from hf_concepts.report.sample import Sample

CLASSES, CONCEPTS, WIDTH, WORDS = 100, 200, 768, 60
LIMIT = 5_000_000


def head(states: torch.Tensor) -> torch.Tensor:
    return states[:, :CONCEPTS].reshape(len(states), -1, CLASSES).sum(1)


def synthetic(count: int, seed: int) -> hc.Activations:
    """Texts of one topic each, with some of its words among common ones. A tenth have a random label."""
    rng = np.random.default_rng(seed)
    topics = rng.integers(CONCEPTS, size=count)
    hidden = 0.02 * rng.standard_normal((count, WIDTH), dtype=np.float32)
    hidden[np.arange(count), topics] = rng.uniform(1, 3, count)
    own = topics[:, None] * 20 + rng.integers(20, size=(count, WORDS))
    words = np.where(rng.random(own.shape) < 0.2, own, CONCEPTS * 20 + rng.zipf(1.3, own.shape) % 5000)
    labels = np.where(rng.random(count) < 0.1, rng.integers(CLASSES, size=count), topics % CLASSES)
    texts = [" ".join(f"w{word}" for word in row) for row in words.tolist()]
    data = hc.Activations(hidden, head(torch.from_numpy(hidden)), texts, labels)
    rows, spans = torch.arange(count), torch.tensor([(0, len(text)) for text in texts])  # each text is one clause
    sizes = torch.full((count,), WORDS)
    data.clauses = Clauses(rows, spans, texts, sizes, data.hidden, data.hidden, data.logits, sizes)
    return data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, nargs="+", default=[10_000, 100_000])
    counts = parser.parse_args().texts
    with warnings.catch_warnings(action="ignore"):
        model = hc.fit(synthetic(3000, seed=0), n_concepts=CONCEPTS)
        evaluation = hc.score(model, synthetic(2000, seed=1), head, encoder=False)
    first = None
    for count in counts:
        sample, start = Sample.given(synthetic(count, seed=2)), time.process_time()
        size = len(report_html(report_contents(model, sample, evaluation)).encode())
        seconds = time.process_time() - start
        first = first or seconds
        print(f"{count:>9,} texts: {size / 1e6:.2f} MB, {seconds:.1f} s of CPU, {seconds / first:.1f} times the first")
        if size >= LIMIT:
            sys.exit("The page is too large.")


if __name__ == "__main__":
    main()
