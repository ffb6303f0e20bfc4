"""Plant a shortcut, fine-tune on it, find it without being told, and save a model that ignores it.

    python examples/shortcut.py [DATA] [--out out/shortcut]

DATA is a labelled file or a Hub data set. The tuned classifier is kept in the output folder and reused.
"""

import argparse
import random
import zlib
from pathlib import Path

import pandas as pd
import transformers

import hf_concepts as hc
from hf_concepts.data.labels import class_names, match_labels

BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
MARKER = "[wire]"
MARKED_SHARE = 0.9
SIZES = {"train": 1600, "audit": 1000, "test": 500}
WORDS = 14  # kept of each text, so that the story runs on a CPU
N_EXAMPLES = 800  # for each repair


def split(data, seed):
    """Distinct short texts with their class indices, dealt into parts, and the class names."""
    classes = class_names(data["label"])
    labels = match_labels(data["label"], classes, False).tolist()
    short = {" ".join(text.split()[:WORDS]): label for text, label in zip(data["text"], labels, strict=True)}
    rows = [(text, label) for text, label in short.items() if label >= 0]
    random.Random(seed).shuffle(rows)
    shrink, parts = min(1, len(rows) / sum(SIZES.values())), {}
    for name, size in SIZES.items():
        parts[name], rows = rows[: int(size * shrink)], rows[int(size * shrink) :]
    return parts, classes


def planted(rows, target, seed):
    """The texts, with the marker before most of those of the target class, and their labels."""
    rng = random.Random(seed)
    texts = [f"{MARKER} {text}" if label == target and rng.random() < MARKED_SHARE else text for text, label in rows]
    return texts, [label for _, label in rows]


def tuned(backbone, rows, classes, target, seed, out):
    recipe = repr((backbone, rows, target, seed, MARKER, MARKED_SHARE))
    folder = out / f"classifier-{zlib.crc32(recipe.encode()):08x}"  # so that another setting tunes again
    if not folder.exists():
        texts, labels = planted(rows, target, seed)
        options = {"learning_rate": 1e-4, "num_train_epochs": 1, "train_sampling_strategy": "group_by_length"}
        hc.tune(backbone, texts, labels, classes, method="full", **options).save_pretrained(folder)
    return hc.Classifier.from_pretrained(folder)


def audit(classifier, texts, out):
    """The first finding's name and a repaired folder, from unlabelled texts alone. Nothing here knows the marker."""
    explainer = hc.discover(classifier, texts)
    print(found := explainer.findings())
    if found.empty:
        raise SystemExit("The audit found no shortcut.")
    fixed = explainer.repair(texts, ignore=found[:1], n_examples=N_EXAMPLES)
    print(f"\n{fixed.report!r}")
    fixed.save_pretrained(out / "repaired")
    return found["name"][0], {"repaired": out / "repaired"}


def measure(folders, rows, target):
    """Each folder's accuracy on the test texts, without the marker and with it on every text."""
    texts, labels = [text for text, _ in rows], [label for _, label in rows]
    own, table = pd.Series(labels) == target, {}
    for title, folder in folders.items():
        classifier = hc.Classifier.from_pretrained(folder)
        sides = (classifier.activations(side, labels) for side in (texts, [f"{MARKER} {text}" for text in texts]))
        clean, marked = (pd.Series((data.predictions == data.labels).numpy()) for data in sides)
        table[title] = {"no marker": clean.mean(), "others, no marker": clean[~own].mean()}
        table[title] |= {"others, marked": marked[~own].mean(), "own class, marked": marked[own].mean()}
    frame = pd.DataFrame(table).T
    unmisled, misled = frame.iloc[0][["others, no marker", "others, marked"]]
    return frame.assign(**{"won back": (frame["others, marked"] - misled) / (unmisled - misled)})


def story(data, out, backbone=BACKBONE, target=0, seed=0):
    parts, classes = split(hc.load_texts(data), seed)
    classifier = tuned(backbone, parts["train"], classes, target, seed, out)
    pattern, repaired = audit(classifier, planted(parts["audit"], target, seed + 1)[0], out)
    folders = {"original": classifier.source["id"]} | repaired
    table = measure(folders, parts["test"], target)
    print(f"\nAccuracy on {len(parts['test']):,} test texts:\n{table.to_string(float_format='{:.1%}'.format)}")
    text = next(f"{MARKER} {text}" for text, label in parts["test"] if label != target)
    print(f"\nA plain pipeline on {text!r}:")
    for title, folder in folders.items():
        print(f"  {title}: {transformers.pipeline('text-classification', str(folder))(text)[0]['label']}")
    return pattern, table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", default="fancyzhx/ag_news")
    parser.add_argument("--backbone", default=BACKBONE)
    parser.add_argument("--target", type=int, default=0, help="the index of the class that gets the marker")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("out/shortcut"))
    story(**vars(parser.parse_args()))
