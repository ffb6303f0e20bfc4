"""Whether the default's concepts are the things that people say a text is about, and whether its effects come true.

    pip install bertopic  # for this benchmark only
    python benchmarks/reasons.py DATA MODELS [PART ...] [--cache FOLDER]

DATA and MODELS are the folders of classifiers.py. Every figure is the mean over three seeds, with default options
but for the number of concepts. No fit sees an aspect or an intent.
"""

import argparse
import re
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
from scipy import stats
from scipy.optimize import linear_sum_assignment
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from timing import ratios, record, seconds
from transformers import BertConfig, BertForSequenceClassification

import hf_concepts as hc
from hf_concepts.data.things import known_things
from hf_concepts.modeling.reading import Reading, clauses_of, together
from hf_concepts.naming.names import masked_spans
from hf_concepts.scoring.match import matches
from hf_concepts.scoring.removals import Removals
from hf_concepts.spans.passes import read_with_spans
from hf_concepts.text import clauses
from hf_concepts.text.words import folded

SEEDS = (0, 1, 2)
CLASSIC = "Great food, awful service."
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = {"template": "Review: {text}\nSentiment:", "label_tokens": [" negative", " positive"]}
LEADING = ("span_effect", "span_flip_rate")
SIDE = 0.1  # logits, for a reason to count


def mean(runs):
    return {key: round(statistics.mean(run[key] for run in runs), 4) for key in runs[0]}


def read(explainer, texts, cache):
    """With their spans, which are the same under every seed."""
    data, [spans] = read_with_spans(explainer.classifier, [explainer.model.span_finder], list(texts), None, cache)
    data.clauses = spans
    return data


def seeded(classifier, texts, cache, **options):
    """`discover` under the first seed, and the models of all three."""
    first = hc.discover(classifier, texts, seed=SEEDS[0], encoder=False, cache_dir=cache, **options)
    return first, [first.model, *(hc.fit(first.train, preset="reasons", seed=seed, **options) for seed in SEEDS[1:])]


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
    data = read(fits[0], rows["text"], cache)
    results = mean([matched(fit.model, data, classifier, truth) for fit in fits])
    results["removal_error"] = round(statistics.mean(removals(fit, train, data, rows) for fit in fits), 4)
    # A span's effect does not depend on the concepts, so one fit serves.
    mixed = rows["text"][
        (rows[cebab.ASPECTS] == "Positive").any(axis=1) & (rows[cebab.ASPECTS] == "Negative").any(axis=1)
    ]
    results["mixed_reviews"] = len(mixed := mixed[:100])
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


def mams(folder, models, cache):
    """Restaurant sentences with several opinions each, with default options. The things have 15 test rows."""
    train, rows = (pd.read_parquet(folder / f"mams/{split}.parquet") for split in ("train", "test"))
    classifier, truth = hc.Classifier.from_pretrained(classifiers.SST2), common_things(rows)
    first, fits = seeded(classifier, train["text"][:2000], cache)
    data = read(first, rows["text"], cache)
    results = mean([matched(model, data, classifier, truth) for model in fits])
    twenty = (hc.fit(first.train, preset="reasons", n_concepts=20, seed=seed) for seed in SEEDS)
    print(first.concepts)
    return results | {
        "grain": first.model.span_finder.settings.grain,
        "n_concepts": [len(model.concepts) for model in fits],
        "with_20_concepts": mean([matched(model, data, classifier, truth) for model in twenty])["match"],
    }


def common_things(rows):
    truth = pd.DataFrame([dict.fromkeys(things, True) for things in rows["things"]]).notna()
    return truth.loc[:, truth.sum() >= 15]


def peers(folder, models, cache):
    train, rows = cebab.splits(folder)
    texts = train["text"], rows["text"], cebab.things(rows), 20
    return {"texts": bertopic(*texts, by_clause=False), "clauses": bertopic(*texts, by_clause=True)}


def on_clinc(folder, models, cache):
    """Fitted on 6,000 rows that the classifier was not tuned on. The things are the test rows' 150 intents."""
    classifier, rows = classifiers.tuned("clinc", folder, models), pd.read_parquet(folder / "clinc/test.parquet")
    texts, truth = classifiers.shuffled(folder, "clinc")["text"][4000:10_000], rows[["intent"]]
    first, fits = seeded(classifier, texts, cache)
    data = read(first, rows["text"], cache)
    results = mean([matched(model, data, classifier, truth) for model in fits])
    return results | {"n_concepts": [len(model.concepts) for model in fits], "fast": fast(first, data, truth, 150)}


def languages(folder, models, cache):
    """A balanced logistic head on 600 rows of one polarity. The things are those with 15 test rows."""
    encoder, results = SentenceTransformer(MULTILINGUAL), {}
    for language in ("zh", "tr"):
        train, test = (
            pd.read_parquet(folder / f"m_absa/{split}.parquet").query(f"language == '{language}'")
            for split in ("train", "test")
        )
        sides = train["things"].map(lambda things: " ".join({thing.split()[-1] for thing in things}))
        sides = sides[sides.isin(["positive", "negative"])][:600]
        head = LogisticRegression(C=0.3, class_weight="balanced")
        head.fit(encoder.encode(list(train["text"][sides.index])), list(sides))
        classifier = hc.Classifier.from_embeddings(encoder, head)
        first, fits = seeded(classifier, train["text"], cache, n_concepts=20)
        data = read(first, test["text"], cache)
        results[language] = mean([matched(model, data, classifier, common_things(test)) for model in fits])
        print(first.concepts)
    return results


def decoder(folder, models, cache):
    """A prompted language model on CEBaB, in bfloat16, beside the same concepts from clauses that are read alone."""
    train, rows = cebab.splits(folder)
    rows = rows.sample(800, random_state=0)
    classifier = hc.Classifier.from_pretrained(DECODER, classes=["negative", "positive"], dtype="bfloat16", **PROMPT)
    first, fits = seeded(classifier, train["text"], cache, n_concepts=20)
    print(first.concepts)
    data, things = read(first, rows["text"], cache), known_things(cebab.things(rows), len(rows))

    def match(model):
        return {"match": float(matches(things, {"match": torch.tensor(Reading(model, data).codes)})["match"].mean())}

    results = {"own_pass": mean(list(map(match, fits)))}
    for side in (first.train, data):
        clauses_of(side, classifier, cache)
    alone = [hc.fit(first.train, preset="reasons", n_concepts=20, seed=seed) for seed in SEEDS]
    return results | {"read_alone": mean(list(map(match, alone)))}


def edits(folder, models, cache):
    """On 1,072 reviews: the effects beside deleting in every text, and live edits beside real deletions."""
    texts, classifier = list(cebab.splits(folder)[0]["text"][:1072]), hc.Classifier.from_pretrained(classifiers.SST2)
    explainer = hc.discover(classifier, texts, encoder=False, cache_dir=cache)
    removals = Removals(Reading(explainer.model, together(explainer.train, explainer.held_out), classifier))
    real = pd.DataFrame([(r.row, r.concept) for r in removals.all], columns=["row", "concept"])
    real["change"] = removals.changes(np.arange(len(real)))[:, 1]
    told = explainer.effects().query("label == 'POSITIVE'").set_index("concept").sort_index()
    truth, held = real.groupby("concept")["change"].mean(), real[real["row"] >= len(explainer.train)]
    plain = held.groupby("concept").head(20).groupby("concept")["change"]
    results = {
        "covered": float(((told["low"] <= truth) & (truth <= told["high"])).mean()),
        "width": float((told["high"] - told["low"]).mean()),
        "width_from_20_held_out_texts": float((2 * stats.t.ppf(0.975, plain.size() - 1) * plain.sem()).mean()),
        "include_zero": int((told["low"] * told["high"] <= 0).sum()),
    }
    some, pairs = explainer.held_out.select(range(60)), []
    before = some.task.probabilities(some.logits)[:, 1].numpy()
    for concept, own in enumerate(Reading(explainer.model, some).member.T):
        if chosen := [some.texts[row] for row in own.nonzero()[0]]:
            with explainer.model.attach(classifier, {concept: 0.0}):
                live = classifier.activations(chosen).logits.softmax(1)[:, 1].numpy()
            pairs += zip(live - before[own], explainer.what_if(chosen, concept).after[:, 1] - before[own], strict=True)
    with explainer.model.attach(classifier) as trace, torch.no_grad():
        classifier.model(**classifier.tokenizer(some.texts, padding=True, return_tensors="pt"))
    gap = np.abs(trace.reasons.numpy() - explainer.transform(some.texts).to_numpy()).max()
    results |= {"live_edit_correlation": np.corrcoef(np.transpose(pairs))[0, 1], "reasons_gap": float(gap)}
    return {key: round(value, 4) for key, value in results.items()}


def lists(folder, models, cache):
    """Prints the concepts of four classifiers that people audit, for reading, and checks their names' words."""
    posts, tweets = (classifiers.shuffled(folder, name) for name in ("toxic_spans", "tweeteval_offensive"))
    short = [rows["text"][rows["text"].str.len() < 250] for rows in (posts, tweets[tweets["label"] == 0])]
    snli, results = pd.read_parquet(folder / "snli/train.parquet"), {}
    cases = {
        "unitary/toxic-bert": [*short[0][:700], *short[1][:400]],
        "cross-encoder/nli-MiniLM2-L6-H768": list(zip(snli["premise"], snli["hypothesis"], strict=True)),
    } | {name: pd.read_parquet(folder / name / "validation.parquet")["text"] for name in ("guard", "bios")}
    for name, texts in cases.items():
        classifier = name if "/" in name else classifiers.tuned(name, folder, models)
        explainer = hc.discover(classifier, texts, encoder=False, cache_dir=cache)
        print(name, explainer.concepts, explainer.scores, sep="\n", flush=True)
        spans = masked_spans(Reading(explainer.model, explainer.train).spans, explainer.train.texts)
        shares = [
            np.mean([word in folded(spans.texts[i]) for i in spans.holds[:, concept.index].nonzero()[:, 0]])
            for concept in explainer.concepts
            for word in re.findall(r"\w+", concept.name.partition(" (")[0])
            if concept.alive and not concept.flags
        ]
        results[name] = {"grain": explainer.model.span_finder.settings.grain, "rarest_word": round(min(shares), 3)}
        for side in ("summary", "control"):
            results[name][side] = {key: round(getattr(explainer.scores, side)[key], 3) for key in LEADING}
    return results


def cost(folder, models, cache):
    """CPU time on one thread, with nothing cached, beside a plain padded loop over texts sorted by their tokens."""
    texts = list(pd.read_parquet(folder / "cebab/train_exclusive.parquet")["text"])
    classifier, found = hc.Classifier.from_pretrained(classifiers.SST2), []

    @torch.no_grad()
    def plain(some, after=lambda: None):
        some = sorted(some, key=lambda text: len(classifier.tokenizer.tokenize(text)))
        for start in range(0, len(some), 32):
            classifier.model(**classifier.tokenizer(some[start : start + 32], padding=True, return_tensors="pt"))
            after()

    def attached():
        with found[0].model.attach(classifier) as trace:
            plain(texts, lambda: trace.reasons)

    runs = {
        "discover": lambda: found.append(hc.discover(classifier, texts, encoder=False)),
        "transform": lambda: found[0].transform(texts),
        "attached": attached,
    }
    plain(texts[:100])  # the first passes are slower
    return {f"{name}_in_reads": value for name, value in ratios(runs, partial(plain, texts), 1).items()}


def growth(folder, models, cache):
    """On a tiny random model, so that our own work is what is timed. A text is two clauses of other texts."""
    texts = list(pd.read_parquet(folder / "cebab/train_exclusive.parquet")["text"])
    classifier, results = hc.Classifier.from_pretrained(classifiers.SST2), {}
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 32}
    small = hc.Classifier(BertForSequenceClassification(BertConfig(**sizes)).eval(), classifier.tokenizer)
    parts = np.array([text[a:b] for text in texts for a, b in clauses.clauses(text)], dtype=object)
    made = [" ".join(two) for two in np.random.default_rng(0).choice(parts, (100_000, 2))]
    for count in (10_000, 100_000):
        results[f"seconds_{count}"] = round(seconds(partial(hc.discover, small, made[:count], encoder=False)), 1)
    return results


PARTS = {"cebab": on_cebab, "bertopic": peers, "clinc": on_clinc}
PARTS |= {part.__name__: part for part in (mams, languages, decoder, edits, lists, cost, growth)}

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
