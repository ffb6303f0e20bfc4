"""A concept model together with the classifier that it explains."""

import os
from pathlib import Path
from typing import Any

from ..analysis.evaluation import Evaluation
from ..analysis.naming import segments
from ..analysis.scores import score
from ..classifier.classifier import as_classifier
from ..data.activations import Activations
from ..modeling.attachment import check_match
from ..modeling.model import ConceptModel
from ..modeling.records import Concepts
from . import checkpoints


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
        self.classifier = as_classifier(classifier, (model.config.source or {}).get("layer"))
        check_match(model, self.classifier.site)
        self.train, self.held_out = train, held_out

    @property
    def concepts(self) -> Concepts:
        return self.model.concepts

    @property
    def segments(self) -> dict[str, list[int]]:
        """For each class, the concepts that are more active on it than on any other."""
        return segments(self.concepts, self.classifier.classes)

    @property
    def scores(self) -> Evaluation | None:
        """The scores on the held-out texts; None for a model that `discover` did not score."""
        scores = self.model.config.scores
        return None if scores is None else Evaluation.from_dict(scores)

    def score(self, texts: Any, labels: Any = None, **options: Any) -> Evaluation:
        """Score the concepts on other texts, with the options of `hc.score`. `scores` stays as it is."""
        return score(self.model, self.classifier.activations(texts, labels), self.classifier, **options)

    def report(self, path: str | os.PathLike[str], texts: Any = None, labels: Any = None) -> Path:
        """Write the report as one HTML file. Examples and errors come from `texts`, or else from `discover`'s."""
        from .reporting import write_report

        return write_report(self, path, texts, labels)

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Upload the checkpoint in one commit, and return the commit's address. See `checkpoints.push`."""
        return checkpoints.push(self, repo_id, **options)

    def save_pretrained(self, folder: str | os.PathLike[str], **options: Any) -> None:
        """Write a checkpoint that names the classifier. An adapter that is saved nowhere else goes in it."""
        checkpoints.save(self, folder, **options)

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], classifier: Any = None, **options: Any) -> "Explainer":
        """Load a checkpoint and the classifier that it names, or the given `classifier` in its place.

        The options are `revision`, `subfolder`, `token`, `cache_dir` and `local_files_only`, and for the
        classifier `device`, `dtype` and `device_map`.
        """
        return cls(*checkpoints.load(name, classifier, **options))

    def __repr__(self) -> str:
        return f"Explainer of {self.classifier!r}\n{self.concepts!r}"

    def _repr_html_(self) -> str:
        return self.concepts._repr_html_()
