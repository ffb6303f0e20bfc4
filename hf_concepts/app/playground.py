"""The first tab: a text's decision and evidence, what an edit changed, and a slider for a concept."""

from collections.abc import Sequence

import gradio as gr

from ..classifier.classifier import Classifier
from ..classifier.rewriting import Rewriter
from ..explainer.explainer import Explainer
from ..modeling.reading import Reading
from ..network.frames import caveat
from ..report.quoting import answer, twins
from ..text.pairs import Text
from .entry import Entry
from .views import Updates, guarded, panel, view

_BARS = 5  # classes


def bars(classifier: Classifier, text: Text) -> list[tuple[str, float, bool]]:
    """The likeliest classes, each with its probability and whether the text is given it. A score has none."""
    if classifier.task.is_score:
        return []
    logits = Rewriter(classifier).logits([text])
    probabilities, given = classifier.task.probabilities(logits)[0], classifier.task.membership(logits)[0]
    rows = zip(classifier.classes, probabilities.tolist(), given.tolist(), strict=True)
    return sorted(rows, key=lambda row: (not row[2], -row[1]))[:_BARS]


class Playground:
    """What belongs to one visitor is in `last`, the text that they last had explained."""

    def __init__(self, app: gr.Blocks, explainer: Explainer, examples: Sequence[Text]) -> None:
        self.explainer, self.last = explainer, gr.State()
        self.has_hooks = not caveat(explainer.model.config.source)  # a function has no state to edit
        with gr.Row():
            with gr.Column():
                self.entry = Entry(explainer.classifier, examples, "try")
                with gr.Row():
                    explain = gr.Button("Explain", variant="primary")
                    another = gr.Button("Another example", visible=bool(examples))
                self.change = panel(elem_id="change")
            with gr.Column():
                self.result = panel(view("hint"), elem_id="result", min_height=100)
                with gr.Column(visible=False, variant="panel") as self.dial:
                    self.concept = gr.Dropdown([], label="Turn down a concept of this text", filterable=False)
                    self.strength = gr.Slider(0, 100, 100, step=5, label="Its strength, in percent", elem_id="strength")
                    self.turned = panel(elem_id="turned")

        outputs = [self.last, self.change, self.result, self.dial, self.concept, self.strength, self.turned]
        edited, fresh = guarded(self.explain, self.result), guarded(self.explain_afresh, self.result)
        triggers = [explain.click, self.entry.first.submit, self.entry.second.submit]
        inputs = [*self.entry.fields, self.last]
        gr.on(triggers, edited, inputs, outputs, trigger_mode="always_last", show_progress_on=self.result)
        if examples:
            for event in (app.load, another.click(self.entry.another, None, self.entry.fields).then):
                event(fresh, self.entry.fields, outputs, show_progress_on=self.result)
        gr.on(
            [self.concept.input, self.strength.change],
            guarded(self.turn_down, self.turned),
            [self.last, self.concept, self.strength],
            self.turned,
            trigger_mode="always_last",
            show_progress="hidden",
        )

    def explain_afresh(self, kind: str, first: str, second: str) -> Updates:
        return self.explain(kind, first, second, None)

    def explain(self, kind: str, first: str, second: str, last: Text | None) -> Updates:
        classifier, text = self.explainer.classifier, self.entry.read(kind, first, second)
        why = self.explainer.explain([text])[0]
        change = [] if last in (None, text) else twins(Rewriter(classifier), classifier.task, last, text)
        concepts = self._concepts_of(text, {span.concept for span in why.evidence}) if self.has_hooks else []
        lacks_concepts = self.has_hooks and not concepts
        return {
            self.last: text,
            self.result: view("explanation", why._repr_html_(), bars(classifier, text), lacks_concepts),
            self.change: view("change", change),
            self.dial: gr.Column(visible=bool(concepts)),
            self.concept: gr.Dropdown(concepts, value=concepts[0][1] if concepts else None),
            self.strength: 100,
            self.turned: view("turned", None, None),
        }

    def turn_down(self, text: Text | None, concept: int | None, strength: float | None) -> Updates:
        """`try_edit` hooks only its own pass, so no other visitor's answer can change."""
        if text is None or concept is None or strength in (None, 100):
            return {self.turned: view("turned", None, None)}
        classifier = self.explainer.classifier
        before = Rewriter(classifier).logits([text])[0]
        after = self.explainer.try_edit({concept: strength / 100}, [text]).logits[0]
        said = [answer(logits, classifier.task, classifier.classes) for logits in (before, after)]
        return {self.turned: view("turned", strength, said)}

    def _concepts_of(self, text: Text, of_evidence: set[int | None]) -> list[tuple[str, int]]:
        """The name and index of each, with those of the evidence first."""
        model = self.explainer.model
        has = Reading.of_texts(model, self.explainer.classifier, [text], None).member[0]
        ranked = sorted(model.concepts.ranked(), key=lambda own: own.index not in of_evidence)
        return [(f"#{own.index} {own.name}", own.index) for own in ranked if has[own.index]]
