"""Real classifiers of each kind: their outputs against their own library's, then `discover` and the report.

    python benchmarks/kinds.py DATA OUT logistic onnx reranker zero_shot

DATA holds review_sentences, cebab and clinc as <name>/<split>.parquet. It needs onnx and onnxruntime.
"""

import argparse
import json
from pathlib import Path

import pandas as pd
import torch
import transformers
from scipy.special import softmax
from sentence_transformers import CrossEncoder, SentenceTransformer
from sklearn.linear_model import LogisticRegression
from timing import record

import hf_concepts as hc

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def rows(name, split, count):
    return pd.read_parquet(args.data / name / f"{split}.parquet").sample(frac=1, random_state=0).head(count)


def logistic():
    encoder, train = SentenceTransformer(MINILM, device="cpu"), rows("review_sentences", "train", 500)
    head = LogisticRegression(C=10).fit(encoder.encode(list(train["text"])), train["label"])
    classifier = hc.Classifier.from_embeddings(MINILM, head, ["negative", "positive"])
    return classifier, rows("review_sentences", "test", 400)["text"], lambda t: head.predict_proba(encoder.encode(t))


def onnx():
    import onnxruntime

    model = transformers.AutoModelForSequenceClassification.from_pretrained(SST2, attn_implementation="eager")
    tokenizer, names = transformers.AutoTokenizer.from_pretrained(SST2), ["input_ids", "attention_mask"]
    sample = tokenizer(["a text", "a longer text here"], padding=True, return_tensors="pt")
    axes, file = {name: {0: "batch", 1: "time"} for name in names}, args.out / "sst2.onnx"
    torch.onnx.export(model, tuple(sample[n] for n in names), file, input_names=names, dynamic_axes=axes, dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)

    def predict(texts):
        batch = tokenizer(texts, padding=True, truncation=True, return_tensors="np")
        return softmax(session.run(None, {name: batch[name] for name in names})[0], axis=1)

    classifier = hc.Classifier.from_function(predict, ["negative", "positive"])
    return classifier, rows("cebab", "train_exclusive", 300)["text"], predict


def reranker():
    model = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", device="cpu")
    pairs = [("is the service slow", text) for text in rows("cebab", "train_exclusive", 300)["text"]]
    classifier = hc.Classifier.from_pretrained("cross-encoder/ms-marco-MiniLM-L6-v2", device="cpu")
    return classifier, pairs, lambda texts: [[-score, score] for score in model.predict(texts)]


def zero_shot():
    pipe = transformers.pipeline("zero-shot-classification", "facebook/bart-large-mnli", device="cpu")
    table, classes = rows("clinc", "train", 15_000), ["banking", "travel"]
    texts = table["text"][table["domain"].isin(classes) & (table["text"].str.count(" ") < 6)].head(200)

    def predict(texts):
        return [[found["scores"][found["labels"].index(name)] for name in classes] for found in pipe(texts, classes)]

    return hc.Classifier(pipe, classes=classes), texts, predict


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("kinds", nargs="+")
args = parser.parse_args()
args.out.mkdir(parents=True, exist_ok=True)
file = Path(__file__).parent / "results" / "kinds.json"
for name in args.kinds:
    classifier, texts, predict = globals()[name]()
    explainer = hc.discover(classifier, list(texts), n_concepts=10, encoder=False)
    data = explainer.held_out.select(range(20))
    gap = (data.task.outcomes(data.logits) - torch.as_tensor(predict(data.texts))).abs().max()
    explainer.save_pretrained(args.out / name)
    print(explainer, explainer.scores, explainer.explain(max(data.texts, key=lambda text: len(str(text)))), sep="\n\n")
    found = {"texts": len(texts), "largest_gap": float(gap), "recovery": explainer.scores.summary["recovery_accuracy"]}
    record("kinds", (json.loads(file.read_text()) if file.exists() else {}) | {name: found})
    explainer.report(args.out / f"{name}.html")
