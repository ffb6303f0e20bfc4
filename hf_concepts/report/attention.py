"""What may need a reader's attention: the findings, the groups' rates and the mistakes, each as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate
from typing import Any

import pandas as pd
import regex

from ..classifier.classifier import Classifier
from ..data.activations import Activations
from ..data.duplicates import row_groups
from ..data.intervals import effective_counts, share_interval
from ..data.task import is_labelled
from ..findings.auditing import findings
from ..findings.confusions import concept_rows
from ..findings.errors import errors_by_concept
from ..findings.rates import RATE, group_rates
from ..findings.suspects import SUSPECT, suspect_labels
from ..findings.table import FILE, Findings
from ..modeling.reading import Reading
from ..text.pairs import Text, joined
from .listing import Mark, decision_name, pieces
from .sample import LONGEST, mistakes

_CONFUSIONS, _RATES, _EXAMPLES = 6, 24, 2  # that are shown
_EXCERPT = 240  # characters
_TOKEN = regex.compile(r"\s+|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w+|.")

Record = dict[str, Any]


@dataclass(frozen=True)
class Probe:
    """The options of `Explainer.findings`, or what that has `found` already."""

    descriptions: Mapping[str, str] | None = None
    encoder: Any = None
    found: Findings | None = None

    def call(self) -> str:
        """The code that searches the same texts in the same way. Given texts, `findings` would take a sample."""
        if self.found is not None:
            return f"found = hc.load_findings({FILE!r})"
        options = [f"descriptions={dict(self.descriptions)!r}"] if self.descriptions else []
        options += [] if self.encoder is None else ["encoder=False" if self.encoder is False else "encoder=encoder"]
        return f"found = explainer.findings({', '.join(['explainer.classifier.read(texts)', *options])})"


def find_findings(reading: Reading, classifier: Classifier, groups: pd.Categorical | None, probe: Probe) -> Record:
    """The rows of `Explainer.findings`, with examples that show each edit and what the classifier says to it."""
    table = probe.found
    if table is None:
        table = findings(reading, classifier, groups, probe.descriptions, probe.encoder)
    shown = {"rows": records(pd.DataFrame(table)), "evidence": records(pd.DataFrame(table.evidence))}
    pairs = [pair for rows in shown.values() for row in rows for pair in _example_pairs(row)]
    reading.rewriter.logits([text for pair in pairs for text in pair])  # in one round
    for row in (*shown["rows"], *shown["evidence"]):
        row["examples"] = [_twins(reading, *pair) for pair in _example_pairs(row)]
        row["concepts"] = list(map(int, row["concepts"]))
        mend = f"fixed = explainer.repair(texts, ignore=found.pick({row['id']!r}))"
        row["repair"] = row["repair"] and f"{probe.call()}\n{mend}\nprint(fixed.report)"
        del row["edited"], row["cue"]
    return shown | {"tried": list(table.tried), "notice": table.notice}


def _example_pairs(row: Record) -> list[tuple[Text, Text]]:
    return list(zip(row["examples"][:_EXAMPLES], row["edited"] or row["examples"], strict=False))


def _twins(reading: Reading, text: Text, edited: Text) -> list[Record]:
    """A text and, if it differs, its edited form, each around what was changed."""
    texts, data = list(dict.fromkeys([text, edited])), reading.data
    tokens = [_TOKEN.findall(joined(own)[:LONGEST]) for own in (text, edited)]
    steps = SequenceMatcher(None, tokens[0], tokens[1], autojunk=False).get_opcodes()
    changes = [step[1:] for step in steps if step[0] != "equal"]
    found = []
    for side, (own, logits) in enumerate(zip(texts, reading.rewriter.logits(texts), strict=True)):
        places = [0, *accumulate(map(len, tokens[side]))]
        spans = [(places[change[2 * side]], places[change[2 * side + 1]]) for change in changes]
        marks = [Mark(*_trimmed(joined(own), *span), side="changed") for span in spans]
        parts = pieces(own, marks, _EXCERPT, marks[0][:2] if marks else None)
        found.append({"parts": parts, "predicted": decision_name(data.task.predict(logits), data.classes)})
    if data.labels is not None and text in reading.texts and mistakes(data)[row := reading.texts.index(text)]:
        found[0]["wrong_for"] = decision_name(data.labels[row], data.classes)
    return found


def _trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    """A span without the spaces at its ends, unless it has nothing else."""
    said = text[start:end]
    return (end - len(said.lstrip()), start + len(said.rstrip())) if said.strip() else (start, end)


def find_rates(data: Activations, groups: pd.Categorical) -> Record:
    """The rows of `group_rates` with the clearest gaps. With labels, those of errors, since true rates may differ."""
    table = group_rates(data, groups)
    if (table["measure"] != RATE).any():
        table = table[table["measure"] != RATE]
    return {"rows": records(table.sort_values("q_value", kind="stable")[:_RATES].sort_index()), "size": len(table)}


def find_errors(reading: Reading) -> Record | None:
    """None if no text has a label."""
    data = reading.data
    if data.labels is None or not (labelled := is_labelled(data.labels)).any():
        return None
    wrong = mistakes(data)[labelled]
    frame = errors_by_concept(reading).query("n_texts > 0").drop(columns="mistakes")
    frame = frame.sort_values(["significant", "error_rate"], ascending=False)
    return {
        "n_labelled": len(wrong),
        "n_wrong": int(wrong.sum()),
        "rate": int(wrong.sum()) / len(wrong),
        "interval": share_interval(*effective_counts(wrong, row_groups(data)[labelled.numpy()])),
        "confusions": _confusions(reading),
        "by_concept": dict(zip(frame.index.tolist(), records(frame), strict=True)),
        "significant": frame.index[frame["significant"]].tolist(),
        "n_suspects": int((suspect_labels(data)["probability"] < SUSPECT).sum()),
        "suspect_below": SUSPECT,
    }


def _confusions(reading: Reading) -> list[Record]:
    """The commonest kinds of mistake, with the concepts that clearly come with each."""
    frame, found = concept_rows(reading), []
    for (true, predicted), rows in list(frame.groupby(["true", "predicted"], sort=False))[:_CONFUSIONS]:
        clear = rows[rows["significant"]].sort_values("p_value")["index"].drop_duplicates().tolist()
        found.append(
            {"true": true, "predicted": predicted, "count": int(rows["n_mistakes"].iloc[0]), "concepts": clear}
        )
    return found


def records(frame: pd.DataFrame) -> list[Record]:
    """Rows of plain values, with None for NaN."""
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))
