"""The classifier's probabilities had a text said otherwise, by real edits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import regex
import torch
from pandas.api.types import is_list_like
from torch import Tensor

from ..classifier.rewriting import Rewriter
from ..data.activations import Activations
from ..data.display import inert, plain
from ..data.spans import UNSPACED, Change, rewritten
from ..data.texts import Text, joined
from ..modeling.membership import Array
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading

WORDINGS = 5  # of an added concept that are tried in each text

_SLACK = 12  # characters of markup that may follow a text's last clause
_OPENING = regex.compile(r"(?i)^(?:[\s\p{Pd}]|(?:and|but|although|though|however|yet|whereas|while|except|&)[,\s])+")
_CLOSING = regex.compile(r"(?r)[\s\p{Terminal_Punctuation}\p{Pd}…]*$")
_ENDED = regex.compile(r"(?r)(?:^|[\p{Sentence_Terminal}…\n>]['\"”’»)\]]*)\s*$")
_SENTENCE = regex.compile(r"(?s)\P{Ll}.*\p{Sentence_Terminal}")
_UNSPACED_END = regex.compile(rf"(?r)(?:{UNSPACED}|[。！？，、])$")


@dataclass(frozen=True, eq=False, repr=False)
class WhatIf:
    """Texts before and after an edit, with the real classifier's probabilities for both.

    Attributes:
        originals, texts: The texts as given, and as edited. One that the edit does not touch is the same in both.
        before, after: Their probabilities, `[n, classes]`. With `is_score`, the score's negative and the score.
        low, high: The range of `after` over the wordings that were tried. `texts` holds the most central one.
    """

    classes: list[str]
    originals: list[Text]
    texts: list[Text]
    before: Array
    after: Array
    low: Array
    high: Array
    is_score: bool = False

    @property
    def changed(self) -> list[bool]:
        return [old != new for old, new in zip(self.originals, self.texts, strict=True)]

    def to_frame(self) -> pd.DataFrame:
        """A row for each text: both wordings, and each class's probability before and after."""
        frame = pd.DataFrame({"text": self.originals, "edited": self.texts, "changed": self.changed})
        sides = {"before": self.before, "after": self.after}
        named = {f"{c} {side}": values[:, i] for i, c in enumerate(self.classes) for side, values in sides.items()}
        return pd.concat([frame, pd.DataFrame(named)], axis=1)

    def to_dict(self) -> dict[str, Any]:
        """The fields, as values that `json` can write."""
        return {name: value if isinstance(value, list | bool) else value.tolist() for name, value in vars(self).items()}

    def __repr__(self) -> str:
        changed = torch.tensor(self.changed).nonzero()[:, 0].numpy()
        lines = [f"{len(changed):,} of {len(self.texts):,} texts were edited."]
        if len(changed) and self.is_score:
            lines += [f"Their mean score: {self.before[changed, 1].mean():.3g} → {self.after[changed, 1].mean():.3g}"]
        elif len(changed):
            before, after = self.before[changed].mean(0), self.after[changed].mean(0)
            lines += ["", "Mean probability in those"]
            moved = sorted(abs(after - before).argsort()[-5:])
            lines += [f"  {inert(self.classes[c])}: {before[c]:.1%} → {after[c]:.1%}" for c in moved]
            shifts = abs(self.after - self.before)
            lines += ["", "The largest changes"]
            for row in sorted(changed, key=lambda row: -shifts[row].max())[:3]:
                c = int(self.before[row].argmax())
                lines += [f"  {plain(joined(self.originals[row]), 200)}", f"→ {plain(joined(self.texts[row]), 200)}"]
                lines += [f"  {inert(self.classes[c])}: {self.before[row, c]:.1%} → {self.after[row, c]:.1%}", ""]
        return "\n".join(lines).rstrip()


def request(model: ConceptModel, remove: Any, add: Any) -> tuple[list[int], list[int]]:
    """The concepts whose clauses go, and those that get one. A column's name removes every value of it."""
    if remove is None and add is None:
        raise ValueError("Say what the texts should have said otherwise: pass remove=[...], add=[...] or both.")
    remove, add = ([] if c is None else list(c) if is_list_like(c) else [c] for c in (remove, add))
    groups = {name: group for name, group in model.columns.items() if name not in model.concepts.names}
    removed = {i for c in remove for i in (groups[c] if isinstance(c, str) and c in groups else [model.index_of(c)])}
    added = list(dict.fromkeys(map(model.index_of, add)))
    removed.update(*(model.silences.get(index, ()) for index in added))  # to add a silence is to remove the rest
    return sorted(removed), [index for index in added if index not in model.absent]


def wordings(model: ConceptModel, reading: Reading, concepts: list[int]) -> dict[int, list[str]]:
    """For each concept, typical clauses that say nothing else, from mild to strong."""
    found = {concept: _wordings(reading, concept) for concept in concepts}
    for concept in (concept for concept, own in found.items() if not own):
        raise ValueError(
            f"No text at hand says {model.concepts[concept].name!r}, so there are no words to add. Pass donors=, "
            "texts that say it."
        )
    return found


def _wordings(reading: Reading, concept: int) -> list[str]:
    typical = reading.typical(concept, 20 * WORDINGS)
    typical = [index for index in typical if reading.holds[index].sum() == 1] or typical
    sentences = [index for index in typical if _SENTENCE.fullmatch(reading.texts[index])]
    typical = sentences if len(sentences) >= WORDINGS else typical  # a fragment may mean little elsewhere
    if not typical:
        return []
    logits = reading.logits[typical] - reading.logits[typical].mean(0)
    order = (logits @ torch.linalg.svd(logits, full_matrices=False).Vh[0]).argsort()
    parts = order.tensor_split(min(WORDINGS, len(order)))
    cores = (_CLOSING.sub("", _OPENING.sub("", reading.texts[typical[int(part.min())]])) for part in parts)
    return [core for core in cores if core]


def what_if(
    reading: Reading, data: Activations, rewriter: Rewriter, removed: list[int], added: Mapping[int, Sequence[str]]
) -> WhatIf:
    """Delete the clauses of `removed`, and put in a wording of each of `added`, in their place if there is one."""
    assert data.texts is not None
    gone = reading.deletions(reading.holds[:, removed].any(1))
    last_read = dict(zip(reading.rows.tolist(), reading.spans[:, 1].tolist(), strict=True))
    tries = max(map(len, added.values()), default=1)
    variants = [
        _edited(text, gone.get(row, []), [own[n % len(own)] for own in added.values()], last_read.get(row, 0))
        for row, text in enumerate(data.texts)
        for n in range(tries)
    ]
    after = data.task.outcomes(rewriter.logits(variants).double()).view(len(data), tries, -1)
    central = _central(after)
    return WhatIf(
        classes=data.classes,
        originals=data.texts,
        texts=[variants[row * tries + n] for row, n in enumerate(central.tolist())],
        before=data.task.outcomes(data.logits.double()).numpy(),
        after=after[torch.arange(len(data)), central].numpy(),
        low=after.amin(1).numpy(),
        high=after.amax(1).numpy(),
        is_score=data.task.is_score,
    )


def _central(outcomes: Tensor) -> Tensor:
    """For each text, the outcome that is nearest to its others."""
    return (outcomes[:, :, None] - outcomes[:, None]).norm(dim=3).sum(2).argmin(1)


def _edited(text: Text, gone: list[Change], new: list[str], last_read: int) -> Text:
    """`text` without the clauses `gone` and with the `new` ones, punctuated as a person would."""
    whole, runs = joined(text), _runs(text, gone)
    if not new:
        return rewritten(text, [_closed(whole, run) for run in runs])
    comma, stop, space = ("，", "。", "") if _UNSPACED_END.search(new[0]) else (", ", ".", " ")
    said = comma.join([new[0], *map(_lowered, new[1:])])
    if runs:
        start, end, _ = runs[0]
        said = _capitalised(said) if _ENDED.search(whole, 0, start) else _lowered(said)
        lead = _OPENING.match(whole[start:end]) if whole[:start].rstrip()[-1:].isalnum() else None
        said = (lead[0] if lead else "") + said + _closing(whole, start, end)
        return rewritten(text, [Change(start, end, said), *(_closed(whole, run) for run in runs[1:])])
    end = len(whole.rstrip())
    if 0 < last_read < end - _SLACK:  # the classifier does not read as far as the end
        return rewritten(text, [Change(0, 0, _capitalised(said) + stop + space)])
    lead = ("" if _ENDED.search(whole) else stop) + space * bool(end)
    return rewritten(text, [Change(end, end, lead + _capitalised(said) + stop)])


def _runs(text: Text, gone: list[Change]) -> list[Change]:
    """Neighbouring clauses as one, within one text of a pair."""
    whole, runs = joined(text), gone[:1]
    seam = -1 if isinstance(text, str) else len(text[0])
    for change in gone[1:]:
        if whole[runs[-1].end : change.start].strip() or runs[-1].end <= seam < change.start:
            runs.append(change)
        else:
            runs[-1] = Change(runs[-1].start, change.end)
    return runs


def _closed(text: str, run: Change) -> Change:
    """A deletion that leaves its full stop to the clause before, in place of that one's comma."""
    before = _CLOSING.search(text, 0, run.start).start()
    if _ENDED.search(text, 0, run.start) or not _ENDED.search(text, 0, run.end):
        return run
    return Change(before, run.end, _closing(text, run.start, run.end))


def _closing(text: str, start: int, end: int) -> str:
    return str(_CLOSING.search(text, start, end)[0])


def _capitalised(words: str) -> str:
    return words[:1].upper() + words[1:]


def _lowered(words: str) -> str:
    """Without the capital of a sentence's start, unless the first word is "I" or an abbreviation."""
    return words[:1].lower() + words[1:] if words[1:2].islower() or words.startswith("A ") else words
