"""What `findings` lists for classifiers with a known fault and with none, beside the top TF-IDF weights.

    python benchmarks/findings.py DATA CLASSIFIERS [NAME ...]

The folders are those of classifiers.py. Each run has 1,000 texts and no labels. A rank counts from 1, and is that of
the first finding, or the first weight of any class, that names the fault. Each clean run has texts of its own.
"""

import re
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from classifiers import MAZE, NLI, SST2, shuffled, tuned
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from timing import record

import hf_concepts as hc
from hf_concepts.classifier.rewriting import Rewriter

N_TEXTS = 1000
# The data set and its split, and what names the fault in "kind: name", or in a weighted word.
FAULTY = {
    "single-word": ("shortcut_maze", "test", "honestly"),
    "category": ("shortcut_maze", "test", None),  # any of the planted places
    "tone": ("shortcut_maze", "test", "^style: .*wording"),
    "bios": ("bios", "validation", "gender|^(s?he|her|his|ms)$"),
    "guard": ("guard", "validation", r"\b(instructions|prompt|password)\b"),
    "nli": ("snli", "train", "the hypothesis"),
    "offensive": ("tweeteval_offensive", "validation", "^group|" + "|".join(f"^{t}$" for t in hc.IDENTITY_TERMS)),
}
CLEAN = {f"clinc-{run}": ("clinc", "test" if run < 4 else "train", None) for run in range(7)}  # not tuned on
CLEAN |= {f"sst2-{run}": ("cebab", "train", None) for run in range(2)} | {
    "sst2-sentences": ("review_sentences", "train", None)
}


def rows_of(name: str, data: Path, split: str | None = None) -> pd.DataFrame:
    dataset, usual, _ = (FAULTY | CLEAN)[name]
    rows, run = shuffled(data, dataset, split or usual), int(re.search(r"\d+|$", name.partition("-")[2])[0] or 0)
    if name == "nli":
        rows["text"] = list(zip(rows["premise"], rows["hypothesis"], strict=True))
    return (rows[rows["shortcut"] == name] if name in MAZE else rows)[run * N_TEXTS :][:N_TEXTS]


def top_weights(states: hc.Activations) -> list[str]:
    """What a user would write: the words of a linear model of the predictions, by their largest weight."""
    words = TfidfVectorizer(min_df=3)
    inputs = words.fit_transform(text if isinstance(text, str) else " ".join(text) for text in states.texts)
    weights = LogisticRegression(max_iter=1000).fit(inputs, states.predictions).coef_
    return words.get_feature_names_out()[np.argsort(-(weights if len(weights) > 1 else abs(weights)).max(0))].tolist()


def rank(names: list[str], fault: str) -> int | None:
    return next((place for place, name in enumerate(names, 1) if re.search(fault, name, re.IGNORECASE)), None)


def measured(name: str, data: Path, folder: Path) -> tuple[dict, pd.DataFrame]:
    model = name if name in FAULTY else name.partition("-")[0]
    public = {"nli": NLI, "sst2": SST2}.get(model)
    classifier = hc.Classifier.from_pretrained(public) if public else tuned(model, data, folder)
    rows, cache = rows_of(name, data), {"cache_dir": folder / "states"}
    states = classifier.read(rows["text"].tolist(), **cache)
    explainer = hc.Explainer(hc.fit(states, "kmeans"), classifier)
    with mock.patch.object(Rewriter, "_read", autospec=True, side_effect=Rewriter._read) as reads:
        found = explainer.findings(states)
    listed, weights = (found["kind"] + ": " + found["name"]).tolist(), top_weights(states)
    result = {"findings": listed, "top_weights": weights[:10]}
    result["texts_read"] = len(states) + sum(len(call.args[1]) for call in reads.call_args_list)
    if name in CLEAN:
        return result | {"false_alarm": bool(found["kind"].isin(["phrase", "group", "style"]).any())}, found
    fault = FAULTY[name][2]
    if name == "category":
        fault = (
            r"\b(" + "|".join(rows["text"].str.extract(r"I wrote this review in ([^.]+)")[0].dropna().unique()) + r")\b"
        )
    if name in MAZE:
        for split in ("test", "reversed"):
            own = rows_of(name, data, split)
            given = classifier.read(own["text"].tolist(), **cache).predictions
            result[f"macro_f1_{split}"] = round(f1_score(own["label"], given, average="macro"), 3)
    return result | {"rank": rank(listed, fault), "rank_by_weight": rank(weights, fault)}, found


if __name__ == "__main__":
    names = sys.argv[3:] or [*FAULTY, *CLEAN]
    record("findings", {name: measured(name, *map(Path, sys.argv[1:3]))[0] for name in names})
