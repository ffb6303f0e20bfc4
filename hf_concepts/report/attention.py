"""What may need a reader's attention: the findings, the groups' rates and the mistakes, each as plain data."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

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
from ..findings.table import Findings
from ..modeling.reading import Reading
from .quoting import Record, finding_rows, records
from .sample import mistakes

_CONFUSIONS, _RATES = 6, 24  # that are shown


@dataclass(frozen=True)
class Probe:
    """The options of `Explainer.findings`, or what that has `found` already."""

    descriptions: Mapping[str, str] | None = None
    encoder: Any = None
    found: Findings | None = None

    @property
    def file(self) -> Path | None:
        """Where the findings are saved. A report is for passing on, so it names no folder above the working one."""
        if self.found is None or "file" not in self.found.attrs:
            return None
        file, here = Path(self.found.attrs["file"]).resolve(), Path.cwd().resolve()
        return file.relative_to(here) if file.is_relative_to(here) else Path(file.name)

    def code(self, id: str) -> str:
        """The Python that repairs a finding."""
        if self.file is not None:
            first = f"found = hc.load_findings({self.file.as_posix()!r})"
        elif self.found is not None:
            first = "# found holds the findings that were passed to report()"
        else:
            options = [f"descriptions={dict(self.descriptions)!r}"] if self.descriptions else []
            options += [] if self.encoder is None else ["encoder=False" if self.encoder is False else "encoder=encoder"]
            # Given plain texts, `findings` would take a sample.
            first = f"found = explainer.findings({', '.join(['explainer.classifier.read(texts)', *options])})"
        return f"{first}\nfixed = explainer.repair(texts, ignore=found.pick({id!r}))\nprint(fixed.report)"

    def command(self, id: str) -> str | None:
        """The command that does the same, if the findings have a file."""
        if self.file is None:
            return None
        options = ["--findings", self.file.as_posix(), "--finding", id, "--out", "repaired"]
        return shlex.join(["hf-concepts", "repair", "CHECKPOINT", "DATA", *options])


def find_findings(reading: Reading, classifier: Classifier, groups: pd.Categorical | None, probe: Probe) -> Record:
    """The `rows` of `Explainer.findings` and those of its `evidence`, with the code that repairs each."""
    table = probe.found
    if table is None:
        table = findings(reading, classifier, groups, probe.descriptions, probe.encoder)
    rows, evidence = (finding_rows(own, reading.rewriter, reading.data.task) for own in (table, table.evidence))
    for row in rows + evidence:
        row |= {"repair": probe.code(row["id"]), "command": probe.command(row["id"])}
        row["concepts"] = [int(index) for index in row["concepts"] if index < len(reading.concepts)]
    return {"rows": rows, "evidence": evidence, "tried": list(table.tried), "notice": table.notice}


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
