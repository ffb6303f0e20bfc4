"""A concept model together with the classifier that it explains."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..audit import confusions, drift, editing, errors, isolating, repairing, suspects, triggers
from ..classifier.classifier import as_classifier
from ..classifier.framing import caveat, check_own_states
from ..classifier.rewriting import Rewriter
from ..data.activations import Activations
from ..data.texts import as_texts
from ..explain import attribution, contributions, what_if, wordings
from ..explain.explanation import Explanation, table
from ..explain.reasons import MAX_REASONS
from ..modeling.attachment import Attachment, check_match
from ..modeling.membership import segments
from ..modeling.merged import merged
from ..modeling.model import ConceptModel
from ..modeling.reading import clauses_of, codes_of, read
from ..modeling.records import Concepts
from ..naming import renaming
from ..scoring.deletions import Deletions, deletions
from ..scoring.evaluation import Evaluation
from ..scoring.scores import score
from . import checkpoints
from .assessing import assess, score_names
from .reporting import write_report

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Explainer:
    """What `hc.discover` returns.

    Attributes:
        model: The `ConceptModel`.
        classifier: The `Classifier`, read at the layer that the concepts were fitted on.
        train, held_out: The activations behind the fit and the scores. A reloaded explainer has none,
            since a checkpoint holds no texts.
    """

    def __init__(
        self,
        model: ConceptModel,
        classifier: Any,
        *,
        train: Activations | None = None,
        held_out: Activations | None = None,
    ) -> None:
        self.model = model
        self.classifier = as_classifier(classifier, (model.config.source or {}).get("layer")).judged_as(model.task)
        check_match(model.config, self.classifier.site)
        self.train, self.held_out = train, held_out

    @property
    def concepts(self) -> Concepts:
        """The `Concept` records, by index or by name. They print as a table, the strongest effect first."""
        concepts = self.model.concepts
        if self.held_out is not None and self.held_out.clauses is not None and self.held_out.texts is not None:
            reading = read(self.model, self.classifier, self.held_out)
            concepts.examples = {c.index: reading.texts[i] for c in concepts for i in reading.typical(c.index, 1)}
        return concepts

    @property
    def segments(self) -> dict[str, list[int]]:
        """For each class, the concepts that are more active on it than on any other."""
        return segments(self.model.concepts, self.classifier.classes)

    @property
    def scores(self) -> Evaluation | None:
        """The scores on the held-out texts; None for a model that `discover` did not score."""
        scores = self.model.config.scores
        return None if scores is None else Evaluation.from_dict(scores)

    def score(self, texts: Any, labels: Any = None, **options: Any) -> Evaluation:
        """Score the concepts on other texts, with the options of `hc.score`. `scores` stays as it is."""
        return score(self.model, self.classifier.read(texts, labels), self.classifier, **options)

    def transform(self, texts: Any) -> pd.DataFrame:
        """How strongly each text has each concept: a row for each text, and a named column for each concept.

        Reasons are read from the text's clauses, and lie between 0 and 1. Other concepts come from its state.
        """
        data = self._data(texts)
        codes = codes_of(self.model, self.classifier, data)
        index = texts.index if isinstance(texts, pd.Series | pd.DataFrame) else None
        return pd.DataFrame(codes.numpy(), columns=self.model.concepts.names, index=index)

    def examples(self, concept: int | str, n: int = 10, texts: Any = None) -> pd.DataFrame:
        """A concept's most typical spans, short ones first: each with its `text` and its `strength`.

        By default they come from the texts of `discover`, which a reloaded explainer no longer has.
        """
        index = self.model.index_of(concept)
        data = self._read_before() if texts is None else self._data(texts)
        return read(self.model, self.classifier, data).examples(index, n, data)

    def effects(self, texts: Any = None) -> pd.DataFrame:
        """The mean change in each class's probability when a concept's spans are deleted from texts that have it.

        There is a row for each `concept` and class (`label`), the strongest concept first. A concept that speaks
        for a class has a negative `effect` on it. `low` and `high` bound that at 95%, over `n` distinct texts:
        up to 200 of `texts`, or else those that `discover` measured, held out for all but rare concepts. For a
        regression head the rows of "high score" hold the change in the score itself.
        """
        if texts is None and self.model.config.effects is not None:
            return Deletions.from_dict(self.model.config.effects).table(self.model.concepts)
        data = self._data(texts, None, self.held_out)
        reading = read(self.model, self.classifier, data)
        return deletions(reading, data, Rewriter(self.classifier, data)).table(self.model.concepts)

    def plot(self) -> "Figure":
        """A matplotlib figure of the strongest concepts, each with what it adds to its class and the 95% interval.

        The tables of `effects`, `errors` and `drift` have a `plot()` of their own.
        """
        from ..charts.results import concepts_figure

        return concepts_figure(self.model.concepts, None if self.model.config.effects is None else self.effects())

    def what_if(
        self,
        texts: Any,
        remove: Any = None,
        add: Any = None,
        *,
        donors: Any = None,
        n_wordings: int = wordings.WORDINGS,
    ) -> what_if.WhatIf:
        """The classifier's probabilities had the texts said otherwise: `before`, `after`, and the edited `texts`.

        The spans of the concepts in `remove` are deleted. Then a typical span of each concept in `add` is put in,
        in their place if there is one. Several wordings are tried, and the most central outcome is returned.

        Args:
            remove, add: Concepts, by index or name. The name of a column of `define` removes all its values.
            donors: Texts to take the added spans from; by default those of the fit or, once reloaded, `texts`.
            n_wordings: How many to try, up to 100. Each costs a pass over the texts.
        """
        if type(n_wordings) is not int or not 1 <= n_wordings <= wordings.MAX_WORDINGS:
            raise ValueError(f"n_wordings is {n_wordings!r}. Give a whole number from 1 to {wordings.MAX_WORDINGS}.")
        removed, added = what_if.request(self.model, remove, add)
        data = self._data([texts] if isinstance(texts, str) else texts)
        said = {}
        if added:
            source = (
                self._read_before() if donors is None and self.train is not None else self._data(donors, None, data)
            )
            said = wordings.wordings(self.model, read(self.model, self.classifier, source), added, n_wordings)
        reading = read(self.model, self.classifier, data)
        return what_if.what_if(reading, data, Rewriter(self.classifier, data), removed, said)

    def merge(self, concepts: Sequence[int | str], name: str | None = None) -> "Explainer":
        """A new explainer in which `concepts` are one, at the lowest of their indices. Later concepts move up.

        It has no kept edit. Its scores and effects are measured again if this one still holds its held-out texts.
        """
        model = merged(self.model, concepts)
        index = min(map(self.model.index_of, concepts))
        if name is not None:
            renaming.rename(model, {index: name})
        if self.held_out is not None:
            named = {"dataset": (self.model.config.scores or {}).get("dataset")}
            assess(model, self.classifier, self.train, self.held_out, encoder=False, named=named)
        return Explainer(model, self.classifier, train=self.train, held_out=self.held_out)

    def explain(
        self, text: Any, *, label: str | int | None = None, words: bool = False, max_reasons: int | None = MAX_REASONS
    ) -> Any:
        """Why the classifier labels a text, or a tuple of two, as it does: an `Explanation`, or a list for a list.

        Args:
            label: The class to explain; by default the one with the highest logit.
            words: Also trace the three leading concepts to words, at some hundreds of times the cost.
            max_reasons: The most spans of a text to measure, each at the cost of a pass; None for all.
        """
        single = isinstance(text, str) or (isinstance(text, tuple) and [isinstance(t, str) for t in text] == [True] * 2)
        found = self._explain([text] if single else text, label, words, max_reasons)
        return found[0] if single else found

    def explain_table(self, texts: Any, *, label: str | int | None = None, words: bool = False) -> pd.DataFrame:
        """`explain` as a table, with a row for each text and its strongest span for and against."""
        return table(self._explain(texts, label, words))

    def attribute(
        self, text: Any, concept: int | str, *, max_steps: int = attribution.DEFAULT_STEPS
    ) -> attribution.Attribution:
        """What each word of a text or pair adds to a concept, by integrated gradients."""
        index = self.model.index_of(concept)
        return attribution.attribute(self.model, self.classifier, as_texts([text])[0], index, max_steps)

    def errors(self, texts: Any = None, labels: Any = None) -> pd.DataFrame:
        """The classifier's error rate on each concept's texts, by default the held-out ones.

        `low` and `high` bound the rate at 95%. `p_value` is Fisher's one-sided test of its being above
        `other_error_rate`, that of the remaining texts; `q_value` corrects it for the number of concepts, and
        `significant` is `q_value < 0.05`. `mistakes` lists rows of `texts`, or of `held_out.texts`, strongest
        activation first. What cannot be measured, such as the rate of a concept that no text has, is NaN.
        """
        return errors.errors_by_concept(self.model, self._read(texts, labels, self.held_out))

    def confusions(self, texts: Any = None, labels: Any = None) -> pd.DataFrame:
        """The concepts and spans behind each kind of mistake, the commonest first; by default on held-out texts.

        `n_mistakes` texts of class `true` were `predicted` another. Their `kind` is "false positive" or "false
        negative" of `label`, the later of the two classes. A `share` of them has the concept, against `share_right`
        of that true class's texts that came out right; `significant` says that this is beyond chance.
        `spans` are the concept's clauses in those `rows`. They were deleted from `n_deleted` of the texts, and
        `n_mended` of those then came out right.
        """
        return confusions.confusions(self.model, self.classifier, self._read(texts, labels, self.held_out))

    def suspect_labels(self, texts: Any = None, labels: Any = None) -> pd.DataFrame:
        """The rows whose label is probably wrong, the likeliest first; by default among the held-out texts.

        `row` is the place in `texts`, or in `held_out.texts`. `probability` is what the classifier gives the row's
        `label`, and `suggested` is what it says instead. Every disagreement is listed, so read from the top until
        the labels turn out right. A classifier that was trained on these rows may have learnt their mistakes.
        """
        return suspects.suspect_labels(self._data(texts, labels, self.held_out))

    def shortcuts(self, texts: Any = None) -> pd.DataFrame:
        """Words and patterns that move the label: first those behind a concept, then those that act alone.

        By default on the texts of the fit, with the held-out effects. `recall` is the share of the concept's texts
        that hold the `pattern`, and `precision` the share of the pattern's `n_texts` texts that have the concept.
        Concepts that split a marker between them are listed in `shared_with` and `shared_names`, and count together.

        A row of `kind` "word" has no concept, and no `index`: put into other texts, its pattern gives `label` to the
        share `flip_rate` of them, and raises its probability by `effect` (`low` to `high` at 95%).

        A hint is no verdict: "terrible" may rightly decide a review, where a file's footer may not.
        """
        data, scores = self._data(texts, None, self.train), self.scores
        if texts is not None or scores is None:
            scores = score(self.model, data, self.classifier, encoder=False)
        return triggers.all_hints(self.model, self.classifier, data, scores)

    def isolate(self, pattern: str, texts: Any = None) -> "Explainer":
        """A new explainer whose concepts hold only what a marker adds, and whose edit removes them all.

        Use it where removing a concept from `shortcuts` would take its class along. The classifier reads up to
        1,000 texts, by default those of the fit, with and without the hint's `pattern`.
        """
        check_own_states(self.model.config.source, "edit")
        texts = self._data(None, None, self.train).texts if texts is None else texts
        model, train, held_out = isolating.isolate(self.classifier, as_texts(texts), pattern)
        return Explainer(model, self.classifier, train=train, held_out=held_out)

    def drift(self, before: Any, after: Any) -> pd.DataFrame:
        """Each concept's rate in two sets of texts, and the change with its interval.

        `low` and `high` bound `change`, after minus before, at 95%. `p_value` is Fisher's two-sided test,
        `q_value` corrects it for the number of concepts, and `significant` is `q_value < 0.05`.
        """
        return drift.drift(self.model, self._read(before), self._read(after))

    def try_edit(self, scale: Mapping[Any, float], texts: Any = None, labels: Any = None) -> editing.EditResult:
        """How many predictions an edit fixes and breaks, by default on the held-out texts. Nothing is kept.

        `scale` maps concepts, by index or name, to factors: 0 removes one.
        """
        check_own_states(self.model.config.source, "edit")
        self.model.factors(scale)  # a wrong name fails before the texts are read
        return editing.try_edit(self.model, self._data(texts, labels, self.held_out), self.classifier, scale)

    @property
    def edit(self) -> dict[int, float]:
        """The edit that is saved with the checkpoint, as factors by concept index."""
        return {int(index): float(factor) for index, factor in (self.model.config.edit or {}).items()}

    def set_edit(self, scale: Mapping[Any, float] | None) -> None:
        """Keep this edit in the checkpoint, for `apply_edit` and `repair`, in place of any other; None keeps none."""
        check_own_states(self.model.config.source if scale else None, "edit")
        scale = {} if scale is None else scale
        self.model.factors(scale)
        self.model.config.edit = {str(self.model.index_of(key)): float(value) for key, value in scale.items()} or None

    def apply_edit(self, target: Any = None) -> Attachment:
        """Turn the kept edit on in a pipeline or a model, by default the classifier's own.

        In a `with` block it acts in that thread or task alone. Otherwise it stands, in every thread, until the
        result's `remove` is called.
        """
        if not self.edit:
            raise ValueError("This checkpoint holds no edit. Keep one first, as in set_edit({3: 0.0}).")
        return self.model.attach(self.classifier if target is None else target, self.edit, layer=self.classifier.layer)

    def repair(self, texts: Any = None, labels: Any = None, **options: Any) -> repairing.Repaired:
        """A copy of the classifier with the kept edit in its weights, which saves as an ordinary transformers folder.

        It is trained towards the edited predictions on `texts`, by default those of the fit. Its `report` gives
        before and after on a fifth of them, held out; `labels` serve only that. The options are `method`,
        `n_examples`, `seed` and fields of `TrainingArguments`, as in `hc.repair`, but the default method is "blocks".
        """
        data = self._data(texts, labels, self.train) if texts is None or isinstance(texts, Activations) else texts
        return repairing.repair_edit(self.model, self.classifier, self.edit, data, labels, **options)

    def rename(self, names: Mapping[Any, str]) -> None:
        """Give concepts, by index or name, your own names. They are saved with the checkpoint."""
        renaming.rename(self.model, names)
        self._score_names()

    def name_concepts(
        self, namer: renaming.Namer, texts: Any = None, *, concepts: Sequence[int | str] | None = None
    ) -> None:
        """Name concepts by a function from a list of examples to a name, such as `hc.ChatNamer()`.

        The names are marked as model-written. By default the examples come from the texts of the fit,
        and every live concept is named but those that were renamed by hand.
        """
        renaming.name_with(self.model, self._data(texts, None, self.train), namer, concepts)
        self._score_names()

    def report(
        self,
        path: str | os.PathLike[str],
        texts: Any = None,
        labels: Any = None,
        *,
        note: str | None = None,
        probe: bool = True,
    ) -> Path:
        """Write the report as one HTML file: each class's reasons, what needs attention, and the texts.

        Examples and mistakes come from `texts`, or else from those of `discover`. A `note` stands under the title.
        `probe=False` leaves out the tests for bias and shortcuts, which read about 1,200 short texts.
        """
        sides = self.train, self.held_out
        return write_report(self.model, self.classifier, sides, self.scores, path, texts, labels, note, probe)

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Upload the checkpoint in one commit, and return the commit's address.

        The options are those of `save_pretrained`, and `private`, `token`, `revision`, `create_pr`, `subfolder`,
        `commit_message` and `commit_description`. An adapter that is not on the Hub goes along if its base model
        is there. Names and keywords are words from your texts. No local path is uploaded.
        """
        return checkpoints.push(self.model, self.classifier, self.train or self.held_out, repo_id, **options)

    def save_pretrained(self, folder: str | os.PathLike[str], **options: Any) -> None:
        """Write a checkpoint that names the classifier. An adapter that is saved nowhere else goes in it.

        The options are for its card: `datasets` (Hub ids), `license`, `tags`, `card` (a text of your own), and
        `examples`, the number of texts to quote for each concept. By default it holds no text.
        """
        checkpoints.save(self.model, self.classifier, self.train or self.held_out, folder, **options)

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], classifier: Any = None, **options: Any) -> "Explainer":
        """Load a checkpoint and the classifier that it names, or the given `classifier` in its place.

        The options are `revision`, `subfolder`, `token`, `cache_dir` and `local_files_only`, and for the
        classifier `device`, `dtype`, `device_map`, `trust_remote_code` and `allow_pickle`. No checkpoint can turn
        the last two on.
        """
        return cls(*checkpoints.load(name, classifier, **options))

    def _explain(
        self, texts: Any, label: str | int | None, words: bool, most: int | None = MAX_REASONS
    ) -> list[Explanation]:
        classes = self.classifier.classes
        if label is not None and label not in classes and (isinstance(label, bool) or label not in range(len(classes))):
            raise ValueError(f"There is no class {label!r}. Choose one of {classes}.")
        if most is not None and (type(most) is not int or most < 0):
            raise ValueError(f"max_reasons is {most!r}. Give a whole number, or None for every span.")
        index = None if label is None else classes.index(label) if isinstance(label, str) else int(label)
        return contributions.explain(self.model, self.classifier, as_texts(texts), index, words, most)

    def _data(self, texts: Any, labels: Any = None, default: Activations | None = None) -> Activations:
        """The states of `texts`, which may be `Activations` already, with any attached edit left out."""
        if labels is not None and (texts is None or isinstance(texts, Activations)):
            raise ValueError("There are labels but no texts. Pass the texts that they belong to.")
        if texts is None and default is not None:
            return default
        if texts is None:
            raise ValueError(
                "Pass texts. Only an explainer fresh from `discover` has its own: a checkpoint holds none."
            )
        return texts if isinstance(texts, Activations) else self.classifier.read(texts, labels)

    def _read(self, texts: Any, labels: Any = None, default: Activations | None = None) -> Activations:
        """`_data`, with its clauses if the concepts are read from those."""
        data = self._data(texts, labels, default)
        if self.model.reads_clauses and data.texts is not None:
            clauses_of(data, self.classifier)
        return data

    def _read_before(self) -> Activations:
        """The larger of the fit's two sets of texts, unless its clauses would have to be read first."""
        has_clauses = self.train is not None and self.train.clauses is not None
        return self._data(None, None, self.train if has_clauses else self.held_out)

    def _score_names(self) -> None:
        if self.held_out is not None and self.held_out.clauses is not None:
            score_names(self.model, read(self.model, self.classifier, self.held_out), self.held_out)

    def __repr__(self) -> str:
        return "\n".join(
            filter(None, [f"Explainer of {self.classifier!r}", caveat(self.model.config.source), repr(self.concepts)])
        )

    def _repr_html_(self) -> str:
        note = caveat(self.model.config.source)
        return (f"<p>{note}</p>" if note else "") + self.concepts._repr_html_()
