"""Making a model read one word as another, by giving it the other's embedding."""

from collections import Counter
from collections.abc import Sequence

import torch

from ..classifier.classifier import Classifier
from ..text.pairs import Text
from ..text.terms import Terms


@torch.no_grad()
def alias(classifier: Classifier, words: Sequence[str], stand_in: str, texts: Sequence[Text]) -> None:
    """Give each word that is one token the embedding of `stand_in`, if that is one too. `classifier` is changed.

    A token that is mostly the start of other words in `texts` is left alone.
    """
    runner = classifier.runner
    if not words or (source := token_of(classifier, stand_in)) is None:
        return
    seen = Counter(token for inputs in runner.tokenize(texts)[0] for token in inputs["input_ids"])
    answers = () if runner.prompt is None else runner.prompt.label_ids  # a language model's head may share the rows
    weight = classifier.model.get_input_embeddings().weight
    terms = Terms(words)
    counts = Counter(terms.names[match.term] for text in texts for match in terms.find(text))
    for word in words:
        for token in {token_of(classifier, form) for form in (word, word.lower(), word.capitalize(), word.upper())}:
            if token is not None and token not in answers and seen[token] <= 2 * counts[word] + 1:
                weight[token] = weight[source]


def token_of(classifier: Classifier, word: str) -> int | None:
    """The token of a word after a space, if it has exactly one. That of a text's start may be any word's end."""
    tokenizer = classifier.runner.tokenizer
    before, after = tokenizer(["a", f"a {word}"], add_special_tokens=False)["input_ids"]
    return after[-1] if after[:-1] == before and after[-1] not in tokenizer.all_special_ids else None
