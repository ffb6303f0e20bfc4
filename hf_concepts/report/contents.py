"""Everything that a report says, as plain data. Each figure comes from the analysis that a notebook would call."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from ..audit.errors import errors_by_concept
from ..audit.shortcuts import MAX_SEARCHED, shortcut_hints
from ..data.activations import Activations
from ..data.duplicates import row_groups
from ..data.task import is_labelled
from ..data.texts import joined
from ..modeling.model import ConceptModel
from ..modeling.records import Concept
from ..scoring.evaluation import Evaluation
from ..scoring.intervals import effective_counts, share_interval
from .examples import N_CHECKED, N_LEADING, PER_BAND, Examples, decision_name
from .maps import lay_out, project
from .sample import Sample
from .style import class_colours, middle_out, weighted_words

# These bound the size of the page, whatever the texts and however many.
MAX_CARDS = 200
_CHARACTERS = 300_000  # of all the examples together
_LONGEST = 360  # characters of one
_CLASS_SCORES = 4
_MAPPED = 60  # concepts; more cannot be read
_CONFUSIONS = 3
_SEARCHED_CHARACTERS = 1_000_000  # the search for patterns is the slowest part of a report
_MIN_SEARCHED = 1000  # texts, however long

Record = dict[str, Any]


def report_contents(model: ConceptModel, sample: Sample | None, evaluation: Evaluation | None) -> Record:
    """Dicts, lists, strings and numbers for `page.report_html`. What cannot be measured is None."""
    concepts, data = model.concepts, sample.data if sample else None
    rows = ranked(concepts, evaluation)
    colours = class_colours(concepts, data.classes if data else ())
    errors = _errors(model, data) if data else None
    codes = model.encode_all(data.hidden) if data else None
    hints, n_searched = _shortcuts(model, data, evaluation) if data and evaluation else (None, 0)
    shown = _chosen(rows, [*(hints or ()), *(errors["significant"] if errors else ())])
    order = [row.concept.index for row in shown]
    source = model.config.source or {}
    return {
        "title": _public(source.get("id") or source.get("base_model")),
        "task": str(model.config.task),
        "concepts": [asdict(concept) for concept in concepts],
        "sample": sample and sample.facts(),
        "rows": [asdict(row) for row in rows],
        "dead": sorted(set(range(len(concepts))) - {row.concept.index for row in rows}),
        "cards": _cards(shown, data, codes, errors),
        "n_checked": N_CHECKED,
        "n_leading": N_LEADING,
        "carded": order,
        "evaluation": evaluation and evaluation.to_dict(),
        "coherent": evaluation and _is_coherent(evaluation),
        "errors": errors,
        "hints": hints,
        "n_searched": n_searched,
        "edit": {int(index): factor for index, factor in (model.config.edit or {}).items()},
        "projection": _map(model, data, codes, order, colours) if data and codes is not None else None,
        "colours": colours,
        "settings": _settings(model),
        "version": version("hf-concepts"),
    }


@dataclass(frozen=True)
class Reliance:
    """A concept's effect on the scored texts. What was not measured is None."""

    concept: Concept
    active: float  # without scores, on the texts of the fit
    changed: float | None = None  # the share of all decisions that its removal changes
    flips: float | None = None  # the same among the texts where it is active
    conceptsim: float | None = None


def ranked(concepts: Sequence[Concept], evaluation: Evaluation | None) -> list[Reliance]:
    """The live concepts, by the decisions that their removal changes and then by how often they are active."""
    rows = [Reliance(concept, concept.activation_rate) for concept in concepts if concept.alive]
    if evaluation is not None:
        names = ["activation_rate", "global_live_flip_rate", "live_flip_rate", "conceptsim"]
        scores = evaluation.per_concept[names].to_numpy(float).tolist()
        rows = [
            Reliance(concept, active, *(None if math.isnan(value) else value for value in effects))
            for concept, (active, *effects) in zip(concepts, scores, strict=True)
            if concept.alive or active
        ]
    return sorted(rows, key=lambda row: (-(row.changed or 0), -row.active))


def _chosen(rows: list[Reliance], flagged: list[int]) -> list[Reliance]:
    """The rows that get a card, in their order. Those that the page flags may take up to half the room."""
    kept = list(dict.fromkeys([*flagged[: MAX_CARDS // 2], *(row.concept.index for row in rows)]))[:MAX_CARDS]
    return [row for row in rows if row.concept.index in kept]


def _cards(rows: list[Reliance], data: Activations | None, codes: Tensor | None, errors: Record | None) -> list[Record]:
    length, cards = min(_LONGEST, _CHARACTERS // (4 * PER_BAND * max(len(rows), 1))), []
    for row in rows:
        concept, bands, reach, mistakes = row.concept, {}, {}, []
        own_errors = errors["by_concept"].get(concept.index) if errors else None
        if data is not None and codes is not None:
            examples = Examples(data, codes[:, concept.index].numpy(), concept.keywords, length)
            bands, reach = examples.bands(), examples.reach()
            mistakes = examples.of(own_errors["mistakes"] if own_errors else [], PER_BAND)
        scores = sorted(concept.class_scores.items(), key=lambda score: -score[1])[:_CLASS_SCORES]
        cards.append(
            {
                "reliance": asdict(row),
                "cloud": middle_out(weighted_words(concept)),
                "class_scores": scores,
                "bands": {band: [asdict(item) for item in items] for band, items in bands.items()},
                "reach": reach,
                "errors": own_errors,
                "mistakes": [asdict(item) for item in mistakes],
            }
        )
    return cards


def _is_coherent(evaluation: Evaluation) -> bool | None:
    """Whether ConceptSim's whole interval lies above the control's; None if either was not measured."""
    interval, control = evaluation.intervals.get("conceptsim"), evaluation.control["conceptsim"]
    return None if interval is None or control is None else bool(interval[0] > control)


def _map(
    model: ConceptModel, data: Activations, codes: Tensor, order: list[int], colours: dict[str, str]
) -> Record | None:
    if (projection := project(model, data, codes, "texts")) is None:
        return None
    sizes = {"wide": (1080, 560, True), "narrow": (360, 440, False)}
    return {
        "by_true_labels": projection.by_true_labels,
        "explained": float(projection.explained.sum()),
        "n_dots": len(projection.texts),
        "maps": {name: asdict(lay_out(projection, order[:_MAPPED], colours, *size)) for name, size in sizes.items()},
    }


def _errors(model: ConceptModel, data: Activations) -> Record | None:
    """None if no text has a label."""
    if data.labels is None or not (labelled := is_labelled(data.labels)).any():
        return None
    wrong = labelled & ~data.task.matches(data.logits, data.labels)
    n_labelled, n_wrong, confusions = int(labelled.sum()), int(wrong.sum()), []
    if n_wrong:
        pairs, counts = torch.stack([data.labels[wrong], data.predictions[wrong]], 1).unique(dim=0, return_counts=True)
        for at in counts.argsort(descending=True, stable=True)[:_CONFUSIONS]:
            true, predicted = (decision_name(decision, data.classes) for decision in pairs[at])
            confusions.append((true, predicted, int(counts[at])))
    frame = errors_by_concept(model, data).query("n_texts > 0")
    frame = frame.sort_values(["significant", "error_rate"], ascending=False)
    return {
        "n_labelled": n_labelled,
        "n_wrong": n_wrong,
        "rate": n_wrong / n_labelled,
        "interval": share_interval(*effective_counts(wrong[labelled], row_groups(data)[labelled.numpy()])),
        "confusions": confusions,
        "by_concept": _records(frame),
        "significant": frame.index[frame["significant"]].tolist(),
    }


def _shortcuts(model: ConceptModel, data: Activations, evaluation: Evaluation) -> tuple[dict[int, Record] | None, int]:
    """The hints by concept, or None without texts, and how many texts were searched."""
    if data.texts is None:
        return None, 0
    rows = torch.randperm(len(data), generator=torch.Generator().manual_seed(0))[:MAX_SEARCHED]
    lengths = torch.tensor([len(joined(data.texts[row])) for row in rows.tolist()])
    rows = rows[: max(_MIN_SEARCHED, int((lengths.cumsum(0) <= _SEARCHED_CHARACTERS).sum()))]
    hints = shortcut_hints(model, data if len(rows) == len(data) else data.select(rows), evaluation)
    return _records(hints.set_index("index")), len(rows)


def _records(frame: pd.DataFrame) -> dict[int, Record]:
    """Rows by their index, with None for NaN."""
    return frame.astype(object).where(frame.notna(), None).to_dict("index")


def _public(place: str | None) -> str | None:
    """A Hub id as it is, and of a folder only its name: a report is for passing on."""
    return PurePath(place).name if place and PurePath(place).is_absolute() else place


def _settings(model: ConceptModel) -> dict[str, dict[str, Any]]:
    config, source = model.config, model.config.source or {}
    classifier = {name: _public(source.get(name)) for name in ("id", "base_model")}
    classifier |= {name: source.get(name) for name in ("revision", "layer", "max_length", "template")}
    classifier |= {name: getattr(config, name) for name in ("task", "n_outputs", "hidden_size")}
    method = {"method": config.model_type} | {name: getattr(config, name) for name in config.options()}
    return {
        title: {name: value for name, value in values.items() if value is not None}
        for title, values in (("Classifier", classifier), ("Concept model", method))
    }
