"""How the CPU time and the memory of both metrics grow with the texts, through `evaluate.load`.

    python benchmarks/metrics.py

The activations are random: 20 dense concepts, the worst case for SentenceSim, with embeddings of width 384.
It fails if the time for a text more than doubles from the smallest size to the largest.
"""

import argparse
import sys
import time
import tracemalloc

import evaluate
import numpy as np

import hf_concepts  # noqa: F401  # makes the two names known


def measure(metric, n_texts, repeats):
    """The best CPU seconds, and the peak of NumPy's memory as a multiple of the embeddings' own."""
    rng = np.random.default_rng(0)
    inputs = {"activations": rng.random((n_texts, 20)), "embeddings": rng.normal(size=(n_texts, 384))}
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        metric.compute(**inputs)
        seconds.append(time.process_time() - start)
    tracemalloc.start()
    metric.compute(**inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds), peak / inputs["embeddings"].nbytes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[12_500, 25_000, 50_000, 100_000])
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    print("| Metric | Texts | CPU seconds | Time for a text, against the smallest size | Peak memory / embeddings |")
    print("|---|--:|--:|--:|--:|")
    linear = True
    for name in ("conceptsim", "sentencesim"):
        metric, first = evaluate.load(name), None
        for size in sorted(options.sizes):
            seconds, memory = measure(metric, size, options.repeats)
            first = first or seconds / size
            print(f"| {name} | {size:,} | {seconds:.2f} | {seconds / size / first:.2f} | {memory:.1f} |", flush=True)
        linear &= seconds / size / first <= 2
    sys.exit(0 if linear else "The time grows faster than the texts.")


if __name__ == "__main__":
    main()
