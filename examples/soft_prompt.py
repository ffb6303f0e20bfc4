"""Turn a small Llama into a news classifier by a soft prompt, explain it, save it and load it again.

    python examples/soft_prompt.py [DATA] [--out FOLDER]

DATA is AG News, as a Hub data set or a file. The sizes suit a CPU; on a GPU, raise them.
"""

import argparse
from pathlib import Path

import hf_concepts as hc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", nargs="?", default="fancyzhx/ag_news")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--out", type=Path, default=Path("out/soft_prompt"))
parser.add_argument("--steps", type=int, default=400)
parser.add_argument("--texts", type=int, default=600, help="texts to explain, none of them tuned on")
parser.add_argument("--dtype")
parser.add_argument("--encoder", help="the sentence encoder behind ConceptSim")
args = parser.parse_args()

data = hc.load_texts(args.data).shuffle(seed=0)
data = data.map(lambda row: {"text": " ".join(row["text"].split()[:16])}, keep_in_memory=True)  # the headline, roughly
unseen, tuning = data.select(range(args.texts)), data.select(range(args.texts, len(data))).take(2 * args.steps + 50)
classes = data.features["label"].names

# Class names as the answers, where they are single tokens, give a small model less to learn than digits.
prompt = {"template": "{text}\nTopic:", "label_tokens": [" World", " Sports", " Business", " Technology"]}


def accuracy(*parts: hc.Activations) -> float:
    return sum(int((part.predictions == part.labels).sum()) for part in parts) / sum(map(len, parts))


untuned = hc.Classifier.from_pretrained(args.model, classes=classes, dtype=args.dtype, **prompt)
print(f"Untuned: {accuracy(untuned.activations(unseen, unseen['label'])):.1%} of {len(unseen)} texts", flush=True)
del untuned

options = {"max_steps": args.steps, "learning_rate": 0.1, "held_out": 0.05, "dtype": args.dtype}
classifier = hc.tune_prompt(args.model, tuning, tuning["label"], classes, **prompt, **options)
classifier.save_pretrained(args.out / "adapter")

explainer = hc.discover(classifier, unseen, unseen["label"], n_concepts=12, encoder=args.encoder)
print(f"Tuned: {accuracy(explainer.train, explainer.held_out):.1%} of the same texts")
print(explainer.concepts, explainer.scores, sep="\n\n")
explainer.save_pretrained(args.out / "concepts")

again = hc.Explainer.from_pretrained(args.out / "concepts", dtype=args.dtype)  # base, adapter and template
sample = unseen["text"][:8]
same = again.classifier.activations(sample).logits.equal(classifier.activations(sample).logits)
print(f"Reloaded, with equal logits: {same}")
