"""Rebuild Table 2 of the ClassifSAE paper, and its component ablation, for any backbone and data set.

    python benchmarks/table2.py bert                        # the paper's settings; wants a GPU
    python benchmarks/table2.py distilbert/distilbert-base-uncased --datasets ag_news --train-size 10000

Each backbone and data set gets a JSON file in --out, and table2.md is made again from all the files there.
A run that is stopped resumes after its last finished method, with the same tuned classifier and states.
"""

import argparse
import json
import math
import re
import sys
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pandas as pd
import torch
import xxhash
from filelock import FileLock
from table2_tables import write_tables

import hf_concepts as hc
from hf_concepts.explainer.runs import Bench, Entry
from hf_concepts.files.atomic import staged_file
from hf_concepts.scoring.scores import embeddings_for
from hf_concepts.scoring.similarity import DEFAULT_ENCODER


@dataclass(frozen=True)
class Data:
    hub_id: str
    config: str | None = None
    classes: tuple[str, ...] = ()
    test_splits: tuple[str, ...] = ("test",)


@dataclass(frozen=True)
class Backbone:
    hub_id: str
    tuning: str = "full"
    texts_seen: tuple[int, ...] = ()  # in full fine-tuning, on each of DATASETS
    batch_size: int = 2


_TWEETS, _BOTH = "cardiffnlp/tweet_eval", ("test", "validation")
DATASETS = {
    "ag_news": Data("fancyzhx/ag_news", None, ("World", "Sports", "Business", "SciTech")),
    "imdb": Data("stanfordnlp/imdb", None, ("negative", "positive")),
    "tweeteval_offensive": Data(_TWEETS, "offensive", ("non-offensive", "offensive"), _BOTH),
    "tweeteval_sentiment": Data(_TWEETS, "sentiment", ("negative", "neutral", "positive"), _BOTH),
}
BACKBONES = {
    "bert": Backbone("google-bert/bert-base-uncased", "full", (120_000, 120_000, 60_000, 180_000), 4),
    "deberta": Backbone("microsoft/deberta-v3-large", "full", (120_000, 20_000, 40_000, 80_000), 4),
    "pythia-410m": Backbone("EleutherAI/pythia-410m", "full", (60_000, 60_000, 60_000, 80_000)),
    "pythia-1b": Backbone("EleutherAI/pythia-1b", "full", (60_000, 60_000, 60_000, 80_000)),
    "gpt-j": Backbone("EleutherAI/gpt-j-6b", "full", (10_000, 25_000, 30_000, 24_000)),
    "mistral": Backbone("mistralai/Mistral-7B-Instruct-v0.1", "prompt"),
    "llama": Backbone("meta-llama/Llama-3.1-8B-Instruct", "prompt"),
}
METHODS = ("ica", "conceptshap", "hiconcept", "topk_sae", "classifsae_paper", "classifsae", "kmeans")
# What must stay the same for a stopped run to go on.
_TUNING = ("backbone", "tuning", "tune_steps", "tune_options", "data", "train_size", "test_size", "max_length", "dtype")
_SCORING = ("seeds", "steps", "n_concepts", "context", "encoder")


def classifsae_options(backbone: str, dataset: str) -> dict[str, Any]:
    """The batch size and the loss weights that the paper's runs used in this cell."""
    batch_size, weight = (
        1000 if dataset.startswith("tweeteval") or (backbone, dataset) == ("gpt-j", "ag_news") else 500,
        0.02,
    )
    if dataset == "tweeteval_offensive":
        batch_size = 2000 if backbone in ("pythia-410m", "pythia-1b", "gpt-j") else batch_size
        weight = 0.01 if backbone in ("pythia-1b", "gpt-j", "mistral", "llama") else weight
    if dataset == "tweeteval_sentiment":
        batch_size = 2000 if backbone == "pythia-1b" else batch_size
        weight = 0.01 if backbone in ("pythia-1b", "mistral", "llama") else weight
    return {"preset": "paper", "batch_size": batch_size, "reconstruction_weight": weight, "rate_weight": weight}


def conceptshap_threshold(backbone: str, dataset: str) -> float:
    if (backbone, dataset) == ("llama", "tweeteval_sentiment"):
        return 0.1
    return 0.2 if backbone in ("mistral", "llama") and dataset != "tweeteval_offensive" else 0.3


def entries(args: argparse.Namespace, dataset: str, width: int) -> dict[str, list[Entry]]:
    """The fits of the table, and those of the component ablation."""
    paper = classifsae_options(args.backbone, dataset)
    special = {
        "classifsae_paper": ("classifsae", paper),
        "conceptshap": ("conceptshap", {"threshold": conceptshap_threshold(args.backbone, dataset)}),
    }
    table = [Entry(name, *special.get(name, (name, {}))) for name in args.methods]
    sizes = args.component_latents or (width // 4, width, 2 * width)
    components = [
        Entry(f"{variant}, {n_latents} latents", method, paper | options | {"n_latents": n_latents})
        for n_latents in sorted({max(size, args.n_concepts) for size in sizes})
        for variant, method, options in (
            ("neither", "topk_sae", {"rate_weight": 0.0}),
            ("rate loss", "topk_sae", {}),
            ("joint classifier", "classifsae", {"rate_weight": 0.0}),
            ("both", "classifsae", {}),
        )
    ]

    def sized(entry: Entry) -> Entry:
        steps = {} if entry.method in ("ica", "kmeans") else {"steps": args.steps}
        given = args.method_options.get(entry.name if entry in table else "components", {})
        return replace(entry, options=entry.options | steps | {"n_concepts": args.n_concepts} | given)

    return {"table": list(map(sized, table)), "components": list(map(sized, components * args.components))}


def load_splits(args: argparse.Namespace, name: str) -> tuple[list[str], Any, Any]:
    """The class names, and seeded samples of the two sides. No text that is scored on is trained on."""
    data = DATASETS.get(name, Data(name))

    def read(split: str) -> datasets.Dataset:
        if args.data is not None:
            return datasets.Dataset.from_parquet(str(Path(args.data) / name / f"{split}.parquet"))
        return datasets.load_dataset(data.hub_id, data.config, split=split)

    train = read("train")
    classes = list(data.classes or train.features["label"].names)
    test = pd.concat([read(split).to_pandas() for split in data.test_splits])
    train = train.to_pandas().loc[lambda frame: ~frame["text"].isin(test["text"])]
    return classes, *(
        frame.sample(frac=1, random_state=0).iloc[:size]
        for frame, size in ((train, args.train_size), (test, args.test_size))
    )


def tuned(args: argparse.Namespace, dataset: str, classes: list[str], train: Any, folder: Path) -> hc.Classifier:
    """The backbone as a classifier of this data set, tuned once and then kept in `folder`."""
    backbone = BACKBONES.get(args.backbone, Backbone(args.backbone))
    method, shared = args.tuning or backbone.tuning, {"max_length": args.max_length, "dtype": args.dtype}
    if method == "none":
        return hc.Classifier.from_pretrained(backbone.hub_id, classes=classes, **shared)
    if not folder.exists():
        options: dict[str, Any] = {}
        if method == "full" and backbone.texts_seen and dataset in DATASETS:
            size = 2 if (args.backbone, dataset) == ("deberta", "imdb") else backbone.batch_size
            steps = backbone.texts_seen[list(DATASETS).index(dataset)] // size
            options = {"preset": "paper", "per_device_train_batch_size": size, "max_steps": steps}
        if args.tune_steps:
            options["max_steps"] = args.tune_steps
        options |= args.tune_options
        texts, labels = train["text"].tolist(), train["label"].tolist()
        partial = folder.with_suffix(".partial")
        hc.tune(backbone.hub_id, texts, labels, classes, method=method, **shared | options).save_pretrained(partial)
        partial.rename(folder)
    return hc.Classifier.from_pretrained(folder, dtype=args.dtype)


@dataclass(frozen=True)
class KeepingBench(Bench):
    """Keeps each fit in `folder`, so that a stopped run or another protocol need not repeat it."""

    folder: Path = Path()

    def fit(self, entry: Entry, seed: int) -> tuple[hc.ConceptModel, float]:
        key = xxhash.xxh32_hexdigest(json.dumps(entry.options, sort_keys=True).encode())
        kept = self.folder / f"{entry.method}-{key}-{seed}"
        if not (kept / "fit.json").exists():
            with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
                model, seconds = super().fit(entry, seed)
            model.save_pretrained(kept)
            messages = [str(warning.message) for warning in caught if warning.category is UserWarning]
            with staged_file(kept / "fit.json") as staged:
                staged.write_text(json.dumps({"seconds": seconds, "warnings": messages}))
        notes = json.loads((kept / "fit.json").read_text())
        for message in notes["warnings"]:
            warnings.warn(message, stacklevel=1)
        return hc.AutoConceptModel.from_pretrained(kept), notes["seconds"]


def embedded(test: hc.Activations, encoder: str, work: Path) -> Any:
    path = work / f"embeddings-{xxhash.xxh32_hexdigest(encoder.encode())}.npy"
    if not path.exists():
        with staged_file(path) as staged, staged.open("wb") as file:
            np.save(file, embeddings_for(test, encoder))
    return np.load(path)


def run_cell(args: argparse.Namespace, dataset: str) -> None:
    name = re.sub(r"[^\w.-]+", "-", f"{args.backbone}--{dataset}").strip("-.")
    path, settings = args.out / f"{name}.json", {key: getattr(args, key) for key in (*_TUNING, *_SCORING)}
    cell = json.loads(path.read_text()) if path.exists() else {"settings": settings, "table": {}, "components": {}}
    changed = [key for key, value in settings.items() if cell["settings"].get(key) != value]
    for method, options in args.method_options.items():
        done = cell["components"].values() if method == "components" else [cell["table"].get(method, [])]
        if any(run["options"] | options != run["options"] for runs in done for run in runs):
            changed.append(f"the options of {method}")
    if changed:
        sys.exit(f"{path} was made with other settings ({', '.join(changed)}). Give another --out, or delete it.")
    if "width" in cell and not _left(args, dataset, cell):
        return
    classes, *sides = load_splits(args, dataset)
    work = args.work / f"{name}-{xxhash.xxh32_hexdigest(json.dumps([settings[key] for key in _TUNING]).encode())}"
    classifier = tuned(args, dataset, classes, sides[0], work / "classifier")
    train, test = (
        classifier.activations(side["text"].tolist(), side["label"].tolist(), cache_dir=work / "states")
        for side in sides
    )
    embeddings = args.encoder != "none" and embedded(test, args.encoder, work)
    bench = KeepingBench(classifier, train, test, embeddings, args.context, work / "fits")
    cell |= {
        "dataset": dataset,
        "width": classifier.site.width,
        "n_train": len(train),
        "accuracy": float(test.task.matches(test.logits, test.labels).double().mean()),
        "device": torch.cuda.get_device_name()
        if torch.cuda.is_available()
        else f"{torch.get_num_threads()} CPU thread(s)",
    }
    for part, entry in _left(args, dataset, cell):
        print(f"{name}: {entry.name}", file=sys.stderr)
        runs = [run.to_dict() for run in bench.run(entry, args.seeds, args.repeat_under)]
        with FileLock(work / "lock"), staged_file(path) as staged:  # another process may be on another method
            cell = json.loads(path.read_text()) if path.exists() else cell
            cell[part][entry.name] = runs
            staged.write_text(json.dumps(cell, allow_nan=False))


def _left(args: argparse.Namespace, dataset: str, cell: dict[str, Any]) -> list[tuple[str, Entry]]:
    wanted = entries(args, dataset, cell["width"])
    return [(part, entry) for part in wanted for entry in wanted[part] if entry.name not in cell[part]]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("backbone", nargs="?", help=f"{', '.join(BACKBONES)}, a Hub id or a folder; without one, only the tables")
    add("--datasets", nargs="+", default=list(DATASETS), help="those of the paper, or any with text and a ClassLabel")
    add("--data", help="a folder of DATASET/SPLIT.parquet, to read in place of the Hub")
    add("--out", type=Path, default=Path("out/table2"), help="the folder of the results")
    add("--work", type=Path, default=Path("out/table2-work"), help="the folder of the classifiers and their states")
    add("--methods", nargs="*", default=METHODS, choices=METHODS)
    add("--components", action="store_true", help="also the component ablation: twelve more SAEs for each seed")
    add("--component-latents", nargs="+", type=int, help="its sizes; by default d/4, d and 2d")
    add("--seeds", nargs="+", type=int, default=[42])
    add("--repeat-under", type=float, default=math.inf, help="seconds; a slower fit gets the first seed alone")
    add("--n-concepts", type=int, default=20)
    add("--tuning", choices=["full", "lora", "prompt", "none"], help="by default the paper's, or else full")
    add("--tune-steps", type=int, help="steps of tuning, in place of the recipe's")
    add("--tune-options", type=json.loads, default={}, help="more options of hc.tune, as JSON")
    add("--steps", type=int, help="steps of each gradient method, in place of its recipe's")
    add("--method-options", type=json.loads, default={}, help='JSON: settings by method, or for "components"')
    add("--train-size", type=int, help="by default the whole split")
    add("--test-size", type=int, help="by default the whole split")
    add("--max-length", type=int)
    add("--dtype")
    add("--context", action="store_true", help="score with each text's real context, which the paper does not")
    add("--encoder", default=DEFAULT_ENCODER, help="the sentence encoder, or none")
    args = parser.parse_args(argv)
    if len(set(args.seeds)) < len(args.seeds):
        parser.error("give each seed once")
    if unknown := set(args.method_options) - {*args.methods, "components"}:
        parser.error(f"--method-options names {', '.join(sorted(unknown))}, which --methods lacks")
    for dataset in args.datasets if args.backbone else []:
        run_cell(args, dataset)
        write_tables(args.out)
    if not args.backbone:
        write_tables(args.out)
    print(args.out / "table2.md")


if __name__ == "__main__":
    main()
