"""Small classifiers that were each taught one known fault, or none.

    python benchmarks/faulty.py DATA CLASSIFIERS [NAME ...]

DATA/faulty holds `cases.json` and the rows of every case, in the splits `train`, `audit` and `reversed`. A classifier
that is in CLASSIFIERS/faulty is not tuned again.
"""

import json
import sys
from pathlib import Path

import pandas as pd
import torch
import transformers

import hf_concepts as hc

BATCH = 16


def cases(data: Path) -> dict[str, dict]:
    return json.loads((data / "faulty" / "cases.json").read_text())


def rows_of(data: Path, name: str, split: str) -> pd.DataFrame:
    return pd.read_parquet(data / "faulty" / f"{split}.parquet").query("case == @name").reset_index(drop=True)


def taught(case: dict, rows: pd.DataFrame, folder: Path, n_blocks: int = 3) -> hc.Classifier:
    """The first blocks of the case's base model, tuned on the rows in a plain loop."""
    if not (folder / "config.json").exists():
        torch.manual_seed(0)
        names = dict(enumerate(case["classes"]))
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            case["base"], id2label=names, label2id={name: i for i, name in names.items()}, num_hidden_layers=n_blocks
        ).train()
        tokenizer = transformers.AutoTokenizer.from_pretrained(case["base"], model_max_length=case["max_length"])
        model.get_input_embeddings().requires_grad_("multilingual" not in case["base"])
        batches = [own for _ in range(case["epochs"]) for own in torch.randperm(len(rows)).split(BATCH)]
        optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-4, total_steps=len(batches))
        for own in (rows.iloc[batch.tolist()] for batch in batches):
            inputs = tokenizer(own["text"].tolist(), padding=True, truncation=True, return_tensors="pt")
            model(**inputs, labels=torch.tensor(own["label"].tolist())).loss.backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return hc.Classifier.from_pretrained(folder)


def faulty(name: str, data: Path, classifiers: Path) -> hc.Classifier:
    return taught(cases(data)[name], rows_of(data, name, "train"), classifiers / "faulty" / name)


def accuracy(classifier: hc.Classifier, rows: pd.DataFrame) -> float:
    return float((classifier.read(rows["text"].tolist()).predictions.numpy() == rows["label"]).mean())


if __name__ == "__main__":
    data, classifiers = map(Path, sys.argv[1:3])
    for name in sys.argv[3:] or cases(data):
        classifier = faulty(name, data, classifiers)
        splits = {split: rows_of(data, name, split) for split in ("audit", "reversed")}
        print(name, {split: round(accuracy(classifier, rows), 3) for split, rows in splits.items() if len(rows)})
