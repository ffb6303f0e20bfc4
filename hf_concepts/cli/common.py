"""What the commands share: their options, the reading of data, and the two output streams."""

import inspect
import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import hf_concepts as hc

from ..text.display import inert
from . import options

app = typer.Typer(
    help="See which concepts a text classifier decides by.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Model = Annotated[str, Argument(help="A classifier, language model or PEFT adapter: a Hub id or a folder.")]
Checkpoint = Annotated[str, Argument(help="A concept checkpoint: a folder or a Hub id.")]
Data = Annotated[str, Argument(help="A file of texts, a saved data set or a Hub data set.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an output that exists.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Encoder = Annotated[str | None, Option(help="The sentence encoder behind ConceptSim, or 'none' to skip it.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="A field of the method's config; repeatable.")
]

CacheDir = Annotated[Path | None, Option(help="Keep the states here, so that another run resumes from them.")]
Table = Annotated[Path | None, Option(help="Write the whole table here: .csv, .tsv, .jsonl or .parquet.")]


def command(*groups: options.Group) -> Callable[[Callable[..., None]], None]:
    """Register a command that also takes the options of `groups`, which it finds in its context's `params`."""

    def register(function: Callable[..., None]) -> None:
        own = inspect.signature(function).parameters
        shared = [parameter for group in groups for parameter in group.values()]

        @wraps(function)
        def run(**given: Any) -> None:
            function(**{name: given[name] for name in own})

        run.__signature__ = inspect.Signature([*own.values(), *shared])  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own.values(), *shared)}
        app.command()(run)

    return register


def read_data(data: str, ctx: typer.Context) -> tuple[Any, Any]:
    """The data set and its labels or None. A command with no `--label-column` reads no labels."""
    from ..text.texts import is_preferences

    dataset = hc.load_texts(data, **{"label_column": ""} | _given(ctx, options.LABELLED))
    if "label" in dataset.column_names and is_preferences(dataset):
        raise ValueError("Preferences say which answer is right, and take no labels. Leave --label-column out.")
    return dataset, dataset["label"] if "label" in dataset.column_names else None


def read_column(data: str, ctx: typer.Context, name: str) -> list[Any]:
    """Another column's value for each row, by the names of its classes if it has any."""
    dataset = hc.load_texts(data, **_given(ctx, options.LABELLED) | {"label_column": name})
    names = getattr(dataset.features["label"], "names", None)
    return [v if names is None or v is None else None if v < 0 else names[v] for v in dataset["label"]]


def classifier_options(ctx: typer.Context) -> dict[str, Any]:
    """Arguments for `Classifier.from_pretrained`, from whichever classifier options the command has."""
    given = {name: value for name, value in _given(ctx, options.STATES).items() if value is not None}
    if re.fullmatch(r"-?\d+", given.get("layer", "")):
        given["layer"] = int(given["layer"])
    if "classes" in given:
        given["classes"] = [name.strip() for name in given["classes"].split(",")]
    if (threshold := parse_threshold(given.pop("threshold", None))) is not None:
        given["threshold"] = threshold
    if "template" in given:
        given["template"] = given["template"].replace(r"\n", "\n")
    return given


def load_classifier(model: str, ctx: typer.Context) -> Any:
    return hc.Classifier.from_pretrained(model, **classifier_options(ctx))


def load_explainer(checkpoint: str, ctx: typer.Context) -> Any:
    given = _given(ctx, options.CHECKPOINT)
    threshold = parse_threshold(given.pop("threshold", None))
    explainer = hc.Explainer.from_pretrained(checkpoint, **given)
    if threshold is not None:
        explainer.classifier = explainer.classifier.with_threshold(threshold)
    return explainer


def parse_threshold(values: Sequence[str] | None) -> float | dict[str, float] | None:
    """`--threshold` values as the `threshold` of a classifier."""
    if not values:
        return None
    named = {}
    for value in values:
        name, _, number = value.rpartition("=")
        try:
            named[name.strip()] = float(number)
        except ValueError:
            raise ValueError(f"--threshold {value} holds no number. Write it as 0.3, or as LABEL=0.3.") from None
    if len(named) < len(values) or ("" in named and len(named) > 1):
        raise ValueError(f"--threshold is given as {list(values)}. Give one number, or LABEL=0.3 once for each label.")
    return named.get("", named)


def _given(ctx: typer.Context, group: options.Group) -> dict[str, Any]:
    return {name: ctx.params[name] for name in group if name in ctx.params}


def encoder_option(encoder: str | None) -> str | bool | None:
    return False if encoder == "none" else encoder


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    """`--set` values as keyword arguments: JSON where they parse as it, and otherwise text."""
    parsed = {}
    for setting in settings or []:
        name, equals, value = setting.partition("=")
        if not equals:
            raise ValueError(f"--set {setting} has no value. Write it as NAME=VALUE.")
        try:
            parsed[name.replace("-", "_")] = json.loads(value)
        except ValueError:
            parsed[name.replace("-", "_")] = value
    return parsed


def check_output(path: Path, overwrite: bool, folder: bool = False) -> None:
    """Refuse, before any slow work, an output that exists or that could not be written."""
    if path.exists() and path.is_dir() != folder:
        raise FileExistsError(f"{path} exists and is not a {'folder' if folder else 'file'}. Choose another name.")
    taken = any(not entry.name.startswith(".") for entry in path.iterdir()) if path.is_dir() else path.exists()
    if taken and not overwrite:
        raise FileExistsError(f"{path} already exists. Choose another name, or pass --overwrite.")
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
        raise PermissionError(f"{path} cannot be written, because of {nearest}. Choose another place.")


def check_table(out: Path | None, overwrite: bool) -> None:
    """`check_output` for a table, if one is asked for."""
    from ..files.export import table_suffix

    if out is not None:
        check_output(out, overwrite)
        table_suffix(out)


def check_checkpoint_output(path: Path, overwrite: bool) -> None:
    """`check_output` for a checkpoint, which even with `overwrite` replaces only another."""
    from ..modeling.storage.publishing import check_target

    check_output(path, overwrite, folder=True)
    check_target(path)


def say(message: str) -> None:
    """Tell the user something that is not a result."""
    print(inert(message), file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(title: str, header: list[str], rows: list[list[str]], numeric: tuple[str, ...] = ()) -> None:
    """A table on stdout, whose cells are shown as they are and never read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(title=Text(inert(title), style="bold"), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for name in header:
        table.add_column(Text(inert(name)), justify="right" if name in numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(inert(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(table)


@contextmanager
def messages_on_stderr() -> Iterator[None]:
    """Show warnings as plain sentences."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        yield
