"""The part of an `Explainer` that asks about many texts, and mends what it finds."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from torch import nn

from ..classifier.classifier import Classifier, Pipeline
from ..data.activations import Activations
from ..data.labels import Labels
from ..explain import editing
from ..findings import confusions, drift, errors, search, suspects, triggers
from ..findings.rates import Groups
from ..findings.table import Findings
from ..modeling.attachment import Attachment
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading
from ..network.frames import check_own_states
from ..repairs import repairing
from ..scoring.evaluation import Evaluation
from ..scoring.scores import score
from ..text.texts import Texts


class Auditor:
    """The base of `Explainer`, which describes the attributes."""

    model: ConceptModel
    classifier: Classifier
    train: Activations | None
    held_out: Activations | None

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
    ) -> Findings:
        """What the classifier relies on and should not, the most suspicious first. It needs no labels.

        Some texts propose each finding, and edits of others confirm it. At most 3,000 texts are read: 1,000 of
        `texts`, or none if those of `discover` serve, and 2,000 edits. An empty table says what was `tried`.

        Args:
            labels: They add the concepts that come with mistakes, and the labels that may be wrong.
            groups: A column with each text's group. The table's `rates` then has each group's rates and gaps.
            descriptions: What classes mean whose names say nothing, as in `{"LABEL_1": "spam or a scam"}`.
            encoder: The sentence encoder that judges whether a word has to do with a class, as in `hc.discover`.
                With False, only markup, codes and fixed wordings are judged.

        Returns:
            A row for each finding. Its `kind` is "phrase", "group", "style", "fragile", "one side", "unread",
            "mistakes" or "labels". `effect` is the rise in the probability of `label` for the first three, and a
            share of texts for the others; `low` and `high` bound it at 95%, over `n` texts. `detail` says in words
            what was measured. `examples` are texts of yours, and `edited` is what was read in their place. Where
            `confirmed` is False, only a correlation was shown. `repair` is the call that mends it, if there is one;
            that reads `terms`, `group` and `not_alone`, which marks evidence that is enough by itself.
        """
        meant = search.described(self.classifier.classes, descriptions)
        if texts is None or isinstance(texts, Activations):
            if texts is None and groups is not None:
                raise ValueError("There are groups but no texts. Pass the texts that they belong to.")
            reading = self._reading(texts, labels, self.held_out)
            more = self.train if texts is None else None
            return search.findings(reading, self.classifier, groups, meant, encoder, more)
        reading, groups = search.sampled(self.model, self.classifier, texts, labels, groups)
        return search.findings(reading, self.classifier, groups, meant, encoder)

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

    def shortcuts(self, texts: Texts | None = None) -> pd.DataFrame:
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
        return triggers.all_hints(self._reading(data), self.classifier, scores)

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

    def repair(self, texts: Texts | None = None, labels: Labels | None = None, **options: Any) -> repairing.Repaired:
        """A repaired copy of the classifier, which saves as an ordinary transformers folder.

        With `ignore=`, it ignores those findings, concepts or terms. Otherwise it has the kept edit in its weights.
        It is trained on `texts`, by default those of the fit, and its `report` gives before and after on a fifth of
        them, held out. The options are those of `hc.repair`.
        """
        data = self._data(texts, labels, self.train) if texts is None or isinstance(texts, Activations) else texts
        return repairing.repair_by(self.model, self.classifier, self.edit, data, labels, **options)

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
