"""A concept model together with the classifier that it explains."""

import os
import warnings
from pathlib import Path
from typing import Any

from ..analysis.evaluation import Evaluation
from ..analysis.naming import segments
from ..analysis.scores import score
from ..classifier import loading
from ..classifier.anatomy import is_peft
from ..classifier.classifier import Classifier, as_classifier
from ..data.activations import Activations
from ..data.atomic import staged_folder
from ..modeling.attachment import check_match
from ..modeling.auto import AutoConceptModel
from ..modeling.model import ConceptModel
from ..modeling.records import Concepts

ADAPTER_FOLDER = "adapter"
_SHARED = ("token", "cache_dir", "local_files_only")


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

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write a checkpoint that names the classifier. An adapter that is saved nowhere else goes in it."""
        with staged_folder(folder, last="config.json") as stage:
            self.write_files(stage)

    def write_files(self, folder: Path) -> None:
        # The fingerprint stays that of the fit, so that a classifier trained since is still noticed.
        fitted = self.model.config.source or {}
        source = self.classifier.source | {key: fitted[key] for key in ("fingerprint",) if key in fitted}
        if source["id"] is None and is_peft(self.classifier.model) and source["base_model"]:
            (folder / ADAPTER_FOLDER).mkdir()
            self.classifier.write_files(folder / ADAPTER_FOLDER)
            source["bundled"] = True
        elif source["id"] is None:
            warnings.warn(
                "The classifier is not saved anywhere, so this checkpoint cannot name it. Call "
                "classifier.save_pretrained(folder) first, or pass classifier= when loading.",
                stacklevel=3,
            )
        self.model.config.source = source
        self.model.write_files(folder)

    @classmethod
    def from_pretrained(
        cls,
        name: str | os.PathLike[str],
        classifier: Any = None,
        *,
        device: Any = None,
        dtype: Any = None,
        device_map: Any = None,
        **hub: Any,
    ) -> "Explainer":
        """Load a checkpoint and the classifier that it names, or the given `classifier` in its place.

        `hub` may hold `revision`, `subfolder`, `token`, `cache_dir` and `local_files_only`.
        """
        model = AutoConceptModel.from_pretrained(name, **hub)
        if classifier is not None and not isinstance(classifier, str | os.PathLike):
            return cls(model, classifier)
        source = model.config.source or {}
        if classifier is not None:
            where = {"name": classifier}
        elif source.get("bundled"):
            subfolder = "/".join(filter(None, [hub.get("subfolder"), ADAPTER_FOLDER]))
            where = {"name": name, "revision": hub.get("revision"), "subfolder": subfolder}
        elif source.get("id"):
            where = {
                "name": source["id"],
                "revision": source.get("revision"),
                "subfolder": source.get("subfolder", ""),
            }
        else:
            raise ValueError(f"The checkpoint {name} names no classifier. Pass it as classifier=.")
        options = {key: hub[key] for key in _SHARED if key in hub}
        options |= {key: source[key] for key in ("layer", *loading.SETTINGS) if key in source}
        try:
            loaded = Classifier.from_pretrained(**where, **options, device=device, dtype=dtype, device_map=device_map)
        except OSError as error:
            raise OSError(
                f"The classifier {where['name']} could not be loaded: {error}\nIf it has moved, pass its new "
                "place as classifier= (--classifier)."
            ) from error
        if classifier is None and source.get("bundled"):
            loaded.origin["id"] = None  # so that another copy of the checkpoint holds the adapter too
        return cls(model, loaded)

    def __repr__(self) -> str:
        return f"Explainer of {self.classifier!r}\n{self.concepts!r}"

    def _repr_html_(self) -> str:
        return self.concepts._repr_html_()
