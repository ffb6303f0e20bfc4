"""Read three very different classifiers with the same two calls. The first call runs the self-check.

python examples/any_classifier.py
"""

import transformers

import hf_concepts as hc

TEXTS = ["The soup was cold.", "The staff were kind.", "A long wait, but a lovely room at the end of it."]
PAIRS = [(text, "The guest is happy.") for text in TEXTS]

# ModernBERT-base has no trained head, so its logits mean nothing; it shows mean pooling.
name = "answerdotai/ModernBERT-base"
transformers.set_seed(0)
pooling = transformers.AutoModelForSequenceClassification.from_pretrained(name)

for classifier, texts in [
    (hc.Classifier(pooling, transformers.AutoTokenizer.from_pretrained(name)), TEXTS),
    (hc.Classifier.from_pretrained("facebook/bart-large-mnli"), PAIRS),  # an encoder-decoder, on pairs
    (hc.Classifier.from_pretrained("cross-encoder/ms-marco-MiniLM-L6-v2"), PAIRS),  # a single logit
]:
    for layer in (-1, -3):
        reader = classifier.at(layer)
        found = reader.activations(texts)
        gap = (reader.tail(texts)(found.hidden) - found.logits).abs().max()
        print(f"{reader}: reads {reader.site.position.name}; resuming from the state is off by {gap:.1e}")
