"""The report: a concept model, its scores and some texts as one HTML page."""

import base64
import hashlib
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

from markupsafe import Markup
from torch import Tensor

from ..data.activations import Activations
from ..modeling.headline import HEADLINE, formatted
from ..modeling.model import ConceptModel
from ..scoring.evaluation import Evaluation
from .clouds import middle_out, weighted_words
from .errors import Errors, find_errors, find_shortcuts
from .examples import N_CHECKED, N_LEADING, PER_BAND, Example, Examples
from .map_layout import lay_out
from .palette import NEUTRAL
from .projection import project
from .reliance import Reliance, class_colours, ranked
from .rendering import render
from .sample import Sample

# These bound the size of the page, whatever the texts and however many.
MAX_CARDS = 200
_CHARACTERS = 300_000  # of all the examples together
_LONGEST = 360  # characters of one
_CLASS_SCORES = 4
_MAPPED = 60  # concepts; more cannot be read


@dataclass(frozen=True)
class Card:
    reliance: Reliance
    cloud: list[tuple[str, float]]
    class_scores: list[tuple[str, float]]  # the largest
    bands: dict[str, list[Example]]
    reach: dict[str, float]
    errors: dict[str, Any] | None
    mistakes: list[Example]


def report_html(model: ConceptModel, sample: Sample | None, evaluation: Evaluation | None) -> str:
    """The whole page. What cannot be shown without texts, labels or scores says so in its place."""
    concepts, data = model.concepts, sample.data if sample else None
    rows = ranked(concepts, evaluation)
    colours = class_colours(concepts, data.classes if data else ())
    errors = find_errors(model, data) if data else None
    codes = model.encode_all(data.hidden) if data else None
    hints, n_searched = find_shortcuts(model, data, evaluation) if data and evaluation else (None, 0)
    cards = _cards(_chosen(rows, [*(hints or ()), *(errors.significant if errors else ())]), data, codes, errors)
    order = [card.reliance.concept.index for card in cards]
    projection = project(model, data, codes, "texts") if data and codes is not None else None
    sizes = {"wide": (1080, 560, True), "narrow": (360, 440, False)} if projection else {}
    script = render("report.js")
    return render(
        "report.html",
        title=_classifier_name(model),
        config=model.config,
        concepts=concepts,
        sample=sample,
        rows=rows,
        dead=sorted(set(range(len(concepts))) - {row.concept.index for row in rows}),
        cards=cards,
        n_checked=N_CHECKED,
        n_leading=N_LEADING,
        carded=set(order),
        evaluation=evaluation,
        coherent=evaluation and _is_coherent(evaluation),
        errors=errors,
        hints=hints,
        n_searched=n_searched,
        edit={int(index): factor for index, factor in (model.config.edit or {}).items()},
        projection=projection,
        maps={name: lay_out(projection, order[:_MAPPED], colours, *size) for name, size in sizes.items() if projection},
        colours=colours,
        neutral=NEUTRAL,
        headline=HEADLINE,
        formatted=formatted,
        settings=_settings(model),
        version=version("hf-concepts"),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _chosen(rows: list[Reliance], flagged: list[int]) -> list[Reliance]:
    """The rows that get a card, in their order. Those that the page flags may take up to half the room."""
    kept = list(dict.fromkeys([*flagged[: MAX_CARDS // 2], *(row.concept.index for row in rows)]))[:MAX_CARDS]
    return [row for row in rows if row.concept.index in kept]


def _cards(rows: list[Reliance], data: Activations | None, codes: Tensor | None, errors: Errors | None) -> list[Card]:
    length, cards = min(_LONGEST, _CHARACTERS // (4 * PER_BAND * max(len(rows), 1))), []
    for row in rows:
        concept, bands, reach, mistakes = row.concept, {}, {}, []
        own_errors = errors.by_concept.get(concept.index) if errors else None
        if data is not None and codes is not None:
            examples = Examples(data, codes[:, concept.index].numpy(), concept.keywords, length)
            bands, reach = examples.bands(), examples.reach()
            mistakes = examples.of(own_errors["mistakes"] if own_errors else [], PER_BAND)
        scores = sorted(concept.class_scores.items(), key=lambda score: -score[1])[:_CLASS_SCORES]
        cards.append(Card(row, middle_out(weighted_words(concept)), scores, bands, reach, own_errors, mistakes))
    return cards


def _is_coherent(evaluation: Evaluation) -> bool | None:
    """Whether ConceptSim's whole interval lies above the control's; None if either was not measured."""
    interval, control = evaluation.intervals.get("conceptsim"), evaluation.control["conceptsim"]
    return None if interval is None or control is None else bool(interval[0] > control)


def _classifier_name(model: ConceptModel) -> str | None:
    source = model.config.source or {}
    return _public(source.get("id") or source.get("base_model"))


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
