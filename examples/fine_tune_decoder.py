"""Fine-tune a small language model to answer the paper's prompt, and find the concepts that it decides by.

    python examples/fine_tune_decoder.py [DATA] [--out FOLDER]

DATA is any labelled data set or file. The sizes suit a CPU; on a GPU, raise them.
"""

import argparse
from pathlib import Path

import hf_concepts as hc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", nargs="?", default="fancyzhx/ag_news")
parser.add_argument("--model", default="EleutherAI/pythia-70m")
parser.add_argument("--out", type=Path, default=Path("out/decoder"))
parser.add_argument("--texts", type=int, default=1500, help="texts to tune on, and as many others to explain")
args = parser.parse_args()

data = hc.load_texts(args.data).shuffle(seed=0).take(2 * args.texts)
data = data.map(lambda row: {"text": " ".join(row["text"].split()[:20])}, keep_in_memory=True)
tuning, unseen = data.take(args.texts), data.skip(args.texts)

classifier = hc.tune(args.model, tuning, tuning["label"], method="full", num_train_epochs=1)
print(classifier.metrics, flush=True)
classifier.save_pretrained(args.out / "classifier")

explainer = hc.discover(classifier, unseen, unseen["label"])  # at the block before the last
print(explainer.concepts, explainer.scores, sep="\n\n")
explainer.save_pretrained(args.out / "concepts")
explainer.report(args.out / "report.html")
