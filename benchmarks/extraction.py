"""Reading states, exactly and at lower precisions, against a sorted, padded transformers loop with batches of 32.

    python benchmarks/extraction.py NAME TEXTS --batches 60 --turns 12

TEXTS is a file of texts. The loop's batches are cut from all of them in order of length, and an even sample of those
is timed, so the loop pads as little as it would on the whole file. The self-check, the proof of padding
and the check of the rounding, which a first read makes, are not timed.
"""

import argparse
import copy
import json
import math
from functools import partial
from pathlib import Path

import torch
from timing import record, seconds

import hf_concepts as hc
from hf_concepts.network.selfcheck import try_padding

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("name")
parser.add_argument("data")
parser.add_argument("--model", default="distilbert/distilbert-base-uncased-finetuned-sst-2-english")
parser.add_argument("--batches", type=int, default=12)
parser.add_argument("--turns", type=int, default=3)
parser.add_argument("--precisions", nargs="+", default=["int8", "bfloat16"])
args = parser.parse_args()

exact = hc.Classifier.from_pretrained(args.model, device="cpu")
model, tokenizer, cut = copy.deepcopy(exact.model), exact.tokenizer, exact.runner.max_length
everything = list(hc.load_texts(args.data, label_column="")["text"])
tokens = exact.runner.tokenize(everything)[0]
ordered = [everything[row] for row in sorted(range(len(tokens)), key=lambda row: -len(tokens[row]["input_ids"]))]
starts = [int((index + 0.5) * (len(ordered) - 32) / args.batches) for index in range(args.batches)]
batches = [ordered[start : start + 32] for start in starts]


def gpu_batches() -> dict[str, int]:
    """The batches for the first 2,000 texts at a GPU's budget, without padding and as far as it proves exact."""
    runner, job = copy.copy(exact.runner), tokens[:2000]
    runner.batch_tokens = 16384
    try_padding(runner, [exact.site], job)
    for reader in readers.values():
        reader.runner.pad_up_to = runner.pad_up_to
    fewest = math.ceil(sum(len(inputs["input_ids"]) for inputs in job) / runner.batch_tokens)
    counts = {"unpadded": len(runner.batches(job, 0)), "padded": len(runner.batches(job))}
    return counts | {"fewest_possible": fewest, "texts": len(job)}


rounded = {name: hc.Classifier(copy.deepcopy(model), tokenizer, precision=name) for name in args.precisions}
readers = {"exact": exact} | rounded
with torch.no_grad():
    counts = gpu_batches()
for classifier in rounded.values():
    classifier.runner.rounding.n_checked = 10**9  # every text is compared below
for classifier in readers.values():
    classifier.activations(ordered[-3:])

spent = dict.fromkeys(("plain", *readers), 0.0)
logits = {way: [] for way in spent}


@torch.no_grad()
def read(way: str, turn: list[list[str]]) -> None:
    if way != "plain":
        logits[way].append(readers[way].activations(sum(turn, [])).logits)  # noqa: RUF017
    for batch in turn * (way == "plain"):
        inputs = tokenizer(batch, padding=True, truncation=True, max_length=cut, return_tensors="pt")
        logits[way].append(model(**inputs).logits)


# They take turns, since a shared machine's speed drifts by a fifth within a minute.
for first in range(args.turns):
    for way in spent:
        spent[way] += seconds(partial(read, way, batches[first :: args.turns]))
logits = {way: torch.cat(parts) for way, parts in logits.items()}
found = {
    "model": Path(args.model).name,
    "texts": len(logits["plain"]),
    "speedup": {way: round(spent["plain"] / spent[way], 3) for way in readers},
    "largest_exact_gap": float((logits["plain"] - logits["exact"]).abs().max()),
    "decisions_kept": {way: int(exact.task.agree(logits["plain"], logits[way]).sum()) for way in rounded},
    "gpu_batches": counts,
}
file = Path(__file__).parent / "results" / "extraction.json"
kept = json.loads(file.read_text()) if file.exists() else {}
record("extraction", kept | {f"{args.name}, {torch.backends.cpu.get_cpu_capability()}": found})
