"""A concept model together with the classifier that it explains."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import pandas as pd

from ..classifier.classifier import ClassifierLike, as_classifier
from ..data.activations import Activations
from ..data.arrays import Array
from ..data.counts import whole_number
from ..data.labels import Labels
from ..explain import attribution, explaining, what_if, wordings
from ..explain.evidence import MAX_CALLS
from ..explain.explanation import Explanation, table
from ..explain.reasons import MAX_REASONS
from ..findings.rates import Groups
from ..findings.table import Findings
from ..modeling.attachment import check_match
from ..modeling.merged import merged
from ..modeling.model import ConceptModel
from ..modeling.records import Concepts, Named
from ..modeling.thresholds import segments
from ..naming import renaming
from ..network.frames import caveat
from ..report.attention import Probe
from ..scoring.deletions import Deletions, deletions
from ..scoring.evaluation import Evaluation
from ..scoring.scores import score
from ..spans.spelling import restore
from ..text.pairs import Text
from ..text.texts import Texts, is_single
from . import checkpoints
from .assessing import assess, score_names
from .auditing import Auditor
from .reporting import as_findings, write_report

if TYPE_CHECKING:
    from gradio import Blocks
    from matplotlib.figure import Figure


class Explainer(Auditor):
    """What `hc.discover` returns.

    Attributes:
        model: The `ConceptModel`.
        classifier: The `Classifier`, read at the layer that the concepts were fitted on.
        train, held_out: The activations behind the fit and the scores. A reloaded explainer has none,
            since a checkpoint holds no texts.

    Args:
        embeddings: The sentence encoder's, of the held-out texts, so that `merge` can measure ConceptSim again.
    """

    def __init__(
        self,
        model: ConceptModel,
        classifier: ClassifierLike,
        *,
        train: Activations | None = None,
        held_out: Activations | None = None,
        embeddings: Array | None = None,
    ) -> None:
        self.model = model
        self.classifier = as_classifier(classifier, (model.config.source or {}).get("layer"))._judged_as(model.task)
        check_match(model.config, self.classifier.site)
        if model.span_finder is not None:
            restore(model.span_finder.vocabulary, self.classifier.runner.tokenizer)
        self.train, self.held_out, self._embeddings = train, held_out, embeddings

    @property
    def concepts(self) -> Concepts:
        """The `Concept` records, by index or by name. They print as a table, the strongest effect first.

        After `findings`, the table also says which concepts are findings.
        """
        concepts = self.model.concepts
        if self._found is not None:
            cues = self._found[self._found["cue"].notna()][::-1]
            concepts.findings = {index: row.id for row in cues.itertuples() for index in row.concepts}
        if self.model.reads_words:  # the keywords say more than one of them would
            return concepts
        if self.held_out is not None and self.held_out.clauses is not None and self.held_out.texts is not None:
            reading = self._reading(self.held_out)
            concepts.examples = {c.index: reading.spans.texts[i] for c in concepts for i in reading.typical(c.index, 1)}
        return concepts

    @property
    def segments(self) -> dict[str, list[int]]:
        """For each class, the concepts that raise it or, if that was not measured, are most active on it."""
        return segments(self.model.concepts, self.classifier.classes)

    def score(self, texts: Texts, labels: Labels | None = None, **options: Any) -> Evaluation:
        """Score the concepts on other texts, with the options of `hc.score`. `scores` stays as it is."""
        return score(self.model, self.classifier.read(texts, labels), self.classifier, **options)

    def transform(self, texts: Texts) -> pd.DataFrame:
        """How strongly each text has each concept: a row for each text, and a named column for each concept.

        Reasons are read from the text's spans, and lie between 0 and 1. Other concepts come from its state.
        """
        index = texts.index if isinstance(texts, pd.Series | pd.DataFrame) else None
        return pd.DataFrame(self._reading(texts).codes, columns=self.model.concepts.names, index=index)

    def examples(self, concept: int | str, n: int = 10, texts: Texts | None = None) -> pd.DataFrame:
        """A concept's most typical spans, short ones first: each with its `text` and its `strength`.

        By default they come from the texts of `discover`, which a reloaded explainer no longer has.
        """
        index = self.model.index_of(concept)
        return self._reading(texts, None, self._read_before).examples(index, n)

    def effects(self, texts: Texts | None = None) -> pd.DataFrame:
        """The mean change in each class's probability when a concept's spans are deleted from texts that have it.

        There is a row for each `concept` and class (`label`), the strongest concept first. A concept that speaks
        for a class has a negative `effect` on it. `low` and `high` bound that at 95%, over the `n` distinct texts
        that have it, by default among those of `discover`. Up to 200 of them are really edited. For a
        regression head the rows of "high score" hold the change in the score itself.
        """
        if texts is None and self.model.config.effects is not None:
            return Deletions.from_dict(self.model.config.effects).table(self.model.concepts)
        return deletions(self._reading(texts, None, self.held_out)).table(self.model.concepts)

    def plot(self) -> "Figure":
        """A matplotlib figure of the strongest concepts, each with what it adds to its class and the 95% interval.

        The tables of `effects`, `errors` and `drift` have a `plot()` of their own.
        """
        from ..charts.drawings import concepts_figure

        return concepts_figure(self.model.concepts, None if self.model.config.effects is None else self.effects())

    def what_if(
        self,
        texts: Text | Texts,
        remove: Named | Sequence[Named] | None = None,
        add: Named | Sequence[Named] | None = None,
        *,
        donors: Texts | None = None,
        n_wordings: int = wordings.WORDINGS,
    ) -> what_if.WhatIf:
        """The classifier's probabilities had the texts said otherwise: `before`, `after`, and the edited `texts`.

        The spans of the concepts in `remove` are deleted. Then a typical span of each concept in `add` is put in,
        in their place if there is one. Several wordings are tried, and the most central outcome is returned.

        Args:
            texts: As in `explain`: a tuple of two strings is one pair.
            remove, add: Concepts, by index or name. The name of a column of `define` removes all its values.
            donors: Texts to take the added spans from; by default those of the fit or, once reloaded, `texts`.
            n_wordings: How many to try, up to 100. Each costs a pass over the texts.
        """
        n_wordings = whole_number("n_wordings", n_wordings, 1, wordings.MAX_WORDINGS)
        removed, added = what_if.request(self.model, remove, add)
        reading = self._reading([texts] if is_single(texts) else texts)
        source = self._reading(donors, None, self._read_before or reading.data) if added else reading
        return what_if.what_if(reading, removed, wordings.wordings(source, added, n_wordings))

    def merge(self, concepts: Sequence[int | str], name: str | None = None) -> "Explainer":
        """A new explainer in which `concepts` are one, at the lowest of their indices. Later concepts move up.

        It has no kept edit. Its scores and effects are measured again if this one still holds its held-out texts.
        """
        model = merged(self.model, concepts)
        index = min(map(self.model.index_of, concepts))
        if name is not None:
            renaming.rename(model, {index: name})
        if self.held_out is not None:
            named = {key: (self.model.config.scores or {}).get(key) for key in ("dataset", "encoder")}
            encoder = False if self._embeddings is None else self._embeddings
            assess(model, self.classifier, self.train, self.held_out, encoder, named=named)
        return Explainer(model, self.classifier, train=self.train, held_out=self.held_out, embeddings=self._embeddings)

    @overload
    def explain(  # type: ignore[overload-overlap]
        self,
        text: Text,
        *,
        label: str | int | None = ...,
        words: bool = ...,
        max_reasons: int | None = ...,
        max_calls: int = ...,
    ) -> Explanation: ...

    @overload
    def explain(
        self,
        text: Texts,
        *,
        label: str | int | None = ...,
        words: bool = ...,
        max_reasons: int | None = ...,
        max_calls: int = ...,
    ) -> list[Explanation]: ...

    def explain(
        self,
        text: Text | Texts,
        *,
        label: str | int | None = None,
        words: bool = False,
        max_reasons: int | None = MAX_REASONS,
        max_calls: int = MAX_CALLS,
    ) -> Explanation | list[Explanation]:
        """Why the classifier labels a text, or a tuple of two, as it does: an `Explanation`, or a list for a list.

        Args:
            label: The class to explain; by default the one with the highest logit.
            words: Also trace the three leading concepts to words, at some hundreds of times the cost.
            max_reasons: The most clauses of a text to measure as `reasons`, each at the cost of a pass; None for all.
            max_calls: The most texts that the search for one text's evidence sends to a classifier with no gradient.
        """
        if is_single(text):
            return self._explain([text], label, words, max_reasons, max_calls)[0]
        return self._explain(text, label, words, max_reasons, max_calls)

    def explain_table(self, texts: Texts, *, label: str | int | None = None, words: bool = False) -> pd.DataFrame:
        """`explain` as a table, with a row for each text that begins with its evidence."""
        return table(self._explain(texts, label, words))

    def attribute(
        self, text: Text, concept: int | str, *, max_steps: int = attribution.DEFAULT_STEPS
    ) -> attribution.Attribution:
        """What each word of a text or pair adds to a concept, by integrated gradients."""
        index = self.model.index_of(concept)
        return attribution.attribute(self.model, self.classifier, self.classifier.as_texts([text])[0], index, max_steps)

    def rename(self, names: Mapping[Any, str]) -> None:
        """Give concepts, by index or name, your own names. They are saved with the checkpoint."""
        renaming.rename(self.model, names)
        self._score_names()

    def name_concepts(
        self, namer: renaming.Namer, texts: Texts | None = None, *, concepts: Sequence[int | str] | None = None
    ) -> None:
        """Name concepts by a function from a list of examples to a name, such as `hc.ChatNamer()`.

        The names are marked as model-written. By default the examples come from the texts of the fit,
        and every live concept is named but those that were renamed by hand.
        """
        renaming.name_with(self._reading(texts, None, self.train), namer, concepts)
        self._score_names()

    def report(
        self,
        path: str | os.PathLike[str],
        texts: Texts | None = None,
        labels: Labels | None = None,
        groups: Groups | None = None,
        *,
        note: str | None = None,
        probe: bool = True,
        descriptions: Mapping[str, str] | None = None,
        encoder: Any = None,
        findings: Findings | str | os.PathLike[str] | None = None,
    ) -> Path:
        """Write the report as one HTML file: each class's reasons, what needs attention, and the texts.

        Examples and mistakes come from `texts`, or else from those of `discover`. A `note` stands under the title.
        `groups`, `descriptions` and `encoder` are those of `findings`, but no encoder is loaded unasked if the fit
        named none. The search reads up to 2,000 edited texts: pass `findings`, as a table or its file, to show those
        instead, or `probe=False` to show none.
        """
        found = None if findings is None else as_findings(findings)
        sides, search = (self.train, self.held_out), Probe(descriptions, encoder, found) if probe else None
        return write_report(self.model, self.classifier, sides, self.scores, path, texts, labels, groups, note, search)

    def app(
        self,
        texts: Texts | None = None,
        findings: Findings | str | os.PathLike[str] | None = None,
        *,
        labels: Labels | None = None,
    ) -> "Blocks":
        """A Gradio app to try texts, mark the findings and repair the unwanted ones. Call `launch()` on it.

        Args:
            texts, labels: What a repair is trained and checked on; by default those of `discover`.
            findings: A table, or its file. By default those of the last search, else those beside the checkpoint,
                else those of a new search. Each mark is written at once to a file, which the page names.
        """
        from ..app import build

        return build(self, texts, labels, findings)

    def push_to_hub(self, repo_id: str, *, private: bool = True, **options: Any) -> str:
        """Upload the checkpoint in one commit, and return the commit's address.

        Only `private=False` creates a public repo, or pushes to one. It leaves out an unpublished adapter and an
        unpublished tokenizer's vocabulary, unless `include` names "adapter" or "vocabulary". The other options are
        those of `save_pretrained`, and `token`, `revision`, `create_pr`, `subfolder`, `commit_message` and
        `commit_description`. Names and keywords are words from your texts. No local path is uploaded.
        """
        data = self.train or self.held_out
        return checkpoints.push(self.model, self.classifier, data, repo_id, private=private, **options)

    def save_pretrained(self, folder: str | os.PathLike[str], **options: Any) -> None:
        """Write a checkpoint that names the classifier. An adapter that is saved nowhere else goes in it.

        The options are for its card: `datasets` (Hub ids), `license`, `tags`, `card` (a text of your own), and
        `examples`, the number of texts to quote for each concept. By default it holds no text.
        """
        checkpoints.save(self.model, self.classifier, self.train or self.held_out, folder, **options)

    @classmethod
    def from_pretrained(
        cls, name: str | os.PathLike[str], classifier: ClassifierLike | None = None, **options: Any
    ) -> "Explainer":
        """Load a checkpoint and the classifier that it names, or the given `classifier` in its place.

        The options are `revision`, `subfolder`, `token`, `cache_dir` and `local_files_only`, and for the
        classifier `device`, `dtype`, `device_map`, `trust_remote_code` and `allow_pickle`. No checkpoint can turn
        the last two on.
        """
        return cls(*checkpoints.load(name, classifier, **options))

    def _explain(
        self, texts: Any, label: str | int | None, words: bool, most: int | None = MAX_REASONS, calls: int = MAX_CALLS
    ) -> list[Explanation]:
        classes = self.classifier.classes
        if label is not None and label not in classes and (isinstance(label, bool) or label not in range(len(classes))):
            raise ValueError(f"There is no class {label!r}. Choose one of {classes}.")
        most = None if most is None else whole_number("max_reasons", most, 0)
        index = None if label is None else classes.index(label) if isinstance(label, str) else int(label)
        return explaining.explain(
            self.model, self.classifier, self.classifier.as_texts(texts), index, words, most, calls
        )

    @property
    def _read_before(self) -> Activations | None:
        """The larger of the fit's two sets of texts, unless its clauses would have to be read first."""
        return self.train if self.train is not None and self.train.clauses is not None else self.held_out

    def _score_names(self) -> None:
        if self.held_out is not None and self.held_out.clauses is not None:
            score_names(self._reading(self.held_out))

    def __repr__(self) -> str:
        return "\n".join(
            filter(None, [f"Explainer of {self.classifier!r}", caveat(self.model.config.source), repr(self.concepts)])
        )

    def _repr_html_(self) -> str:
        note = caveat(self.model.config.source)
        return (f"<p>{note}</p>" if note else "") + self.concepts._repr_html_()
