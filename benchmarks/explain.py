"""What one explanation costs, in plain forward passes of the same text. Fails if the first model's is above 5.

    python benchmarks/explain.py DATA [MODEL ...]

A language model is prompted. With shap installed, its default explainer is timed on a few of the same texts.
DATA is the folder of classifiers.py, and the texts are CEBaB's reviews.
"""

import argparse
import statistics
import sys
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import torch
import transformers

import hf_concepts as hc
from hf_concepts.classifier.loading import is_causal_checkpoint

MODELS = ["distilbert/distilbert-base-uncased-finetuned-sst-2-english", "EleutherAI/pythia-160m"]
LIMIT, N_SHAP = 5, 6
N_FITTED, N_TIMED, REPEATS = 200, 40, 2


def seconds(call, text, repeats=REPEATS):
    """The quickest of a few runs. CPU time, which other programs do not disturb, unless there is a GPU to wait for."""
    clock, times = time.perf_counter if torch.cuda.is_available() else time.process_time, []
    for _ in range(repeats):
        start = clock()
        call(text)
        times.append(clock() - start)
    return min(times)


def measure(name, texts):
    prompted = is_causal_checkpoint(transformers.AutoConfig.from_pretrained(name))
    classifier = hc.Classifier.from_pretrained(name, classes=["negative", "positive"] if prompted else None)
    with warnings.catch_warnings(action="ignore"):  # of too few texts: only the cost matters here
        explainer = hc.Explainer(
            hc.fit(classifier.read(texts[:N_FITTED]), tail=classifier, preset="reasons"), classifier
        )

    @torch.no_grad()
    def forward(text):
        rendered = classifier.runner.prompt.render(text) if prompted else text
        inputs = classifier.tokenizer(rendered, return_tensors="pt").to(classifier.model.device)
        return classifier.model(**inputs, **{"logits_to_keep": 1} if prompted else {}).logits.cpu()

    timed = texts[N_FITTED : N_FITTED + N_TIMED]
    active = statistics.mean(len(each.contributions) for each in explainer.explain(timed))
    times = [(seconds(explainer.explain, text), seconds(forward, text)) for text in timed]
    ratio = sum(ours for ours, _ in times) / sum(plain for _, plain in times)
    worst = max(ours / plain for ours, plain in times)
    print(
        f"{name}, layer {classifier.layer}: {ratio:.2f} passes (worst text {worst:.2f}), {active:.1f} concepts a text"
    )
    if not prompted and find_spec("shap"):
        import shap

        peer = shap.Explainer(transformers.pipeline("text-classification", name, top_k=None, batch_size=32))
        peer(["Good food."])  # compiles
        spent = sum(seconds(peer, [text], 1) for text in timed[:N_SHAP])
        print(f"SHAP {shap.__version__}: {spent / sum(plain for _, plain in times[:N_SHAP]):.0f} passes")
    return ratio


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS)
    args = parser.parse_args()
    reviews = list(pd.read_parquet(args.data / "cebab/train_exclusive.parquet")["text"])
    ratios = [measure(name, reviews) for name in args.models]
    sys.exit(ratios[0] > LIMIT)
