"""Concept models that need no fit, so that what a report should say of them is known."""

import warnings

import numpy as np
import torch

import hf_concepts as hc
from hf_concepts.data.activations import Clauses
from hf_concepts.naming.describing import describe_state
from hf_concepts.report.contents import report_contents
from hf_concepts.report.page import report_html
from hf_concepts.report.sample import Sample
from hf_concepts.scoring.deletions import Deletions
from hf_concepts.text.clauses import clauses
from hf_concepts.text.pairs import joined

WORDS = ["pizza", "battery", "café", "novel", "東京", "مطعم"]
LETTERS = str.maketrans("0123456789", "bcdfghjklm")  # texts that differ only in a number give no keywords
HOSTILE = (
    '</title></script></style></svg><script>window.hit = 1</script><img src=x onerror="window.hit = 1">\''
    " {{ 7 * 7 }} $\\frac$ &lt; \x00\x1b\u202e"
)


class Axes(hc.ConceptModel):
    """Concept i is the state's coordinate i, where that is above one half."""

    def __init__(self, config):
        super().__init__(config)
        self.directions = torch.nn.Parameter(torch.eye(config.n_concepts, config.hidden_size), requires_grad=False)

    def encode(self, hidden):
        values = hidden @ self.directions.T
        return values * (values > 0.5)

    def decode(self, concepts, norm=None):
        return concepts @ self.directions


def same_clauses(data):
    """Clauses that each have the state of their whole text."""
    found = [(row, span) for row, text in enumerate(data.texts) for span in clauses(text)]
    rows, spans = (torch.tensor(column) for column in zip(*found, strict=True))
    words, hidden = [joined(data.texts[row])[slice(*span)] for row, span in found], data.hidden[rows]
    return Clauses(rows, spans, words, torch.ones_like(rows), hidden, hidden, data.logits[rows], torch.ones_like(rows))


class Case:
    """Each text has one concept, holds that concept's word, and gets the class `concept % n_outputs`.

    Concept 0 has twice as many texts as the others, and every other text of concept 1 has a wrong label.
    """

    note = None

    def __init__(self, n=420, n_concepts=6, n_outputs=2, task=None, text=None, classes=None, dead=0):
        generator, live = torch.Generator().manual_seed(0), n_concepts - dead
        self.main = torch.arange(n) % (live + 1) % live
        hidden = 0.03 * torch.randn(n, n_concepts + 2, generator=generator)
        hidden[torch.arange(n), self.main] = 2 + torch.rand(n, generator=generator)
        self.weights = torch.eye(max(n_outputs, 2))[torch.arange(n_concepts + 2) % max(n_outputs, 2)][:, :n_outputs]
        text = text or (lambda row, concept: f"the {WORDS[concept % 6]} {row}")
        texts = [text(row, concept) for row, concept in enumerate(self.main.tolist())]
        self.data = hc.Activations(hidden, self.head(hidden), texts, classes=classes, task=task)
        self.data.clauses = same_clauses(self.data)
        self.wrong = (self.main == 1) & (torch.arange(n) % 2 == 0)
        self.data.labels = self.data.predictions.clone()
        self.data.labels[self.wrong] = 1 - self.data.labels[self.wrong]
        config = hc.ConceptConfig(hidden_size=n_concepts + 2, n_concepts=n_concepts, n_outputs=n_outputs, task=task)
        self.model = Axes(config)
        lettered = [joined(own).translate(LETTERS) for own in texts]
        named = hc.Activations(hidden, self.data.logits, lettered, classes=classes, task=task)
        self.model.set_concepts(describe_state(self.model, named))
        self.embeddings = hidden.flip(1)  # the states themselves would be refused
        effect = np.zeros((n_concepts, len(self.data.classes)))
        for concept in self.model.concepts[:live]:  # deleting concept i takes 0.6 / (i + 1) from its class
            effect[concept.index, self.data.classes.index(concept.label)] = -0.6 / (concept.index + 1)
        measured = Deletions(self.data.classes, np.full(n_concepts, 40), effect, np.full_like(effect, 0.01))
        self.model.config.effects = measured.to_dict()
        self.rescore()

    def head(self, states):
        """A state with no concept gets the last class, or no label."""
        return states @ self.weights - 1 + 0.5 * (torch.arange(self.weights.shape[1]) == self.weights.shape[1] - 1)

    def rescore(self):
        with warnings.catch_warnings(action="ignore"):
            self.evaluation = hc.score(self.model, self.data, self.head, self.embeddings)

    def html(self):
        return report_html(report_contents(self.model, Sample.given(self.data), self.evaluation, note=self.note))


def hostile_case():
    """Markup in every place that a user or a checkpoint controls."""
    case = Case(text=lambda row, concept: f"{WORDS[concept]} {HOSTILE} {row}", classes=['"><img src=x>', HOSTILE])
    for record in case.model.config.concepts:
        record.update(name=HOSTILE, keywords=["<script>", "(", "\\", HOSTILE], keyword_weights=[1.0, 0.5, 0.5, 0.1])
    case.model.config.source = {"id": "<img src=x onerror=hit()>", "template": HOSTILE, "layer": HOSTILE}
    case.evaluation.problems.append(HOSTILE)
    case.note = HOSTILE
    return case
