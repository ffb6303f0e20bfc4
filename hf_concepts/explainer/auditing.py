"""The part of an `Explainer` that asks about many texts, and mends what it finds."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from torch import nn

from ..classifier.classifier import Classifier, Pipeline, checked_labels
from ..data.activations import Activations
from ..data.labels import Labels
from ..explain import editing
from ..findings import auditing, confusions, drift, errors, suspects
from ..findings.rates import Groups, checked_groups, groups_of
from ..findings.table import Findings
from ..modeling.attachment import Attachment
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading, together
from ..modeling.records import Named
from ..network.frames import check_own_states
from ..repairs import aims, repairing
from ..repairs.report import Repaired
from ..scoring.evaluation import Evaluation
from ..text.texts import Texts, as_texts


class Auditor:
    """The base of `Explainer`, which describes the attributes."""

    model: ConceptModel
    classifier: Classifier
    train: Activations | None
    held_out: Activations | None
    _found: Findings | None = None  # by the last search

    @property
    def scores(self) -> Evaluation | None:
        """The scores on the held-out texts; None for a model that `discover` did not score."""
        scores = self.model.config.scores
        return None if scores is None else Evaluation.from_dict(scores)

    def findings(
        self,
        texts: Texts | None = None,
        labels: Labels | None = None,
        groups: Groups | None = None,
        *,
        descriptions: Mapping[str, str] | None = None,
        encoder: Any = None,
        earlier: Findings | None = None,
    ) -> Findings:
        """What the classifier relies on and probably should not, the most harmful first. It needs no labels.

        At most 3,000 texts are read: 1,000 of `texts`, or none if those of `discover` serve, and 2,000 edits.
        What is taken for evidence of the task is in the table's `evidence`.

        Args:
            labels: They add the concepts that come with mistakes, and the labels that may be wrong.
            groups: A column with each text's group. The table's `rates` then has each group's rates and gaps,
                for which up to 1,000 more texts are read.
            descriptions: What classes mean whose names say nothing, as in `{"LABEL_1": "spam or a scam"}`.
            encoder: The sentence encoder that judges whether a cue is evidence, as in `hc.discover`. With False,
                the strongest cues are listed unjudged.
            earlier: Findings of an earlier run. Those that were marked keep their ids and marks.

        Returns:
            A row for each finding, with a short `id`, a `severity` and a `next_step`. Its `kind` is "phrase",
            "group", "style", "fragile", "one side", "unread", "mistakes" or "labels". The first three are cues that
            a `share` of the texts have. `removed` is what one adds to the probability of `label` in its own texts,
            and `added` what it adds in texts that lack it. `effect` is the larger, and for the other kinds a share of
            the texts. `low` and `high` bound it at 95%, over `n` texts. `detail` says in words what was measured, and
            `why` how it was judged. `examples` are texts of yours, and `edited` is what was read in their place.
            Where `confirmed` is False, only a correlation was shown.
        """
        meant = auditing.described(self.classifier.classes, descriptions)
        if not isinstance(earlier, Findings | None):
            raise TypeError(f"earlier is {earlier!r:.80}. Pass findings, such as hc.load_findings('findings.json').")
        if texts is None and groups is not None:
            raise ValueError("There are groups but no texts. Pass the texts that they belong to.")
        reading, named = self._sampled(texts, labels, groups)
        self._found = auditing.findings(reading, self.classifier, named, meant, encoder, earlier)
        return self._found

    def errors(self, texts: Texts | None = None, labels: Labels | None = None) -> pd.DataFrame:
        """The classifier's error rate on each concept's texts, by default the held-out ones.

        `low` and `high` bound the rate at 95%. `p_value` is Fisher's one-sided test of its being above
        `other_error_rate`, that of the remaining texts; `q_value` corrects it for the number of concepts, and
        `significant` is `q_value < 0.05`. `mistakes` lists rows of `texts`, or of `held_out.texts`, strongest
        activation first. What cannot be measured, such as the rate of a concept that no text has, is NaN.
        """
        return errors.errors_by_concept(self._reading(texts, labels, self.held_out))

    def confusions(self, texts: Texts | None = None, labels: Labels | None = None) -> pd.DataFrame:
        """The concepts and spans behind each kind of mistake, the commonest first; by default on held-out texts.

        `n_mistakes` texts of class `true` were `predicted` another. Their `kind` is "false positive" or "false
        negative" of `label`, the later of the two classes. A `share` of them has the concept, against `share_right`
        of that true class's texts that came out right; `significant` says that this is beyond chance.
        `spans` are the concept's clauses in those `rows`. They were deleted from `n_deleted` of the texts, and
        `n_mended` of those then came out right.
        """
        return confusions.confusions(self._reading(texts, labels, self.held_out))

    def suspect_labels(self, texts: Texts | None = None, labels: Labels | None = None) -> pd.DataFrame:
        """The rows whose label is probably wrong, the likeliest first; by default among the held-out texts.

        `row` is the place in `texts`, or in `held_out.texts`. `probability` is what the classifier gives the row's
        `label`, and `suggested` is what it says instead. Every disagreement is listed, so read from the top until
        the labels turn out right. A classifier that was trained on these rows may have learnt their mistakes.
        """
        return suspects.suspect_labels(self._data(texts, labels, self.held_out))

    def drift(self, before: Texts, after: Texts) -> pd.DataFrame:
        """Each concept's rate in two sets of texts, and the change with its interval.

        `low` and `high` bound `change`, after minus before, at 95%. `p_value` is Fisher's two-sided test,
        `q_value` corrects it for the number of concepts, and `significant` is `q_value < 0.05`.
        """
        return drift.drift(self._reading(before), self._reading(after))

    def try_edit(
        self, scale: Mapping[Any, float], texts: Texts | None = None, labels: Labels | None = None
    ) -> editing.EditResult:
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

    def apply_edit(self, target: nn.Module | Classifier | Pipeline | None = None) -> Attachment:
        """Turn the kept edit on in a pipeline or a model, by default the classifier's own.

        In a `with` block it acts in that thread or task alone. Otherwise it stands, in every thread, until the
        result's `remove` is called.
        """
        if not self.edit:
            raise ValueError("This checkpoint holds no edit. Keep one first, as in set_edit({3: 0.0}).")
        return self.model.attach(self.classifier if target is None else target, self.edit, layer=self.classifier.layer)

    def repair(
        self,
        texts: Texts | None = None,
        labels: Labels | None = None,
        *,
        concepts: Named | Sequence[Named] | None = None,
        **options: Any,
    ) -> Repaired:
        """A repaired copy of the classifier, which saves as an ordinary transformers folder.

        With `ignore=`, it ignores those findings or terms, and with `concepts=` the spans of those concepts, by index
        or name. With neither, it has the kept edit in its weights. It is trained on `texts`, by default those of the
        fit, and its `report` compares it with the original on a fifth of them. The options are those of `hc.repair`.
        """
        given: Any = texts
        if texts is None or isinstance(texts, Activations):
            data = self._data(texts, labels, self.train)
            given, labels = data.texts, data.labels
        if concepts is not None:
            reading = self._reading(texts, None, self.train)
            options["ignore"] = [*aims.concept_aims(concepts, reading), *aims.items_of(options.get("ignore"))]
        if options.get("ignore") is None and options.get("not_alone") is None:
            options = {name: value for name, value in options.items() if name not in ("ignore", "not_alone")}
            return repairing.repair_edit(self.model, self.classifier, self.edit, given, labels, **options)
        return repairing.repair(self.classifier, given, labels, **options)

    def _sampled(self, texts: Any, labels: Any, groups: Groups | None) -> tuple[Reading, pd.Categorical | None]:
        """The reading of the texts that a search needs, and their groups."""
        if texts is None or isinstance(texts, Activations):
            data = self._data(texts, labels, self.held_out)
            if texts is None and self.train is not None:
                data = together(*(own.select(self._sampled_rows(own)) for own in (data, self.train)))
            named = None if groups is None else checked_groups(groups, len(data))
            return self._reading(data), named
        given = self.classifier.as_texts(texts)
        truth = checked_labels(self.classifier, given, labels)
        named = groups_of(texts, groups, len(given))
        rows = auditing.sampled_rows(self.classifier, given, named)
        reading = self._reading([given[row] for row in rows])
        reading.data.labels = None if truth is None else truth[rows]
        return reading, None if named is None else named[rows]

    def _sampled_rows(self, data: Activations) -> list[int]:
        return auditing.sampled_rows(self.classifier, as_texts(data.texts), None)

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

    def _reading(self, texts: Any, labels: Any = None, default: Activations | None = None) -> Reading:
        if texts is not None and not isinstance(texts, Activations):
            return Reading.of_texts(self.model, self.classifier, texts, labels)
        return Reading(self.model, self._data(texts, labels, default), self.classifier)
