"""One method's fits and scores on states that are already read."""

import math
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import pandas as pd
import torch

from ..classifier.classifier import Classifier
from ..data.activations import Activations
from ..modeling.model import ConceptModel
from ..modeling.scaling import Code, bind_tail
from ..modeling.thresholds import class_scores
from ..network.processes import from_main
from ..scoring.ablation import random_split
from ..scoring.evaluation import Evaluation
from ..scoring.scores import score
from ..scoring.stability import stability
from ..scoring.subsets import segment_ablation, segment_curve
from .fitting import default_count, fit


@dataclass(frozen=True)
class Entry:
    """A method with its options, under the name that the tables give it."""

    name: str
    method: str
    options: dict[str, Any]

    @classmethod
    def of(cls, given: str | Mapping[str, Any]) -> "Entry":
        """From a method's name, or from a mapping of "method", its options and perhaps a "name"."""
        options = dict(given) if isinstance(given, Mapping) else {"method": given}
        method, name = options.pop("method", None), options.pop("name", None)
        if not isinstance(method, str):
            raise TypeError(
                f"{given!r:.80} names no method. Give a name, or a dict such as "
                "{'method': 'classifsae', 'preset': 'paper'}."
            )
        if "seed" in options:
            raise ValueError(f"{method} is given a seed of its own. Every method gets the same ones: pass seeds=[...].")
        listed = ", ".join(f"{option}={value}" for option, value in options.items())
        return cls(str(name or (f"{method} ({listed})" if listed else method)), method, options)

    def with_defaults(self, **defaults: Any) -> "Entry":
        """The same entry, with these options where it has none."""
        unset = {name: value for name, value in defaults.items() if self.options.get(name) is None}
        return replace(self, options=self.options | unset)


@dataclass(frozen=True, kw_only=True, eq=False)
class Run:
    """One fit and its scores.

    Attributes:
        options: The method's settings, defaults included.
        fit_seconds: The wall-clock time of `hc.fit`.
        segment_curve, control_segment_curve: The mean change in accuracy at each of `LEVELS`.
        stability, control_stability: For each concept, against the other seeds; None with one seed.
        warnings: What fitting and scoring warned of.
        model: The fitted concepts; None once the run has been through JSON.
    """

    name: str
    method: str
    options: dict[str, Any]
    layer: int | str
    seed: int
    fit_seconds: float
    evaluation: Evaluation = field(repr=False)
    segment_curve: list[float]
    control_segment_curve: list[float]
    stability: list[float] | None = None
    control_stability: list[float] | None = None
    warnings: list[str]
    model: ConceptModel | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        values = {name: value for name, value in vars(self).items() if name != "model"}
        return values | {"evaluation": self.evaluation.to_dict()}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Run":
        values = values | {"evaluation": Evaluation.from_dict(values["evaluation"])}
        return cls(**values)


@dataclass(frozen=True)
class Bench:
    """What every method meets alike. `embeddings` (or False) and `truth` are those of `test`.

    `named` goes into the scores, and `cache_dir` keeps the states of clauses.
    """

    classifier: Classifier
    train: Activations
    test: Activations
    embeddings: Any
    context: bool = True
    _: KW_ONLY
    named: Mapping[str, Any] = field(default_factory=dict)
    truth: Any = None
    cache_dir: Any = None
    device: Any = None

    def run(self, entry: Entry, seeds: Sequence[int], repeat_under: float = math.inf) -> list[Run]:
        """Fit and score once for each seed, or only for the first if that fit takes `repeat_under` seconds.

        Warnings go into the runs, and are not raised.
        """
        results = [self._run(entry, seeds[0])]
        if results[0][0]["fit_seconds"] < repeat_under:
            results += [self._run(entry, seed) for seed in seeds[1:]]
        fields, codes, controls = zip(*results, strict=True)
        if len(results) > 1:
            for values, ours, control in zip(fields, stability(codes), stability(controls), strict=True):
                values |= {"stability": ours.tolist(), "control_stability": control.tolist()}
        return [Run(**values) for values in fields]

    def fit(self, entry: Entry, seed: int) -> tuple[ConceptModel, float]:
        """The fitted model, and the seconds that it took."""
        start = time.perf_counter()
        # No method chooses its own number, so that methods and seeds can be set side by side.
        options = entry.with_defaults(n_concepts=default_count(self.train)).options
        where = {"cache_dir": self.cache_dir, "device": self.device}
        model = from_main(fit(self.train, entry.method, self.classifier, seed, **where, **options))
        return model, time.perf_counter() - start

    def _run(self, entry: Entry, seed: int) -> tuple[dict[str, Any], torch.Tensor, torch.Tensor]:
        with _collected_warnings() as messages:
            model, seconds = self.fit(entry, seed)
            options: dict[str, Any] = {"context": self.context, "seed": seed, "truth": self.truth}
            evaluation = score(model, self.test, self.classifier, self.embeddings, **options)
            curve = segment_ablation(model, self.test, self.classifier, context=self.context)
        config, evaluation = model.config, replace(evaluation, **self.named)
        if self.context:  # a checkpoint's scores are read as those of the classifier as it is deployed
            config.scores = evaluation.to_dict()
        control = random_split(self.test, config.n_concepts, seed)
        values = {
            "name": entry.name,
            "method": entry.method,
            "options": {name: getattr(config, name) for name in config.options() if name != "seed"},
            "layer": self.classifier.layer,
            "seed": config.seed,
            "fit_seconds": seconds,
            "evaluation": evaluation,
            "segment_curve": curve.mean(axis=1).tolist(),
            "control_segment_curve": self._control_curve(control).mean(axis=1).tolist(),
            "warnings": messages,
            "model": model,
        }
        return values, model.encode_all(self.test.hidden), control.values

    def _control_curve(self, control: Code) -> pd.DataFrame:
        shares = class_scores(control.values, self.test.task.membership(self.test.logits))
        owner = torch.where(shares.any(1), shares.argmax(1), -1)
        groups = {name: (owner == index).nonzero()[:, 0].tolist() for index, name in enumerate(self.test.classes)}
        return segment_curve(control, groups, self.test, bind_tail(self.classifier, self.test, self.context))


@contextmanager
def _collected_warnings() -> Iterator[list[str]]:
    """Hold back the warnings that are about results. The list is filled when the block ends."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        yield messages
    for warning in caught:
        if not issubclass(warning.category, UserWarning):
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)
        elif str(warning.message) not in messages:
            messages.append(str(warning.message))
