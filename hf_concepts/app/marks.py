"""The findings file that the app's marks go to."""

import os
import threading
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from ..data.labels import Labels
from ..explainer.explainer import Explainer
from ..explainer.reporting import as_findings, search_encoder
from ..findings.table import FILE, Finding, Findings, findings_file, load_findings, rows_of
from ..text.texts import Texts

_WRITING = threading.Lock()


class Marks:
    """The file is read anew for every mark, so none is lost that another visitor or `hf-concepts mark` has made.

    Args:
        table: The caller's own findings, which are marked too.
    """

    def __init__(self, file: Path, table: Findings | None = None) -> None:
        self.file, self.table = file.absolute(), table

    def read(self) -> Findings:
        return load_findings(self.file)

    def mark(self, id: str, mark: str) -> None:
        with _WRITING:
            found = self.read()
            found.mark(id, mark)
            found.save(self.file)
            if self.table is not None and id in _by_id(self.table):
                self.table.mark(id, mark)
                self.table.attrs["file"] = str(self.file)


def open_marks(
    explainer: Explainer,
    findings: Findings | str | os.PathLike[str] | None,
    texts: Texts | None,
    labels: Labels | None,
    can_search: bool,
) -> Marks | None:
    """None if there are no findings, and no texts to search. A file that is named and missing is written."""
    checkpoint = explainer.model.name_or_path
    beside = [Path(checkpoint, FILE)] if checkpoint and os.path.isdir(checkpoint) else []
    if findings is None:
        findings = explainer._found if explainer._found is not None else next(filter(Path.is_file, beside), None)
    if findings is None and not can_search:
        return None

    def search() -> Findings:
        return explainer.findings(texts, labels, encoder=search_encoder(explainer.model))

    if isinstance(findings, str | os.PathLike):
        file = findings_file(findings)
        if can_search and not file.exists():
            search().save(file)
        return Marks(file)
    return _of_table(search() if findings is None else as_findings(findings), beside)


def _of_table(table: Findings, beside: list[Path]) -> Marks:
    """A table goes to the first file that is free or holds the same findings, where a restart finds it again."""
    own = [Path(table.attrs["file"])] if "file" in table.attrs else []
    writable = [file for file in own + beside if os.access(file.parent, os.W_OK)]
    numbered = (Path(f"findings-{number}.json") for number in count(2))
    file = next(file for file in chain(writable, [Path(FILE)], numbered) if not file.exists() or _holds(file, table))
    with _WRITING:
        saved = _by_id(load_findings(file)) if file.exists() else {}
        for id, row in _by_id(table).items():
            if row.mark is None and id in saved and (mark := saved[id].mark):
                table.mark(id, mark)
        table.save(file)
    table.attrs["file"] = str(file.absolute())
    return Marks(file, table)


def _by_id(table: Findings) -> dict[str, Finding]:
    return {row.id: row for row in rows_of(table) + rows_of(table.evidence)}


def _holds(file: Path, table: Findings) -> bool:
    """Whether the file has these findings, with the same examples, whatever their marks."""
    with suppress(ValueError, OSError):
        theirs, ours = ({id: row.examples for id, row in _by_id(own).items()} for own in (load_findings(file), table))
        return theirs == ours
    return False
