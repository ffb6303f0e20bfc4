"""Tune the small classifiers that the other benchmarks explain and repair.

    python benchmarks/classifiers.py DATA OUT [NAME ...]

DATA holds a folder for each data set, with its splits as Parquet files. Each classifier is all-MiniLM-L6-v2,
tuned on the first rows of `shuffled`, and is saved in OUT under its name. One that is there is not tuned again.
"""

import sys
from pathlib import Path

import pandas as pd

import hf_concepts as hc

BASE = "sentence-transformers/all-MiniLM-L6-v2"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TOXIC, NLI = "unitary/toxic-bert", "cross-encoder/nli-MiniLM2-L6-H768"
NEWS, EMOTIONS = ["World", "Sports", "Business", "Sci/Tech"], ["neutral", "amusement", "joy", "excitement"]
MAZE = ("single-word", "category", "tone")  # the tasks of Shortcut Maze
# The data set, its label column, the class names, the rows, the epochs and the tokens of a text.
RECIPES = {
    "clinc": ("clinc", "domain", None, 4000, 2, 96),
    "guard": ("guard", "label", ["benign", "attack"], 1500, 2, 128),
    "bios": ("bios", "label", ["surgeon", "nurse"], 1000, 2, 128),
    **dict.fromkeys(MAZE, ("shortcut_maze", "label", EMOTIONS, 2000, 2, 96)),
    "offensive": ("tweeteval_offensive", "label", ["not offensive", "offensive"], 8000, 2, 96),
    "stars": ("cebab", "stars", ["1", "2", "3", "4", "5"], 10_000, 2, 96),
    "news": ("ag_news", "label", NEWS, 2000, 1, 96),
    "more-news": ("ag_news", "label", NEWS, 7000, 1, 96),
}


def shuffled(data: Path, name: str, split: str = "train") -> pd.DataFrame:
    return pd.read_parquet(data / name / f"{split}.parquet").sample(frac=1, random_state=0).reset_index(drop=True)


def tuned(name: str, data: Path, out: Path) -> hc.Classifier:
    if not (out / name / "config.json").exists():
        dataset, column, classes, n_rows, epochs, length = RECIPES[name]
        rows = shuffled(data, dataset).dropna(subset=column)
        rows = (rows[rows["shortcut"] == name] if name in MAZE else rows)[:n_rows]
        labels = rows[column].astype(int) - 1 if name == "stars" else rows[column]
        schedule = {"learning_rate": 1e-4, "num_train_epochs": epochs, "train_sampling_strategy": "group_by_length"}
        classifier = hc.tune(BASE, rows["text"], labels, classes, held_out=0.05, max_length=length, **schedule)
        classifier.save_pretrained(out / name)
        print(name, classifier.metrics, flush=True)
    return hc.Classifier.from_pretrained(out / name)


if __name__ == "__main__":
    for name in sys.argv[3:] or RECIPES:
        tuned(name, Path(sys.argv[1]), Path(sys.argv[2]))
