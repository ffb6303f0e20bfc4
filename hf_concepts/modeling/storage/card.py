"""The model card of a checkpoint."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import regex
from huggingface_hub import EvalResult, ModelCardData

from ...files import readme
from ...files.hub import is_hub_id
from ...network.frames import caveat
from ...text.texts import FILE
from ..records import Concepts
from .headline import ADDED, HEADLINE, LISTED, LISTED_TITLE, STATE_TITLE

FIGURE = "reliance.svg"
_SCORES = {name: about for name, about in HEADLINE.items() if name != "activation_rate"}  # that is given by concept
MAX_EXAMPLE = 300  # characters shown of a text

# What would start markup, a link, an emoji or a formula in the middle of a line.
_MARKUP = regex.compile(r"[\\`*\[\]<>|&~$@{}]|(?<![[:alnum:]])_|_(?![[:alnum:]])|:(?=\S)|(?<=www)\.", regex.IGNORECASE)
_BLANK = regex.compile(r"[\s\p{Cc}\p{Cs}\p{Bidi_Control}]+")


class _Code(str):
    """A value that stands in a code block, where nothing is markup."""


def as_text(value: Any) -> str:
    """Markdown that shows `value` as it is, on one line."""
    if isinstance(value, _Code):
        return value
    return str(_MARKUP.sub(lambda match: f"&#{ord(match[0])};", _BLANK.sub(" ", str(value))))


@dataclass(frozen=True, kw_only=True)
class Card:
    """What a card takes besides the config.

    Attributes:
        datasets: The Hub id of the data set that the texts came from, or several. By default the one
            that the scores name.
        license, tags: For the card's metadata.
        card: The text of a card of your own, written in place of the generated one.
        figure: An SVG, which is saved beside the card.
        example_texts: Texts to show, by concept index.
    """

    datasets: str | Sequence[str] | None = None
    license: str | None = None
    tags: str | Sequence[str] | None = None
    card: str | None = None
    figure: str | None = None
    example_texts: Mapping[int, Sequence[str]] | None = None

    def __post_init__(self) -> None:
        for name in _listed(self.datasets):
            if not is_hub_id(name):
                raise ValueError(f"datasets holds {name!r}. Give Hub ids such as 'stanfordnlp/imdb', or leave it out.")

    def write(self, folder: Path, config: Any, name: str, earlier: bytes | None, **where: str | None) -> None:
        """Write the card of a checkpoint that `from_pretrained(name, **where)` will load, into the README `earlier`."""
        if self.figure is not None:
            (folder / FIGURE).write_text(self.figure, encoding="utf-8")
        if self.card is not None:
            (folder / readme.README).write_text(str(self.card), encoding="utf-8")
            return
        metadata = self._metadata(config, name)
        text = f"---\n{metadata.to_yaml()}\n---\n\n{self._body(config, name, where)}"
        replaces = {"model-index", "base_model", "base_model_relation", *metadata.to_dict()}
        (folder / readme.README).write_bytes(readme.updated(earlier, text, replaces))

    def _datasets(self, config: Any) -> list[str]:
        named = (config.scores or {}).get("dataset")
        return _listed(named if self.datasets is None and is_hub_id(named) else self.datasets)

    def _metadata(self, config: Any, name: str) -> ModelCardData:
        datasets, base = self._datasets(config), _base_model(config.source or {})
        dataset = datasets[0] if len(datasets) == 1 else "unknown"
        summary = (config.scores or {}).get("summary", {})
        results = [
            EvalResult(
                task_type="text-classification",
                task_name="Concept discovery",
                dataset_type=dataset,
                dataset_name=f"{config.scores['n_texts']:,} held-out texts",
                metric_type=key,
                metric_name=title,
                metric_value=round(float(summary[key]), 4),
            )
            for key, (title, _, _) in (LISTED | _SCORES).items()
            if summary.get(key) is not None
        ]
        return ModelCardData(
            library_name="hf_concepts",
            base_model=base,
            base_model_relation="adapter" if base else None,
            datasets=datasets or None,
            license=self.license,
            tags=["interpretability", "concepts", config.model_type, *_listed(self.tags)],
            model_name=(Path(name).name or config.model_type) if results else None,
            eval_results=results or None,
        )

    def _body(self, config: Any, name: str, where: dict[str, str | None]) -> str:
        source, scores = config.source or {}, config.scores or {}
        arguments = [_literal(name), *(f"{key}={_literal(value)}" for key, value in where.items() if value)]
        settings = {key: source.get(key) for key in ("layer", "max_length", "template", "label_tokens")}
        settings |= {key: getattr(config, key) for key in ("hidden_size", "task", *config.options())}
        concepts = _concept_rows(config)
        added = {key: about for key, about in ADDED.items() if key in scores.get("summary", {})}
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            finalize=as_text,  # every value is escaped, whatever the template does
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        return environment.get_template("card.md").render(
            config=config,
            source=source,
            defined=config.model_type == "defined" or (vars(config).get("parts") or {}).get("model_type") == "defined",
            caveat=caveat(source),
            base_model=_base_model(source),
            datasets=self._datasets(config),
            data_file=_data_file(scores),
            arguments=_Code(", ".join(arguments)),
            concepts=concepts,
            columns=[title for title in concepts[0]["cells"] if any(row["cells"][title] for row in concepts)],
            scores=scores,
            score_rows=_score_rows(scores, _SCORES),
            listed_rows=_score_rows(scores, LISTED | added) if scores.get("n_edited") else [],
            titles=(LISTED_TITLE, STATE_TITLE),
            idle=any(concept.idle for concept in Concepts.of(config)),
            notes=Concepts.of(config).notes,
            settings={key: value for key, value in settings.items() if value is not None},
            figure=self.figure and FIGURE,
            examples=self.example_texts or {},
            max_example=MAX_EXAMPLE,
        )


def _listed(values: str | Sequence[str] | None) -> list[str]:
    return [str(value) for value in ([values] if isinstance(values, str | Path) else values or [])]


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _base_model(source: dict[str, Any]) -> str | None:
    name = source.get("base_model" if source.get("bundled") else "id")
    return name if is_hub_id(name) else None


def _data_file(scores: dict[str, Any]) -> str | None:
    named = str(scores.get("dataset"))
    return named.removeprefix(FILE) if named.startswith(FILE) else None


def _shown(value: float | None, style: str, missing: str = "n/a") -> str:
    return missing if value is None else format(value, style)


def _score_rows(scores: dict[str, Any], shown: dict[str, tuple[str, str, str]]) -> list[list[str]]:
    return [
        [
            title,
            _shown(scores["summary"].get(key), style),
            " to ".join(_shown(bound, style) for bound in scores.get("intervals", {}).get(key, [])),
            _shown(scores["control"].get(key), style),
            meaning,
        ]
        for key, (title, style, meaning) in shown.items()
        if scores
    ]


def _concept_rows(config: Any) -> list[dict[str, Any]]:
    """The concepts, the strongest effect first. A cell is empty where nothing was measured."""
    measured = {row["index"]: row for row in (config.scores or {}).get("per_concept", [])}
    rows = []
    for concept in Concepts.of(config).ranked():
        figures, cells = measured.get(concept.index, {}), concept.cells()
        name = cells.pop("Name") + " †" * (concept.named_by == "model")
        cells |= {
            "Class": cells["Class"] or "none",
            "Adds": "no clear effect" if concept.idle and config.effects else cells["Adds"],
            "Texts": cells["Texts"] if config.concepts else "",
            "Removal flips": _shown(None if config.effects else figures.get("live_flip_rate"), ".0%", ""),
            "ConceptSim": _shown(figures.get("conceptsim"), ".2f", ""),
            "Keywords": ", ".join(concept.keywords[:8]),
        }
        rows.append({"index": concept.index, "name": name, "cells": cells})
    return rows
