"""Whether the default's concepts are the things that people say a text is about, and whether its effects come true.

    pip install bertopic  # for this benchmark only
    python benchmarks/reasons.py DATA MODELS [cebab bertopic clinc cost] [--cache FOLDER]

DATA and MODELS are the folders of classifiers.py. Every figure is the mean over three seeds, with default options
but for the number of concepts. No fit sees an aspect or an intent.
"""

import argparse
import statistics
import warnings
from functools import partial
from itertools import combinations
from pathlib import Path

import cebab
import classifiers
import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment
from sentence_transformers import SentenceTransformer
from timing import record, seconds
from transformers import BertConfig, BertForSequenceClassification

import hf_concepts as hc
from hf_concepts.data.things import known_things
from hf_concepts.modeling.reading import clauses_of
from hf_concepts.scoring.match import matches
from hf_concepts.text import clauses

SEEDS = (0, 1, 2)
CLASSIC = "Great food, awful service."
SIDE = 0.1  # logits, for a reason to count


def mean(runs):
    return {key: round(statistics.mean(run[key] for run in runs), 4) for key in runs[0]}


def read(classifier, texts, cache):
    data = classifier.read(list(texts), cache_dir=cache)
    clauses_of(data, classifier, cache)
    return data


def matched(model, data, classifier, truth):
    scores = hc.score(model, data, classifier, encoder=False, truth=truth)
    return {key: scores.summary[key] for key in ("match", "state_match", "recovery_accuracy")} | {
        "probabilities": scores.control["match"]
    }


def fast(explainer, data, truth, count):
    fits = (hc.fit(explainer.train, n_concepts=count, seed=seed) for seed in SEEDS)
    return mean([matched(model, data, explainer.classifier, truth) for model in fits])


def bertopic(train, test, truth, count, by_clause):
    """A topic's activation is the cosine to its embedding, which does better here than membership of it."""
    from bertopic import BERTopic
    from sklearn.cluster import KMeans
    from umap import UMAP

    def parts(texts):
        found = [(row, text[a:b]) for row, text in enumerate(texts) for a, b in clauses.clauses(text)]
        return zip(*(found if by_clause else enumerate(texts)), strict=True)

    encoder, (_, fitted), (rows, scored) = SentenceTransformer(classifiers.BASE), parts(train), parts(test)
    known, new = (encoder.encode(list(texts), normalize_embeddings=True) for texts in (fitted, scored))
    runs = []
    for seed in SEEDS:  # k-means, as BERTopic's manual advises for a fixed number of topics
        reducer = UMAP(n_components=5, min_dist=0.0, metric="cosine", random_state=seed)
        model = BERTopic(umap_model=reducer, hdbscan_model=KMeans(count, random_state=seed)).fit(list(fitted), known)
        cosines = new @ (model.topic_embeddings_ / np.linalg.norm(model.topic_embeddings_, axis=1)[:, None]).T
        codes = torch.tensor(pd.DataFrame(cosines).groupby(list(rows)).max().to_numpy())
        runs.append({"match": float(matches(known_things(truth, len(test)), {"match": codes})["match"].mean())})
    return mean(runs)


def removals(explainer, train, data, rows):
    """An aspect's concepts are those whose training texts mostly speak of it, and of no other aspect as much."""
    train = train.drop_duplicates("text").set_index("text").loc[explainer.train.texts].reset_index()
    said = (train[cebab.ASPECTS] != "unknown").astype(float).mask(train[cebab.ASPECTS].isna())
    codes = explainer.transform(explainer.train)
    alike = pd.DataFrame({aspect: codes.corrwith(said[aspect]) for aspect in cebab.ASPECTS})
    pairs = cebab.pairs(rows).query("value == 'unknown'")
    real, errors = data.task.probabilities(data.logits).numpy(), []
    for aspect, own in pairs.groupby("aspect"):
        chosen = alike.index[(alike.idxmax(axis=1) == aspect) & (alike[aspect] > 0.1)]
        after = explainer.what_if(data.select(own["first"].tolist()), remove=list(chosen)).after
        errors += np.linalg.norm(after - real[own["second"]], axis=1).tolist()
    return float(np.mean(errors) / np.linalg.norm(real[pairs["first"]] - real[pairs["second"]], axis=1).mean())


def both_sides(explanation):
    effects = [reason.effect for reason in explanation.reasons]
    return max(effects) > SIDE and min(effects) < -SIDE


def shared_top(first, second, data):
    """How many of the five strongest concepts are so in the other fit too, with concepts paired by correlation."""
    ours, theirs = first.transform(data).to_numpy(), second.transform(data).to_numpy()
    _, partner = linear_sum_assignment(np.corrcoef(ours.T, theirs.T)[: len(ours.T), len(ours.T) :], maximize=True)
    tops = [[concept.index for concept in each.concepts.ranked()[:5]] for each in (first, second)]
    return len(set(partner[tops[0]]) & set(tops[1]))


def on_cebab(folder, models, cache):
    train, rows = cebab.splits(folder)
    classifier, truth = hc.Classifier.from_pretrained(classifiers.SST2), cebab.things(rows)
    options = {"n_concepts": 20, "encoder": False, "cache_dir": cache}
    fits = [hc.discover(classifier, train["text"], seed=seed, **options) for seed in SEEDS]
    data = read(classifier, rows["text"], cache)
    results = mean([matched(fit.model, data, classifier, truth) for fit in fits])
    results["removal_error"] = round(statistics.mean(removals(fit, train, data, rows) for fit in fits), 4)
    # A span's effect does not depend on the concepts, so one fit serves.
    mixed = rows["text"][
        (rows[cebab.ASPECTS] == "Positive").any(axis=1) & (rows[cebab.ASPECTS] == "Negative").any(axis=1)
    ]
    results["mixed_reviews"] = len(mixed)
    results["both_sides"] = round(statistics.mean(map(both_sides, fits[0].explain(list(mixed)))), 4)
    results["classic"] = [both_sides(fit.explain(CLASSIC)) for fit in fits]
    results["top_five_shared"] = [shared_top(*two, data) for two in combinations(fits, 2)]
    shuffled = hc.discover(classifier, train["text"].sample(frac=1, random_state=1), seed=SEEDS[0], **options)
    results["shuffled_same_ranking"] = [c.name for c in shuffled.concepts.ranked()] == [
        c.name for c in fits[0].concepts.ranked()
    ]
    results["shuffled_largest_change"] = float((shuffled.transform(data) - fits[0].transform(data)).abs().max().max())
    results["fast"] = fast(fits[0], data, truth, 20)
    print(fits[0].concepts, fits[0].explain(CLASSIC), sep="\n\n")
    return results


def peers(folder, models, cache):
    train, rows = cebab.splits(folder)
    texts = train["text"], rows["text"], cebab.things(rows), 20
    return {"texts": bertopic(*texts, by_clause=False), "clauses": bertopic(*texts, by_clause=True)}


def on_clinc(folder, models, cache):
    """Fitted on 6,000 rows that the classifier was not tuned on. The things are the test rows' 150 intents."""
    classifier, rows = classifiers.tuned("clinc", folder, models), pd.read_parquet(folder / "clinc/test.parquet")
    texts, truth = classifiers.shuffled(folder, "clinc")["text"][4000:10_000], rows[["intent"]]
    data = read(classifier, rows["text"], cache)
    fits = [hc.discover(classifier, texts, seed=seed, encoder=False, cache_dir=cache) for seed in SEEDS]
    results = mean([matched(fit.model, data, classifier, truth) for fit in fits])
    return results | {"n_concepts": [len(fit.concepts) for fit in fits], "fast": fast(fits[0], data, truth, 150)}


def cost(folder, models, cache):
    """CPU time on one thread, with nothing cached, beside a plain padded loop over texts sorted by length."""
    texts = list(pd.read_parquet(folder / "cebab/train_exclusive.parquet")["text"])
    classifier = hc.Classifier.from_pretrained(classifiers.SST2)

    @torch.no_grad()
    def plain(some):
        for start in range(0, len(some), 32):
            classifier.model(**classifier.tokenizer(some[start : start + 32], padding=True, return_tensors="pt"))

    by_length = sorted(texts, key=lambda text: len(classifier.tokenizer.tokenize(text)))
    bare = seconds(lambda: plain(by_length))
    results = {"discover_in_reads": round(seconds(lambda: hc.discover(classifier, texts)) / bare, 2)}
    # Growth, on a tiny random model, so that our own work is what is timed. A text is two clauses of other texts.
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 32}
    small = hc.Classifier(BertForSequenceClassification(BertConfig(**sizes)).eval(), classifier.tokenizer)
    parts = np.array([text[a:b] for text in texts for a, b in clauses.clauses(text)], dtype=object)
    for count in (10_000, 100_000):
        made = [" ".join(two) for two in np.random.default_rng(0).choice(parts, (count, 2))]
        results[f"seconds_{count}"] = round(seconds(partial(hc.discover, small, made, encoder=False)), 1)
    return results


PARTS = {"cebab": on_cebab, "bertopic": peers, "clinc": on_clinc, "cost": cost}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; by default all")
    parser.add_argument("--cache")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in args.parts or PARTS:
        record(f"reasons_{part}", PARTS[part](args.data, args.models, args.cache))
