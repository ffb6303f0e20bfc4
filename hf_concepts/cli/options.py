"""The options that say how to read the data and load the classifier, in groups that commands take whole."""

from inspect import Parameter
from typing import Annotated, Any

from typer import Option

Group = dict[str, Parameter]


def _group(panel: str, **options: tuple[Any, Any, str]) -> Group:
    """From each option's type, default and help. A Boolean one is a flag with no opposite."""
    group = {}
    for name, (kind, default, about) in options.items():
        option = Option(f"--{name.replace('_', '-')}", help=about, rich_help_panel=panel)
        group[name] = Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])
    return group


_TEXT = str | None

TEXTS = _group(
    "Data",
    text_column=(_TEXT, None, "The column of texts, if not obvious."),
    pair_column=(_TEXT, None, "The column of second texts."),
    config=(_TEXT, None, "A Hub data set's config."),
    split=(_TEXT, None, "A data set's split, or a workbook's sheet."),
    encoding=(str, "utf-8", "A text file's encoding."),
)
LABELLED = TEXTS | _group("Data", label_column=(_TEXT, None, "The column of labels; '' for none."))

PLACEMENT = _group(
    "Classifier",
    device=(_TEXT, None, "cpu, cuda or mps; by default the best."),
    dtype=(_TEXT, None, "float32, bfloat16 or float16."),
    device_map=(_TEXT, None, "'auto' spreads a model over devices."),
)
TRUST = _group(
    "Classifier",
    trust_remote_code=(bool, False, "Run the model's own code."),
    allow_pickle=(bool, False, "Unpickle a SetFit head, which may run code."),
)
PROMPT = _group(
    "Classifier",
    classes=(_TEXT, None, "Class names, with commas between. A language model needs them."),
    template=(_TEXT, None, r"A prompt with {text}, or a zero-shot hypothesis with {}; \n is a new line."),
    chat=(bool, False, "Put the prompt in the chat format."),
    max_length=(int | None, None, "Tokens kept of each text."),
)
THRESHOLD = _group(
    "Classifier",
    threshold=(list[str] | None, None, "The probability from which a class is given: 0.3, or LABEL=0.3 for each."),
)
_TASK = _group("Classifier", task=(_TEXT, None, "binary, multi_label or regression, if the model does not say."))
PRECISION = _group("Classifier", precision=(_TEXT, None, "int8 or bfloat16: faster on a CPU, and not exact."))
_LAYER = _group("Classifier", layer=(_TEXT, None, "A block, from 0 or from the end, or a module path."))

MODEL = PROMPT | _TASK | THRESHOLD | TRUST | PLACEMENT
STATES = _LAYER | MODEL | PRECISION  # for the commands that fit concepts
_OTHER = _group("Classifier", classifier=(_TEXT, None, "Use this classifier, not the one named."))
CHECKPOINT = _OTHER | THRESHOLD | TRUST | PLACEMENT
