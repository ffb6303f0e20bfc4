"""Plant a shortcut, fine-tune on it, find it without being told, and turn it off.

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

MARKER = "[wire]"
MARKED_SHARE = 0.9
SIZES = {"train": 2400, "audit": 2000, "test": 1000}
WORDS = 20  # kept of each text, so that the story runs on a CPU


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


def tuned(backbone, rows, classes, target, seed, folder):
    if not folder.exists():
        texts, labels = planted(rows, target, seed)
        options = {"learning_rate": 1e-4, "num_train_epochs": 1}
        hc.tune(backbone, texts, labels, classes, method="full", **options).save_pretrained(folder)
    return hc.Classifier.from_pretrained(folder)


def audit(classifier, texts):
    """Two edits to try, from unlabelled texts alone. Nothing here knows the marker or sees a test row."""
    explainer = hc.discover(classifier, texts, encoder=False)
    hints = explainer.shortcuts()
    if hints.empty:
        raise SystemExit("The audit found no shortcut.")
    print(hints[["index", "name", "label", "pattern", "precision", "recall", "live_flip_rate"]].round(2).to_string())
    pattern = hints["pattern"][0]
    explainer.set_edit(dict.fromkeys(hints["index"][hints["pattern"] == pattern], 0.0))
    return explainer, explainer.isolate(pattern)


def measure(classifier, edits, rows, target):
    """Print each edit's accuracy on the test texts without the marker, and with it on every text."""
    texts, labels = [text for text, _ in rows], [label for _, label in rows]
    clean = classifier.activations(texts, labels)
    marked = classifier.activations([f"{MARKER} {text}" for text in texts], labels)
    others, own = ([row for row, label in enumerate(labels) if (label == target) == same] for same in (False, True))
    sets = {"clean": clean, "marker misleads": marked.select(others), "marker is right": marked.select(own)}

    def accuracy(data):
        return float((data.predictions == data.labels).double().mean())

    table = {"no edit": {name: accuracy(data) for name, data in sets.items()}}
    for title, explainer in edits.items():
        table[title] = {name: explainer.try_edit(explainer.edit, data).accuracy_after for name, data in sets.items()}
    unmisled, misled = accuracy(clean.select(others)), table["no edit"]["marker misleads"]
    frame = pd.DataFrame(table).T
    frame["won back"] = (frame["marker misleads"] - misled) / (unmisled - misled)
    print(f"\nAccuracy on {len(texts):,} test texts. The {len(others)} that the marker misleads on score", end=" ")
    print(f"{unmisled:.1%} without it, and the other {len(own)} score {accuracy(clean.select(own)):.1%}.")
    print(frame.to_string(float_format="{:.1%}".format))
    return sets["marker misleads"].texts[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", default="fancyzhx/ag_news")
    parser.add_argument("--backbone", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--target", type=int, default=0, help="the index of the class that gets the marker")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("out/shortcut"))
    args = parser.parse_args()

    parts, classes = split(hc.load_texts(args.data), args.seed)
    recipe = repr((args.backbone, parts["train"], args.target, args.seed, MARKER, MARKED_SHARE))
    folder = args.out / f"classifier-{zlib.crc32(recipe.encode()):08x}"  # so that another setting tunes again
    classifier = tuned(args.backbone, parts["train"], classes, args.target, args.seed, folder)
    explainer, isolated = audit(classifier, planted(parts["audit"], args.target, args.seed + 1)[0])
    edits = {"remove the hinted concepts": explainer, "remove the isolated marker": isolated}
    text = measure(classifier, edits, parts["test"], args.target)
    print(f"\n{explainer.explain(text, words=True)!r}\n")

    isolated.save_pretrained(args.out / "edit")
    pipe = transformers.pipeline("text-classification", str(folder))
    print("A plain pipeline:", pipe(text)[0]["label"])
    with hc.Explainer.from_pretrained(args.out / "edit", pipe).apply_edit():
        print("With the saved edit:", pipe(text)[0]["label"])


if __name__ == "__main__":
    main()
