"""The second tab: the findings and the evidence, each with the two buttons that mark it."""

from collections.abc import Callable, Sequence

import gradio as gr

from ..classifier.classifier import Classifier
from ..classifier.rewriting import Rewriter
from ..report.quoting import finding_rows
from .marks import Marks
from .views import Updates, guarded, panel, view

_ON_CLICK = """element.addEventListener("click", (event) => {
    const button = event.target.closest("button[data-mark]");
    if (button) trigger("click", { id: button.dataset.id, mark: button.dataset.mark });
});"""


class Review:
    """A mark moves a row between the findings and the evidence. `order` keeps the cards still for their reader."""

    def __init__(self, classifier: Classifier, marks: Marks, openings: Sequence[Callable[..., object]]) -> None:
        self.marks, self.task, self.rewriter = marks, classifier.task, Rewriter(classifier)
        self.order = gr.State([[], []])
        self.problem = panel(elem_id="mark-problem")
        self.cards = panel(elem_id="findings", js_on_load=_ON_CLICK, min_height=100)
        self._show()  # a file that cannot be read fails now, and no visitor waits for the examples
        outputs = [self.order, self.problem, self.cards]
        gr.on(openings, guarded(self._show, self.problem), None, outputs, show_progress="hidden")
        mark = guarded(self.mark, self.problem)
        self.cards.click(mark, self.order, outputs, trigger_mode="multiple", show_progress="hidden")

    def mark(self, order: list[list[str]], event: gr.EventData) -> Updates:
        try:
            self.marks.mark(event.id, event.mark)
        except OSError as error:
            raise OSError(f"The mark was not saved. {error}") from error
        return self._show(order)

    def _show(self, order: list[list[str]] | None = None) -> Updates:
        found = self.marks.read()
        tables = [finding_rows(table, self.rewriter, self.task) for table in (found, found.evidence)]
        rows = {row["id"]: row for table in tables for row in table}
        if order is None or {id for ids in order for id in ids} != rows.keys():
            order = [[row["id"] for row in table] for table in tables]
        suspects, evidence = ([rows[id] for id in ids] for ids in order)
        about = {"file": str(self.marks.file), "notice": found.notice, "tried": found.tried}
        cards = view("review", suspects, evidence, about, self.task.is_score)
        return {self.order: order, self.problem: "", self.cards: cards}
