"""Everything that a report says, as plain data. Each figure comes from the analysis that a notebook would call."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

import numpy as np
import torch

from ..charts.maps import lay_out, neighbours, project
from ..charts.style import class_colours, clipped
from ..classifier.classifier import Classifier
from ..data.activations import Activations
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading
from ..modeling.records import Concept, Concepts
from ..network.frames import caveat
from ..scoring.deletions import FEWEST_TEXTS, Deletions
from ..scoring.evaluation import Evaluation
from ..text.pairs import is_blank, key_of
from ..training.refitting import why_no_refit
from .attention import Probe, find_errors, find_findings, find_rates
from .listing import Listing
from .opening import FEW_CLASSES, reasons_by_class, verdict
from .quoting import Record, records
from .sample import Sample

# These bound the size of the page, whatever the texts and however many.
MAX_CARDS = 200
_CHARACTERS = 150_000  # of all the cards' examples together
_EXCERPT, _QUOTE = 220, 110  # characters of one, and of the one beside a name
_TYPICAL, _FAINT, _MISTAKES = 3, 2, 2  # examples on a card
_CLASSES = 2  # on a card
_MOST_CLASSES = 200  # that are listed
_MAPPED = 60  # concepts; more cannot be read

Shown = dict[str, list[tuple[int, int | None]]]  # a card's examples by kind: a text's row, and a clause of it


def report_contents(
    model: ConceptModel,
    sample: Sample | None,
    evaluation: Evaluation | None,
    classifier: Classifier | None = None,
    note: str | None = None,
    probe: Probe | None = None,
) -> Record:
    """Dicts, lists, strings and numbers for `page.report_html`. What cannot be measured is None.

    Without the `classifier` no text is edited, and the sample must hold its clauses. Without a `probe`, no
    findings are looked for.
    """
    data = sample.data if sample else None
    reading = Reading(model, data, classifier) if data else None
    errors, counts = (find_errors(reading), _counts(reading)) if reading else (None, None)
    listing = Listing(model, classifier, sample) if sample and sample.data.texts else None
    concepts, effects = _effects(model, listing)
    live = [c.index for c in concepts.ranked() if c.alive or (counts and counts["concepts"][c.index])]
    classes = _classes(model, data)
    colours, source = class_colours(concepts, classes), model.config.source or {}
    reasons = reasons_by_class(concepts, effects, classes, model.task.is_score) if effects else None
    groups, found = sample.groups if sample else None, None
    if probe and classifier and reading and listing and not all(map(is_blank, reading.texts)):
        found = find_findings(reading, classifier, groups, probe)
    flagged = [index for row in (found["rows"] if found else ()) for index in row["concepts"]]
    carded = _chosen(live, [*flagged, *(errors["significant"] if errors else ())])
    return {
        "title": title_of(source),
        "notes": [line for line in (note, caveat(model.config.source)) if line],
        "task": str(model.task),
        "pivot": (data or model).task.pivot if model.task.is_score else None,
        "threshold": (data or model).task.threshold(classes),
        "classes": classes,
        "many": len(classes) > FEW_CLASSES,
        "most_classes": _MOST_CLASSES,
        "concepts": [asdict(concept) | {"flags": concept.flags} for concept in concepts],
        "sample": sample and sample.facts(),
        "counts": counts,
        "live": live,
        "dead": sorted(set(range(len(concepts))) - set(live)),
        "carded": carded,
        "effects": _own_effects(concepts, effects),
        "reasons": reasons,
        "reads_words": model.reads_words,
        "fallback": concepts.fallback,
        "verdict": verdict(concepts, reasons, reading, evaluation),
        "evaluation": evaluation and evaluation.to_dict(),
        "coherent": evaluation and _is_coherent(evaluation),
        "errors": errors,
        "findings": found,
        "rates": find_rates(data, groups) if data and groups is not None else None,
        "no_repair": classifier and why_no_refit(classifier),
        "edit": {int(index): factor for index, factor in (model.config.edit or {}).items()},
        "colours": colours,
        "settings": _settings(model),
        "version": version("hf-concepts"),
    } | _texts(model, listing, carded, colours)


def _classes(model: ConceptModel, data: Activations | None) -> list[str]:
    named = (name for concept in model.concepts for name in concept.class_scores)
    return data.classes if data else list((model.config.source or {}).get("classes") or dict.fromkeys(named))


def _chosen(order: list[int], flagged: list[int]) -> list[int]:
    """The concepts that get a card, by rank. Those that the page flags may take up to half the room."""
    kept = list(dict.fromkeys([*flagged[: MAX_CARDS // 2], *order]))[:MAX_CARDS]
    return [index for index in order if index in kept]


def _effects(model: ConceptModel, listing: Listing | None) -> tuple[Concepts, list[Record]]:
    """The concepts, and the rows of `Explainer.effects` that rest on enough texts. A checkpoint may hold none."""
    saved = model.config.effects
    measured = Deletions.from_dict(saved) if saved else listing.deletions() if listing else None
    if measured is None:
        return model.concepts, []
    edited = measured.n if measured.n_edited is None else measured.n_edited
    concepts = measured.applied(measured.classed(model.concepts))  # an older fit's class may be at odds with its effect
    concepts.fallback = model.concepts.fallback
    rows = records(measured.table(model.concepts).query(f"n >= {FEWEST_TEXTS}"))
    return concepts, [row | {"n_edited": int(edited[row["concept"]])} for row in rows]


def _own_effects(concepts: Sequence[Concept], effects: list[Record]) -> dict[int, Record]:
    """By concept, its effect on its own class, or if it has none, on the class that it raises most."""
    rising = sorted(effects, key=lambda row: -row["effect"])
    return {row["concept"]: row for row in rising if concepts[row["concept"]].label in (row["label"], None)}


def _counts(reading: Reading) -> Record:
    """How many texts get each class and have each concept, and the commonest classes of each concept's texts."""
    data = reading.data
    member, given = reading.member, data.task.membership(data.logits).numpy()
    predicted = [given[inside].sum(0) for inside in member.T]
    return {
        "classes": dict(zip(data.classes, given.sum(0).tolist(), strict=True)),
        "concepts": member.sum(0).tolist(),
        "predicted": [
            [(data.classes[at], int(own[at])) for at in np.argsort(-own, kind="stable")[:_CLASSES] if own[at]]
            for own in predicted
        ],
    }


def _texts(model: ConceptModel, listing: Listing | None, carded: list[int], colours: dict[str, str]) -> Record:
    """Everything that quotes a text: the cards' examples, the table and the map."""
    script: Record = {"names": [clipped(name, 80) for name in model.concepts.names], "texts": [], "near": []}
    if listing is None:
        nothing: Record = {"quotes": {}, "examples": {}, "listed": None, "projection": None}
        return nothing | {"script_data": script}
    shown = {index: _shown(listing, index) for index in carded}
    # Each card's first example, then the table's first rows, and then each card's second.
    typical = [own["typical"][at][0] for at in range(_TYPICAL) for own in shown.values() if at < len(own["typical"])]
    listing.search([*typical[: len(shown)], *listing.leading, *typical])
    length = min(_EXCERPT, _CHARACTERS // ((_TYPICAL + _FAINT + _MISTAKES) * max(len(carded), 1)))
    table, rows = listing.table()
    projection, dots = _map(model, listing, rows, carded[:_MAPPED], colours)
    return {
        "quotes": {i: listing.example(*own["typical"][0], _QUOTE, i, 1) for i, own in shown.items() if own["typical"]},
        "examples": {
            index: {kind: [listing.example(*place, length, index) for place in places] for kind, places in own.items()}
            for index, own in shown.items()
        },
        "listed": {
            "size": len(rows),
            "n_mistakes": int(listing.wrong[rows].sum()),
            "n_cut": listing.n_cut(rows),
            "n_searched": len(listing.evidence.keys() & rows),
            "unread": any(listing.unread[row] for row in rows),
        },
        "projection": projection,
        "script_data": script
        | table
        | dots
        | {"is_score": model.task.is_score, "is_sample": len(rows) < listing.n_texts, "n_cut": listing.n_cut(rows)},
    }


def _shown(listing: Listing, index: int) -> Shown:
    """A concept's most typical spans, its strongest mistakes, and some of its least typical. No text stands twice.

    Texts that get its class come first among the typical.
    """
    reading = listing.reading
    spans = [(int(reading.spans.rows[i]), i) for i in reading.typical(index, len(reading.spans.texts))]
    own = dict(reversed(spans))
    rows = [row for row, _ in spans] or reading.strongest(index)  # a concept of the state may be no span's strongest
    data, label, seen = listing.data, reading.concepts[index].label, set[str]()
    is_own = data.task.membership(data.logits)[:, [name == label for name in data.classes]].any(1).tolist()

    def first(rows: list[int], count: int) -> list[tuple[int, int | None]]:
        fresh = {key_of(listing.texts[row]): row for row in reversed(rows)}
        keys = [key for key in dict.fromkeys(key_of(listing.texts[row]) for row in rows) if key not in seen][:count]
        seen.update(keys)
        return [(fresh[key], own.get(fresh[key])) for key in keys]

    return {
        "typical": first(sorted(rows, key=lambda row: not is_own[row]), _TYPICAL),
        "mistakes": first(reading.strongest(index, listing.wrong), _MISTAKES),
        "faint": first(rows[len(rows) * 3 // 4 :], _FAINT),
    }


def _is_coherent(evaluation: Evaluation) -> bool | None:
    """Whether ConceptSim's whole interval lies above the control's; None if either was not measured."""
    interval, control = evaluation.intervals.get("conceptsim"), evaluation.control["conceptsim"]
    return None if interval is None or control is None else bool(interval[0] > control)


def _map(
    model: ConceptModel, listing: Listing, rows: list[int], order: list[int], colours: dict[str, str]
) -> tuple[Record | None, Record]:
    """The map of the table's `rows`: what is drawn, and what the script needs for its dots."""
    data = listing.pooled(rows)
    if (projection := project(model, data, torch.from_numpy(listing.reading.codes[rows]), "texts", True)) is None:
        return None, {}
    sizes = {"wide": (1080, 520, True), "narrow": (360, 400, False)}
    layouts = {name: asdict(lay_out(projection, order, colours, *size)) for name, size in sizes.items()}
    palette = list(dict.fromkeys(layouts["wide"]["shades"]))
    drawn = {"by_true_labels": projection.by_true_labels, "explained": float(projection.explained.sum())}
    return drawn | {"maps": layouts, "palette": palette}, {
        "near": neighbours(data.hidden),
        "shades": list(map(palette.index, layouts["wide"]["shades"])),
        "places": {name: own["places"] for name, own in layouts.items()},
    }


def title_of(source: Mapping[str, Any]) -> str | None:
    """The classifier's name. A function has none, and weights that were never saved are known by their base."""
    if caveat(source):
        return None
    if source.get("id") or not source.get("base_model"):
        return _public(source.get("id"))
    return f"a classifier built on {_public(source['base_model'])}"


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
