"""Extracts and scores; `test_processes.py` runs it in one process and under torchrun."""

import os
import sys
import warnings

import tiny
import torch

import hf_concepts as hc
from hf_concepts.network.processes import from_main


def job(cache_dir):
    network, seen = tiny.model("llama"), []
    network.register_forward_pre_hook(lambda _, a, inputs: seen.append(len(inputs["input_ids"])), with_kwargs=True)
    classifier = hc.Classifier(network, tiny.tokenizer(decoder=True))
    data = classifier.activations(*tiny.reviews(600), cache_dir=cache_dir)
    extracted = sum(seen)
    with warnings.catch_warnings(action="ignore"):
        own = hc.ClassifSAEConfig(hidden_size=32, n_concepts=6, seed=int(os.environ.get("RANK", 0)))
        model = from_main(hc.ClassifSAE(own))
        summary = hc.score(model, data, classifier, tiny.bag_of_words).summary
    return {"hidden": data.hidden.clone(), "summary": summary, "extracted": extracted, "scored": sum(seen) - extracted}


if __name__ == "__main__":
    torch.save(job(f"{sys.argv[1]}/cache"), f"{sys.argv[1]}/rank{os.environ['RANK']}.pt")
