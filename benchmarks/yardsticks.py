"""Measure the fast preset on reference states, with no language model in the loop.

    python benchmarks/yardsticks.py scores FOLDER... --out benchmarks/results/fast_scores.json
    python benchmarks/yardsticks.py ablation FOLDER... --seeds 2 --out benchmarks/results/fast_ablation.json
    python benchmarks/yardsticks.py paper FOLDER...
    python benchmarks/yardsticks.py scaling FOLDER --out benchmarks/results/fast_scaling.json

A folder of reference states holds:

    hidden.safetensors      `train` and `test`: the states, [n, d]
    head.safetensors        the state dict of the rest of the classifier: a `Linear`, or
                            `Sequential(Linear, ReLU, Linear)`
    texts.parquet           `split` ("train" or "test") and `text`, in the order of the states
    embeddings.safetensors  optional, to save time: the sentence encoder's output for `test`, and for
                            `validation`, the rows of `validation_rows`

`scores` fits on the train rows and scores on the test rows; `paper` does so once with that preset.
`ablation` never reads the test rows: it scores
on a slice of the train rows. `scaling` fits on memory-mapped files of jittered copies of the train rows.
Cost is one thread's CPU time for `hc.fit` without texts, over that of a 500 × 768 × 1,536 product.
"""

import argparse
import json
import tempfile
import time
import warnings
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

import hf_concepts as hc
from hf_concepts.methods import clusters, whitening
from hf_concepts.methods.states import classifsae_fast as fast
from hf_concepts.scoring.similarity import embed
from hf_concepts.scoring.stability import stability

SCORES = [
    "n_alive",
    "recovery_accuracy",
    "flip_rate",
    "live_flip_rate",
    "conceptsim",
    "concepts_per_text",
    "variance_explained",
    "coverage",
]


def random_directions(points, groups, count, generator):
    return F.normalize(torch.randn(count, points.shape[1], generator=generator))


# Each variant takes one thing away: options of `hc.fit`, and (module, name) for what is no option.
VARIANTS = {
    "default": {},
    "decision axes at a hundredth of their weight": {(whitening, "DECISION_WEIGHT"): whitening.DECISION_WEIGHT / 100},
    "no whitening": {(whitening, "WHITENING"): 0.0},
    "random starts": {(fast, "starting_directions"): random_directions},
    "plain k-means starts": {(clusters, "SURPLUS"): 1},
    "concepts in proportion to class size": {(clusters, "SIZE_POWER"): 1.0},
    "starting bias 0": {(fast, "START_BIAS"): 0.0},
    "k = 10": {"k": 10},
    "no overlap loss": {"overlap_weight": 0.0},
    "no label loss": {"label_weight": 0.0},
    "hard labels": {(fast, "SHARPNESS"): 1e4},
    "no row weights": {(fast, "CLOSENESS"): 0.0},
    "no gains": {(fast, "GAIN_PACE"): 0.0},
    "no input noise": {(fast, "NOISE_ROWS"): 0},
    "no rate loss": {"rate_weight": 0.0},
}


def validation_rows(n):
    """The train rows to score on, and those left to fit on."""
    order = torch.randperm(n, generator=torch.Generator().manual_seed(0))
    return order.tensor_split([min(2000, n // 4)])


def load_tail(folder):
    weights = {name: value.float() for name, value in load_file(folder / "head.safetensors").items()}
    if "weight" in weights:
        return lambda hidden: F.linear(hidden, **weights)
    first, last = ((weights[f"{i}.weight"], weights[f"{i}.bias"]) for i in (0, 2))
    return lambda hidden: F.linear(F.linear(hidden, *first).relu(), *last)


def load(folder, split):
    """What to fit on, what to score on, the tail, and the scored texts' embeddings."""
    hidden, tail = load_file(folder / "hidden.safetensors"), load_tail(folder)
    texts = pd.read_parquet(folder / "texts.parquet").groupby("split")["text"].apply(list)
    if split == "test":
        fitted, scored, scored_texts = hidden["train"], hidden["test"], texts["test"]
    else:
        held, rest = validation_rows(len(hidden["train"]))
        fitted, scored, scored_texts = hidden["train"][rest], hidden["train"][held], [texts["train"][i] for i in held]
    cache = folder / "embeddings.safetensors"
    embeddings = load_file(cache)[split] if cache.exists() else embed(scored_texts)
    return *(hc.Activations(h, tail(h.float())) for h in (fitted, scored)), tail, embeddings


def product_seconds():
    left, right = torch.randn(500, 768), torch.randn(768, 1536)
    left @ right
    start = time.process_time()
    for _ in range(10):
        left @ right
    return (time.process_time() - start) / 10


def timed_fit(data, **options):
    """The model, and its cost in products."""
    unit, start = product_seconds(), time.process_time()
    model = hc.fit(data, device="cpu", **options)
    return model, (time.process_time() - start) / unit


def measure(fitted, scored, tail, embeddings, seeds, changes, first_seed=0):
    runs, codes = [], []
    with ExitStack() as stack:
        for key, value in changes.items():
            if isinstance(key, tuple):
                stack.enter_context(mock.patch.object(*key, value))
        for seed in range(first_seed, first_seed + seeds):
            model, cost = timed_fit(fitted, seed=seed, **{k: v for k, v in changes.items() if isinstance(k, str)})
            evaluation = hc.score(model, scored, tail=tail, encoder=embeddings)
            highest = evaluation.per_concept["activation_rate"].max()
            runs.append({name: evaluation.summary[name] for name in SCORES} | {"highest_rate": highest, "cost": cost})
            codes.append(model.encode_all(scored.hidden))
    frame = pd.DataFrame(runs).astype(float)
    steady = float(stability(codes).mean()) if seeds > 1 else None
    return frame.mean().round(4).to_dict() | {"stability": steady and round(steady, 4)}


def scaling(folder, size):
    hidden, tail = load_file(folder / "hidden.safetensors")["train"].float(), load_tail(folder)
    logits, generator = tail(hidden), torch.Generator().manual_seed(0)
    rows = torch.randint(len(hidden), (size,), generator=generator)
    noise = 0.1 * hidden.std(0) * torch.randn(10_000, hidden.shape[1], generator=generator)
    with tempfile.NamedTemporaryFile() as file:
        for part in rows.split(len(noise)):
            file.write((hidden[part] + noise[: len(part)]).numpy().tobytes())
        file.flush()
        data = hc.Activations(np.memmap(file.name, np.float32, "r+", shape=(size, hidden.shape[1])), logits[rows])
        return {"cost": round(timed_fit(data)[1])}


def results(task, folder, seeds, variants):
    if task == "scaling":
        yield from ((str(size), scaling(folder, size)) for size in (10_000, 100_000, 1_000_000))
        return
    data = load(folder, "validation" if task == "ablation" else "test")
    if task == "paper":
        yield "paper", measure(*data, 1, {"preset": "paper"}, first_seed=42)
        return
    for name, changes in VARIANTS.items():
        if not changes or (task == "ablation" and name in variants):
            yield name, measure(*data, seeds, changes)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["scores", "paper", "ablation", "scaling"])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=3, choices=range(2, 11))
    parser.add_argument("--variants", nargs="+", default=list(VARIANTS), choices=list(VARIANTS), metavar="NAME")
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")  # the ablations are meant to be poor
    hc.fit(hc.Activations(torch.randn(200, 8), torch.randn(200, 2)), steps=2)  # so that no cost includes imports
    report = {"product_ms": round(1000 * product_seconds(), 1)}
    if args.task in ("scores", "ablation"):
        report["seeds"] = args.seeds
    for folder in args.folders:
        for name, row in results(args.task, folder, args.seeds, args.variants):
            report.setdefault(folder.name, {})[name] = row
            print(folder.name, name, row, flush=True)
    if args.out:
        args.out.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
