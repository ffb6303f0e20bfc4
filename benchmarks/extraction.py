"""Reading states, against a plain padded loop with batches of 32.

    python benchmarks/extraction.py TWEETS

TWEETS is a file of texts, such as the test split of TweetEval's sentiment task.
"""

import argparse

import torch
from timing import record, seconds

import hf_concepts as hc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--model", default="distilbert/distilbert-base-uncased-finetuned-sst-2-english")
parser.add_argument("--texts", type=int, default=2048)
args = parser.parse_args()

texts = list(hc.load_texts(args.data).shuffle(seed=0).take(args.texts)["text"])
classifier = hc.Classifier.from_pretrained(args.model, device="cpu")
states: dict[str, list[torch.Tensor]] = {"plain": [], "ours": []}


@torch.no_grad()
def plain(part: list[str]) -> None:
    for start in range(0, len(part), 32):
        batch = classifier.tokenizer(part[start : start + 32], padding=True, truncation=True, return_tensors="pt")
        states["plain"].append(classifier.model(**batch, output_hidden_states=True).hidden_states[-1][:, 0])


# The plain loop runs half before and half after, so that a drift in the machine's speed cancels.
half = len(texts) // 64 * 32
before = seconds(lambda: plain(texts[:half]))
ours = seconds(lambda: states["ours"].append(classifier.activations(texts).hidden))  # with its self-check
after = seconds(lambda: plain(texts[half:]))
gap = float((torch.cat(states["plain"]) - states["ours"][0]).abs().max())
record("extraction", {"model": args.model, "texts": len(texts), "speedup": (before + after) / ours, "largest_gap": gap})
