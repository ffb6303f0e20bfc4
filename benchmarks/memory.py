"""The peak private memory of a fit on 100,000 and on 1,000,000 cached states, each in a new process.

    python benchmarks/memory.py

The states are synthetic, of width 768, and take 3 GB in the temporary folder. Private memory is Linux's
RssAnon, sampled every 5 ms: it leaves out the mapped cache, whose pages the system can drop.
"""

import multiprocessing
import re
import tempfile
import threading
import time
from pathlib import Path

import torch
from timing import record

import hf_concepts as hc
from hf_concepts.files.cache import DiskStore, shard_rows

WIDTH, CLASSES, SIZES = 768, 4, (100_000, 1_000_000)


def private_megabytes() -> float:
    return int(re.findall(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def peak_of_fit(folder: str, count: int) -> dict[str, float]:
    fit, samples = hc.fit, [0.0]  # imports the library first
    start = private_megabytes()

    def watch() -> None:
        while True:
            samples.append(private_megabytes())
            time.sleep(0.005)

    threading.Thread(target=watch, daemon=True).start()
    hidden, logits, _ = DiskStore(folder, count, WIDTH, CLASSES).read()
    fit(hc.Activations(hidden, logits))
    return {"after_imports_mb": start, "peak_mb": max(samples)}


def write_states(folder: str, count: int) -> None:
    generator = torch.Generator().manual_seed(0)
    centres, head = torch.randn(20, WIDTH, generator=generator), torch.randn(WIDTH, CLASSES, generator=generator)
    store = DiskStore(folder, count, WIDTH, CLASSES)
    for rows in shard_rows(count):
        size = rows.stop - rows.start
        hidden = centres[torch.randint(20, (size,), generator=generator)] + torch.randn(
            size, WIDTH, generator=generator
        )
        store.put(rows, hidden, hidden @ head / 20, 0)


if __name__ == "__main__":
    results = {}
    for count in SIZES:
        with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
            write_states(folder, count)
            results[str(count)] = pool.apply(peak_of_fit, (folder, count))
    small, large = results.values()
    record("memory", results | {"ratio": large["peak_mb"] / small["peak_mb"]})
