"""The third tab: repair the unwanted findings, read the verdict, compare the two models, and save the copy."""

from collections.abc import Callable, Sequence
from pathlib import Path

import gradio as gr

from ..classifier.classifier import Classifier
from ..classifier.rewriting import Rewriter
from ..data.labels import Labels
from ..data.progress import reporting_to
from ..explain import telling
from ..explain.evidence import find_evidence
from ..explainer.explainer import Explainer
from ..findings.table import rows_of
from ..gate.watching import NOT_FIXED
from ..repairs.report import Repaired
from ..report.quoting import answer
from ..text.pairs import Text
from ..text.texts import Texts, is_preferences
from ..training.copying import why_no_refit
from .entry import Entry
from .marks import Marks
from .playground import bars
from .views import Updates, guarded, panel, view

_NO_TEXTS = "A repair is trained on your texts. Start the app with them: hf-concepts app CHECKPOINT DATA."
_STAGES = ["Training the copy", "Checking the copy"]  # those that `repair` counts


class Workshop:
    """A visitor tries and saves the `copy` whose verdict they were shown. One who arrives later gets the `latest`."""

    def __init__(
        self, explainer: Explainer, marks: Marks, texts: Texts | None, labels: Labels | None, has_texts: bool
    ) -> None:
        self.explainer, self.marks, self.texts, self.labels = explainer, marks, texts, labels
        self.obstacle = why_no_refit(explainer.classifier) or (None if has_texts else _NO_TEXTS)
        self.latest: Repaired | None = None

    def lay_out(self, examples: Sequence[Text], openings: Sequence[Callable[..., object]]) -> None:
        self.copy, self.plan = gr.State(), panel(elem_id="plan")
        use_labels = gr.Checkbox(label="Train on the true labels or preferences too", visible=self._has_labels())
        start = gr.Button("Repair the unwanted findings", variant="primary", visible=self.obstacle is None)
        self.verdict = panel(elem_id="verdict", min_height=80)
        with gr.Column(visible=False) as self.rest:
            panel(view("section", "Try a text on both models"))
            self.entry = Entry(self.explainer.classifier, examples, "both")
            compare = gr.Button("Compare")
            self.both = panel(elem_id="both")
            panel(view("section", "Save the copy"))
            folder = gr.Textbox("repaired", label="A new folder, on the machine that runs the app", elem_id="folder")
            save = gr.Button("Save")
            self.saved = panel(elem_id="saved")

        outputs = [self.copy, self.plan, self.verdict, self.rest, self.both, self.saved]
        gr.on(openings, guarded(self.open, self.plan), self.copy, outputs, show_progress="hidden")
        start.click(guarded(self.repair, self.plan), use_labels, outputs, show_progress_on=self.verdict)
        compare.click(guarded(self.compare, self.both), [self.copy, *self.entry.fields], self.both)
        save.click(guarded(self.save, self.saved), [self.copy, folder], self.saved)

    def open(self, copy: Repaired | None) -> Updates:
        unwanted = rows_of(self.marks.read().unwanted)
        updates = {self.plan: view("plan", unwanted, self.obstacle, self.explainer.classifier.task.is_score)}
        return updates | self._shown(self.latest) if copy is None and self.latest is not None else updates

    def repair(self, use_labels: bool, bar: gr.Progress = gr.Progress()) -> Updates:  # noqa: B008
        unwanted, stage = self.marks.read().unwanted, 0
        if unwanted.empty:
            raise ValueError('Nothing is marked as unwanted. Mark a finding under "Review the findings" first.')

        def report(description: str, done: int, total: int) -> None:
            nonlocal stage
            if description == "Repairing":
                stage, done, description = min(done, len(_STAGES) - 1), 0, "starting"
            step = f"Step {stage + 1} of {len(_STAGES)}: {_STAGES[stage]}"
            bar(done / max(total, 1), f"{step} ({description.lower()})")

        report("Repairing", 0, 1)
        with reporting_to(report):
            copy = self.explainer.repair(self.texts, self.labels, ignore=unwanted, use_labels=use_labels)
        self.latest = copy
        return self.open(copy) | self._shown(copy)

    def compare(self, copy: Repaired | None, kind: str, first: str, second: str) -> Updates:
        text = self.entry.read(kind, first, second)
        sides = [_side(classifier, text) for classifier in (self.explainer.classifier, _at_hand(copy))]
        return {self.both: view("both", sides)}

    def save(self, copy: Repaired | None, name: str | None) -> Updates:
        """Only into a new or empty folder, so that neither the original nor anything else is ever replaced."""
        if not name or not name.strip():
            raise ValueError("Name a folder first.")
        folder = Path(name.strip()).expanduser().resolve()
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise FileExistsError(f"{folder} already exists, and the app replaces nothing. Name a new folder.")
        _at_hand(copy).save_pretrained(folder)
        return {self.saved: view("saved", str(folder))}

    def _shown(self, copy: Repaired) -> Updates:
        measured = copy.report.findings
        verdict = view("verdict", copy.report, list(measured["name"][measured["verdict"] == NOT_FIXED]))
        return {
            self.copy: copy,
            self.verdict: verdict,
            self.rest: gr.Column(visible=True),
            self.both: "",
            self.saved: "",
        }

    def _has_labels(self) -> bool:
        if self.obstacle is not None or is_preferences(self.texts):
            return self.obstacle is None
        train = self.explainer.train
        labels = train.labels if self.texts is None and train is not None else self.labels
        return labels is not None and not self.explainer.classifier.task.is_score


def _at_hand(copy: Repaired | None) -> Repaired:
    if copy is None:
        raise ValueError("This page has no repaired copy any more. Reload it.")
    return copy


def _side(classifier: Classifier, text: Text) -> dict[str, object]:
    """A score's evidence is set against the average score, which is not known for the copy."""
    rewriter = Rewriter(classifier)
    told = None if classifier.task.is_score else telling.as_html(find_evidence(rewriter, [text])[0], {})
    said = answer(rewriter.logits([text])[0], classifier.task, classifier.classes)
    return {"answer": said, "told": told, "bars": bars(classifier, text)}
