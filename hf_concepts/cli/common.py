"""What the commands share: their options, the reading of data, and the two output streams."""

import json
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import hf_concepts as hc

from ..data.display import inert

app = typer.Typer(
    help="See which concepts a text classifier decides by.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_DATA, _MODEL = "Data", "Classifier"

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

TextColumn = Annotated[str | None, Option(help="The column of texts, if not obvious.", rich_help_panel=_DATA)]
LabelColumn = Annotated[str | None, Option(help="The column of labels; '' for none.", rich_help_panel=_DATA)]
PairColumn = Annotated[str | None, Option(help="The column of second texts.", rich_help_panel=_DATA)]
DataConfig = Annotated[str | None, Option("--config", help="A Hub data set's config.", rich_help_panel=_DATA)]
Split = Annotated[str | None, Option(help="A data set's split, or a workbook's sheet.", rich_help_panel=_DATA)]
Encoding = Annotated[str, Option(help="A text file's encoding.", rich_help_panel=_DATA)]

Layer = Annotated[str | None, Option(help="A block, from 0 or from the end, or a module path.", rich_help_panel=_MODEL)]
Classes = Annotated[
    str | None, Option(help="Class names, with commas between. A language model needs them.", rich_help_panel=_MODEL)
]
Template = Annotated[
    str | None,
    Option(help=r"A prompt with {text}, or a zero-shot hypothesis with {}; \n is a new line.", rich_help_panel=_MODEL),
]
Chat = Annotated[bool, Option("--chat", help="Put the prompt in the chat format.", rich_help_panel=_MODEL)]
MaxLength = Annotated[int | None, Option(help="Tokens kept of each text.", rich_help_panel=_MODEL)]
Device = Annotated[str | None, Option(help="cpu, cuda or mps; by default the best.", rich_help_panel=_MODEL)]
Dtype = Annotated[str | None, Option(help="float32, bfloat16 or float16.", rich_help_panel=_MODEL)]
DeviceMap = Annotated[str | None, Option(help="'auto' spreads a model over devices.", rich_help_panel=_MODEL)]
Task = Annotated[
    str | None, Option(help="binary, multi_label or regression, if the model does not say.", rich_help_panel=_MODEL)
]
Precision = Annotated[
    str | None, Option(help="int8 or bfloat16: faster on a CPU, and not exact.", rich_help_panel=_MODEL)
]
AllowPickle = Annotated[
    bool | None, Option("--allow-pickle", help="Unpickle a SetFit head, which may run code.", rich_help_panel=_MODEL)
]
RemoteCode = Annotated[
    bool | None, Option("--trust-remote-code", help="Run the model's own code.", rich_help_panel=_MODEL)
]
OtherClassifier = Annotated[
    str | None, Option("--classifier", help="Use this classifier, not the one named.", rich_help_panel=_MODEL)
]
CacheDir = Annotated[
    Path | None, Option(help="Keep the states here, so that another run resumes from them.", rich_help_panel=_MODEL)
]


def read_data(data: str, ctx: typer.Context) -> tuple[Any, Any]:
    """The data set and its labels or None, read with whichever data options the command has."""
    names = ("text_column", "label_column", "pair_column", "config", "split", "encoding")
    dataset = hc.load_texts(data, **{name: ctx.params[name] for name in names if name in ctx.params})
    return dataset, dataset["label"] if "label" in dataset.column_names else None


def classifier_options(ctx: typer.Context) -> dict[str, Any]:
    """Arguments for `Classifier.from_pretrained`, from whichever classifier options the command has."""
    names: tuple[str, ...] = ("layer", "classes", "template", "chat", "max_length", "device", "dtype", "device_map")
    names += ("task", "precision", "allow_pickle", "trust_remote_code")
    options = {name: ctx.params[name] for name in names if ctx.params.get(name) is not None}
    if re.fullmatch(r"-?\d+", options.get("layer", "")):
        options["layer"] = int(options["layer"])
    if "classes" in options:
        options["classes"] = [name.strip() for name in options["classes"].split(",")]
    if "template" in options:
        options["template"] = options["template"].replace(r"\n", "\n")
    return options


def load_explainer(checkpoint: str, ctx: typer.Context) -> Any:
    return hc.Explainer.from_pretrained(checkpoint, ctx.params.get("classifier"), **classifier_options(ctx))


def encoder_option(encoder: str | None) -> str | bool | None:
    return False if encoder == "none" else encoder


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    """`--set` values as keyword arguments: JSON where they parse as it, and otherwise text."""
    options = {}
    for setting in settings or []:
        name, equals, value = setting.partition("=")
        if not equals:
            raise ValueError(f"--set {setting} has no value. Write it as NAME=VALUE.")
        try:
            options[name.replace("-", "_")] = json.loads(value)
        except ValueError:
            options[name.replace("-", "_")] = value
    return options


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


def check_checkpoint_output(path: Path, overwrite: bool) -> None:
    """`check_output` for a checkpoint, which even with `overwrite` replaces only another."""
    from ..modeling.saving import check_target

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
