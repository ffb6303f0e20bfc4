"""Fit a real classifier with the default settings, and keep the card that the product writes for it.

    python benchmarks/model_cards.py DATA --name sst2-review-sentences

DATA is a file or a Hub data set. Only the card and its figure go into model_cards/NAME; they quote no text.
"""

import argparse
import contextlib
import shutil
import tempfile
from pathlib import Path

import hf_concepts as hc

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
CARDS = Path(__file__).resolve().parents[1] / "model_cards"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", default="cornell-movie-review-data/rotten_tomatoes")
    parser.add_argument("--name", default="sst2-rotten-tomatoes", help="The card's folder in model_cards/.")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--cache-dir", help="Keeps the states, so that a stopped run resumes.")
    options = parser.parse_args()
    explainer = hc.discover(options.model, hc.load_texts(options.data), cache_dir=options.cache_dir)
    (CARDS / options.name).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):  # the card shows the folder's name
        explainer.save_pretrained(options.name)
        for file in ("README.md", "reliance.svg"):
            shutil.copyfile(Path(options.name, file), CARDS / options.name / file)
    print(explainer.scores)


if __name__ == "__main__":
    main()
