"""What the speed benchmarks share: CPU time on one thread, and their results files."""

import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

torch.set_num_threads(1)


def seconds(run: Callable[[], Any]) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def ratios(runs: dict[str, Callable[[], Any]], plain: Callable[[], Any], rounds: int) -> dict[str, float]:
    """Each run's median time in that of `plain`, which is timed before and after it, since a machine's speed drifts."""
    found: dict[str, list[float]] = {name: [] for name in runs}
    before = seconds(plain)
    for name in [*runs] * rounds:
        ours, after = seconds(runs[name]), seconds(plain)
        found[name].append(2 * ours / (before + after))
        before = after
    return {name: round(statistics.median(values), 2) for name, values in found.items()}


def record(name: str, results: dict[str, Any]) -> None:
    text = json.dumps(results, indent=2)
    (Path(__file__).parent / "results" / f"{name}.json").write_text(text + "\n")
    print(text)
