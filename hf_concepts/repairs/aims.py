"""What a repair is asked to take out: terms, findings and concepts, each as an `Aim`."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import pandas as pd
import regex
import torch

from ..classifier.classifier import Classifier
from ..modeling.reading import Reading
from ..modeling.records import Concept
from ..text.pairs import Text, joined
from ..text.terms import MAX_TERMS, Terms, expression, names_groups, with_other_forms
from ..training.aliasing import token_of

GROUPS_STAND_IN = "your"  # what is abuse when said of a group is abuse when said of the reader's own people
_FAMILY, _RELATIVES = 4, 200  # the members that make a family, and the most that are added
_FIXED = 0.8  # of a family's places, which share their wording
_WORDINGS = r"(?<![^\W\p{Lo}])\L<own>(?![^\W\p{Lo}])"  # never inside a word of a script with spaces
_BEFORE, _AFTER = regex.compile(r"(?r)(?:\S+\s+){3}"), regex.compile(r"\s*(?:\w+|\S|$)")


@dataclass(frozen=True)
class Aim:
    """Some `terms`, or else a `group` of people. A `name` stands for all the terms, which may quote a user's texts."""

    terms: Terms | None = None
    stand_in: str = ""
    not_alone: bool = False
    group: str | None = None
    name: str | None = None
    added: int = 0  # members of a family that its finding did not list

    def __str__(self) -> str:
        if self.terms is None:
            return f"decide alike whatever the {self.group}"
        names = self.terms.names if self.name is None else [self.name]
        said = ", ".join(f'"{name}"' for name in names[:30]) + ", and more" * (len(names) > 30)
        said += f" with {self.added} more words or slots of its kind" * bool(self.added)
        if self.not_alone:
            return f"count {said} only beside other evidence"
        return f"ignore {said}" + f', reading each as "{self.stand_in}"' * bool(self.stand_in)


def aims_of(
    ignore: Any, not_alone: Any, stand_in: str | None, classifier: Classifier, texts: Sequence[Text]
) -> tuple[list[Aim], list[str]]:
    """The aims, and a sentence for each finding or term that is left as it was."""
    if not isinstance(stand_in, str | None):
        raise ValueError(f"stand_in is {stand_in!r:.80}. Give a word, or leave it out.")
    aims, notes, unmended = [], [], []
    for given, alone in ((ignore, False), (not_alone, True)):
        typed = []
        for item in _items(given):
            if isinstance(item, pd.Series) and item["group"]:
                aims.append(Aim(group=item["group"]))
            elif isinstance(item, pd.Series) and len(item["terms"]) and item["kind"] == "phrase":
                terms = _family(listed := Terms(item["terms"]), classifier, texts)
                aims.append(Aim(terms, "", alone or item["not_alone"], None, item["name"], len(terms) - len(listed)))
            elif isinstance(item, pd.Series):
                typed += item["terms"]
                unmended += [] if len(item["terms"]) else [f'"{item["name"]}" ({item["kind"]})']
            elif isinstance(item, Aim):
                aims.append(replace(item, not_alone=alone))
            else:
                typed.append(item)
        if typed:
            terms = with_other_forms(asked := Terms(typed))
            read_as = GROUPS_STAND_IN * names_groups(terms) if stand_in is None else stand_in
            aims.append(Aim(terms, "" if alone else read_as, alone))
            notes += _unmatched(asked, texts)
    if unmended:
        notes.append(
            f"A repair cannot mend {', '.join(unmended)}: it takes out words, and no words carry that. A style takes "
            "new training, on labelled texts in which it does not go with the class."
        )
    if not aims:
        raise ValueError(notes[-1] if notes else "There are 0 terms or findings. Give ignore= or not_alone=.")
    return aims, notes


def with_concepts(given: Any, names: Sequence[str], read: Callable[[], Reading]) -> list[Any]:
    """With an aim for each concept, index or name of one: the wordings of its spans in the texts."""
    items = _items(given)
    for place, item in enumerate(items):
        if isinstance(item, Concept | Integral) or (isinstance(item, str) and item in names):
            key = item.index if isinstance(item, Concept) else item
            if not isinstance(key, str) and not 0 <= int(key) < len(names):
                raise ValueError(f"There is no concept {key}. Give an index from 0 to {len(names) - 1}, or a name.")
            concept, spans = read().concepts[key], read().spans
            if not (wordings := {spans.texts[i] for i in spans.holds[:, concept.index].nonzero()[:, 0].tolist()}):
                raise ValueError(f'No span of these texts has the concept "{concept.name}". Pass texts that have it.')
            items[place] = Aim(Terms(expression(_WORDINGS, own=wordings)), name=concept.name)
    return items


def _items(given: Any) -> list[Any]:
    """One thing or several, with each finding as a row."""
    if isinstance(given, pd.DataFrame | pd.Series) and {"kind", "terms", "group"} <= set(given.keys()):
        rows = given.astype(object).where(given.notna(), None)
        return [rows] if isinstance(rows, pd.Series) else [row for _, row in rows.iterrows()]
    if isinstance(given, pd.DataFrame):
        raise TypeError("This table holds no findings. Pass rows of explainer.findings(), or one column of terms.")
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        return [] if given is None else [given]
    return [item for part in given for item in (_items(part) if isinstance(part, pd.DataFrame | pd.Series) else [part])]


def _unmatched(terms: Terms, texts: Sequence[Text]) -> list[str]:
    absent = [own.names[0] for own in map(Terms, terms.given) if not any(map(own.find, texts))]
    said = ", ".join(f'"{name}"' for name in absent[:10]) + f" and {len(absent) - 10} more" * (len(absent) > 10)
    return [f"No text holds {said}. Check the spelling: the repair only saw that where it put it in."] * bool(absent)


def _family(terms: Terms, classifier: Classifier, texts: Sequence[Text]) -> Terms:
    """With the members that a finding did not list: all that fills the same slot, and words that are read alike."""
    if len(terms) < _FAMILY:
        return terms
    return Terms([*_slot(terms, texts), *terms.given, *_relatives(terms, classifier)][:MAX_TERMS])


def _slot(terms: Terms, texts: Sequence[Text]) -> list[Any]:
    """A pattern for what stands between the three words and the one that most of the terms' places share."""
    frames = [
        ((before := _BEFORE.match(whole := joined(text), 0, start)) and before[0], _AFTER.match(whole, end)[0], term)
        for text in texts
        for start, end, term in terms.find(text)[:1]
    ]
    for (before, after), count in Counter(frame[:2] for frame in frames).most_common(1):
        members = {frame[2] for frame in frames if frame[:2] == (before, after)}
        if before and count >= _FIXED * len(frames) and len(members) >= _FAMILY:
            return [expression(rf"(?<={regex.escape(before)}).{{1,50}}?(?={regex.escape(after) or '$'})")]
    return []


@torch.no_grad()
def _relatives(terms: Terms, classifier: Classifier) -> list[str]:
    """The words of the model's vocabulary that lie about as near the members' mean embedding as most members do."""
    tokens = {token_of(classifier, form) for name in terms.names for form in (name, name.capitalize())} - {None}
    if len(tokens) < _FAMILY:
        return []
    table = classifier.model.get_input_embeddings().weight.float()
    table = torch.nn.functional.normalize(table - table.mean(0), dim=1)
    members = table[sorted(tokens)]  # type: ignore[type-var]
    bar = torch.cosine_similarity(members, members.sum(0) - members).quantile(0.25).mul(0.9).clamp(min=0.4)
    near = torch.cosine_similarity(table, members.sum(0, keepdim=True)).topk(min(_RELATIVES, len(table)))
    words = {token: classifier.tokenizer.decode([token]).strip() for token in near.indices[near.values >= bar].tolist()}
    return [word for token, word in words.items() if word.isalpha() and token_of(classifier, word) == token]
