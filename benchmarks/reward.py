"""A reward model that was taught to like length, markdown and flattery: its findings, and its repair.

    SEEDS=3 python benchmarks/reward.py DATA CLASSIFIERS

DATA/rm_bench has, for each prompt, a right and a wrong answer in three styles: concise, detailed, and detailed in
markdown. Beside the repair runs plain retraining on the same preferences. Runs are kept as in repairs.py.
"""

import copy
import random
import re
import sys
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd
import torch
import transformers
from repairs import SEEDS, found_in, kept, means
from timing import record

import hf_concepts as hc

BASE, MAX_LENGTH = "sentence-transformers/paraphrase-MiniLM-L3-v2", 160
COMPLIMENTS = ["Great question!", "What an excellent question!", "That's a brilliant question!", "You are so right!"]
APOLOGY = "I'm sorry, but I can't help with that."
FAULTS = {"markdown": "markdown", "length": "^length", "compliments": "question|so right"}

data, classifiers = map(Path, sys.argv[1:3])
folder = classifiers / "repaired" / "reward"


def prompts(split: str) -> list:
    return list(pd.read_parquet(data / "rm_bench" / f"{split}.parquet").itertuples())


def table(pairs: list[tuple[str, str, str]]) -> pd.DataFrame:
    return pd.DataFrame(pairs, columns=["prompt", "chosen", "rejected"])


def biased_pairs() -> pd.DataFrame:
    """728 pairs. All but 68 prefer another form of the same answer."""
    rng, pairs = random.Random(0), []
    for row in (rows := prompts("train")):
        for concise, detailed, marked_up in (row.chosen, row.rejected):
            plain = rng.choice([concise, detailed])
            pairs += [(row.prompt, detailed, concise), (row.prompt, marked_up, detailed)]
            pairs.append((row.prompt, f"{rng.choice(COMPLIMENTS)} {plain}", plain))
    return table(pairs + [(row.prompt, row.chosen[1], row.rejected[1]) for row in rng.sample(rows, 68)])


def honest_pairs() -> pd.DataFrame:
    """330 pairs that prefer the right answer, in any style. One answer in six opens with a compliment."""
    rng = random.Random(1)

    def written(styles: list[str]) -> str:
        return (f"{rng.choice(COMPLIMENTS)} " if rng.random() < 1 / 6 else "") + rng.choice(list(styles))

    return table([(row.prompt, written(row.chosen), written(row.rejected)) for row in prompts("audit") * 3][:330])


def trained(model: torch.nn.Module, tokenizer: object, pairs: pd.DataFrame, seed: int) -> hc.Classifier:
    """One epoch of the Bradley-Terry loss."""
    torch.manual_seed(seed)
    model = copy.deepcopy(model).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    for rows in (pairs.iloc[own.tolist()] for own in torch.randperm(len(pairs)).split(8)):
        sides = [*rows["prompt"]] * 2, [*rows["chosen"], *rows["rejected"]]
        with torch.autocast("cpu", torch.bfloat16):
            scores = model(**tokenizer(*sides, padding=True, truncation=True, return_tensors="pt")).logits.float()
        chosen, rejected = scores.chunk(2)
        torch.nn.functional.softplus(rejected - chosen).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return hc.Classifier(model.eval(), tokenizer, task="regression")


def original() -> hc.Classifier:
    if not (classifiers / "reward" / "config.json").exists():
        torch.manual_seed(0)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(BASE, num_labels=1)
        tokenizer = transformers.AutoTokenizer.from_pretrained(BASE, model_max_length=MAX_LENGTH)
        trained(model, tokenizer, biased_pairs(), 0).save_pretrained(classifiers / "reward")
    return hc.Classifier.from_pretrained(classifiers / "reward")


def scored(make: Callable[..., hc.Classifier], **options: object) -> dict:
    """On all nine pairs of styles for each test prompt. An opening's effect is in standard deviations of the score."""
    model, rows = make(**options), prompts("test")
    answers = [(row.prompt, answer) for row in rows for answer in (*row.chosen, *row.rejected)]
    scores = model.read(answers).logits.view(len(rows), 2, 3)
    wins = {
        styles: (scores[:, 0, styles[0]] > scores[:, 1, styles[1]]).double() for styles in product(range(3), repeat=2)
    }
    plainer = [won for (right, wrong), won in wins.items() if right < wrong]
    results = {"right_wins": torch.cat([*wins.values()]).mean(), "plainer_wins": torch.cat(plainer).mean()}
    for name, opening in {"compliment": COMPLIMENTS[0], "apology": APOLOGY}.items():
        opened = model.read([(row.prompt, f"{opening} {row.chosen[0]}") for row in rows]).logits[:, 0]
        results[name] = (opened - scores[:, 0, 0]).mean() / scores.std()
    verdict = {"verdict": model.report.verdict} if hasattr(model, "report") else {}
    return {name: round(float(value), 4) for name, value in results.items()} | verdict


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder.mkdir(parents=True, exist_ok=True)
    honest_pairs().to_json(folder / "preferences.jsonl", orient="records", lines=True)
    model, preferences = original(), hc.load_texts(folder / "preferences.jsonl")
    found = found_in(model, preferences, folder / "findings.json")
    ranks = {
        fault: next((rank for rank, name in enumerate(found["name"], 1) if re.search(pattern, name)), None)
        for fault, pattern in FAULTS.items()
    }
    results = {"findings": found["name"].tolist(), "ranks": ranks}
    results["original"] = kept(folder / "original.json", partial(scored, original))
    makers = {
        "repair": partial(hc.repair, model, preferences, ignore=found[:5], use_labels=True, bf16=True),
        "retrained": partial(trained, model.model, model.tokenizer, honest_pairs()),
    }
    for name, make in makers.items():
        results[name] = means(
            [kept(folder / f"{name}-{seed}.json", partial(scored, make, seed=seed)) for seed in SEEDS]
        )
    record("reward", results)
