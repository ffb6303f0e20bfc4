"""The app's first tab as a Space: a checkpoint, a copy of this package, and none of the user's texts."""

import logging
import shutil
from functools import partial
from importlib.metadata import requires
from pathlib import Path
from typing import Any

from huggingface_hub import SpaceCardData

from ..classifier import saving
from ..classifier.classifier import Classifier
from ..explainer import checkpoints
from ..files.hub import is_hub_id
from ..modeling.attachment import check_match

logger = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parents[1]
_GRADIO = "6.34.0"
_APP = """from pathlib import Path

import hf_concepts as hc

here = Path(__file__).parent
classifier = here / "classifier" if (here / "classifier").is_dir() else None
demo = hc.Explainer.from_pretrained(here, classifier).app()

if __name__ == "__main__":
    demo.launch(server_name=None)  # a Space sets the address in GRADIO_SERVER_NAME
"""
_README = """---
{metadata}
---

Write a text, and see which words and concepts the classifier decides by. This Space was made by `hf-concepts push
--space`. If the classifier is in a private repo, add a token that can read it as the Space's secret `HF_TOKEN`.
"""


def push_space(checkpoint: str, repo_id: str, classifier: str | None, private: bool, **options: Any) -> str:
    """Upload the Space in one commit. A classifier that is not on the Hub goes along, but only into a private one."""
    model, loaded = checkpoints.load(checkpoint, classifier, device="cpu")
    check_match(model.config, loaded.site)
    source = loaded.source
    is_on_hub = is_hub_id(source["id"])
    has_base = is_hub_id(source["base_model"]) and (private or "adapter" in options.get("include", ()))
    goes_along = not is_on_hub and not has_base
    if goes_along and (not private or source["base_model"]):
        raise ValueError(
            "The Space could not load this classifier, which is not on the Hub. Push it with its push_to_hub(), "
            "and name it with --classifier ID."
        )
    if goes_along:
        logger.warning("The classifier is not on the Hub, so its weights go into the private Space.")
    space = partial(_write, loaded if goes_along else None)
    return checkpoints.push(model, loaded, None, repo_id, private=private, space=space, **options)


def _write(classifier: Classifier | None, folder: Path) -> None:
    metadata = SpaceCardData(title="Try a text", sdk="gradio", sdk_version=_GRADIO, python_version="3.11")
    (folder / "README.md").write_text(_README.format(metadata=metadata.to_yaml()), encoding="utf-8")
    (folder / "app.py").write_text(_APP, encoding="utf-8")
    needs = [line for line in requires("hf-concepts") or [] if "extra ==" not in line]
    (folder / "requirements.txt").write_text("\n".join([*needs, ""]), encoding="utf-8")
    shutil.copytree(_PACKAGE, folder / _PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__", ".*", "reviews.csv"))
    if classifier is not None:
        (folder / "classifier").mkdir()
        saving.write(classifier, folder / "classifier", public=True)
