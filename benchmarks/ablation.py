"""Removing each of 20 concepts through the tail, against rerunning the model once for each.

    python benchmarks/ablation.py NEWS

NEWS is a file of AG News. The decoder's one prefill is timed apart, and the ratio is given with and
without it. A rerun costs the same whichever concept is removed, so two are timed and scaled to 20.
"""

import argparse
import time
from typing import Any

import torch
from timing import record, seconds

import hf_concepts as hc
from hf_concepts.network.tails import PrefixTail

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--texts", type=int, default=100)
args = parser.parse_args()

data = hc.load_texts(args.data).shuffle(seed=0).take(args.texts)
texts = [" ".join(text.split()[:24]) for text in data["text"]]
prefill = 0.0
prepare = PrefixTail._prepare


def timed_prepare(*arguments: Any) -> Any:
    global prefill
    start = time.process_time()
    result = prepare(*arguments)
    prefill += time.process_time() - start
    return result


PrefixTail._prepare = timed_prepare  # type: ignore[method-assign]


@torch.no_grad()
def measure(classifier: hc.Classifier) -> dict[str, float]:
    found = classifier.activations(texts)
    model, tail = hc.fit(found, n_concepts=20), classifier.tail(texts)
    codes = model.encode(found.hidden)
    rows, concepts = codes.nonzero().T
    logits = {}

    def cheap() -> None:
        without = codes[rows].scatter(1, concepts[:, None], 0)
        logits["tail"] = tail(found.hidden[rows] + model.difference(found.hidden[rows], codes[rows], without), rows)

    def rerun(concept: int) -> None:
        with model.attach(classifier, {concept: 0.0}):
            logits[concept] = classifier.activations(texts).logits

    first, second = codes.count_nonzero(0).topk(2).indices.tolist()
    before, ours, after = seconds(lambda: rerun(first)), seconds(cheap), seconds(lambda: rerun(second))
    full = 10 * (before + after)
    gap = (logits["tail"][concepts == first] - logits[first][rows[concepts == first]]).abs().max()
    return {
        "concepts_per_text": len(rows) / len(texts),
        "speedup": full / (ours - prefill),
        "speedup_with_prefill": full / ours,
        "largest_gap": float(gap),
    }


MODELS = {
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": None,
    "EleutherAI/pythia-70m": data.features["label"].names,
}
results = {name: measure(hc.Classifier.from_pretrained(name, classes=c, device="cpu")) for name, c in MODELS.items()}
record("ablation", {"texts": len(texts)} | results)
