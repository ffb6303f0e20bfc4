"""Reading states, against a plain padded loop with batches of 32.

    python benchmarks/extraction.py TWEETS

TWEETS is a file of texts, such as the test split of TweetEval's sentiment task.
"""

import argparse
import copy
from collections import deque

import torch
from timing import record, seconds

import hf_concepts as hc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--model", default="distilbert/distilbert-base-uncased-finetuned-sst-2-english")
parser.add_argument("--texts", type=int, default=2048)
parser.add_argument("--sorted", action="store_true", help="give the loop its texts by length, so that it pads little")
args = parser.parse_args()

texts = list(hc.load_texts(args.data).shuffle(seed=0).take(args.texts)["text"])
classifier = hc.Classifier.from_pretrained(args.model, device="cpu")
if args.sorted:
    texts.sort(key=lambda text: -len(classifier.tokenizer(text, truncation=True)["input_ids"]))
model = copy.deepcopy(classifier.model)
waiting = deque(texts[start : start + 32] for start in range(0, len(texts), 32))
states: dict[str, list[torch.Tensor]] = {"plain": [], "ours": []}
plain_seconds = []


@torch.no_grad()
def plain() -> None:
    batch = classifier.tokenizer(waiting.popleft(), padding=True, truncation=True, return_tensors="pt")
    states["plain"].append(model(**batch, output_hidden_states=True).hidden_states[-1][:, 0])


def take_turn(*_: object) -> None:
    if waiting:
        plain_seconds.append(seconds(plain))


# The two take turns batch by batch, since a shared machine's speed drifts by a fifth within a minute.
classifier.model.register_forward_hook(take_turn)
ours = seconds(lambda: states["ours"].append(classifier.activations(texts).hidden))  # with its self-check
ours -= sum(plain_seconds)
while waiting:
    take_turn()
gap = float((torch.cat(states["plain"]) - states["ours"][0]).abs().max())
speedup = sum(plain_seconds) / ours
record(
    "extraction_sorted" if args.sorted else "extraction",
    {"model": args.model, "texts": len(texts), "speedup": speedup, "largest_gap": gap},
)
