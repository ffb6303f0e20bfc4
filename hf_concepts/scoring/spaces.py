"""Publishing the two metrics as Spaces, each with a copy of this package."""

import shutil
from importlib.metadata import requires, version
from pathlib import Path

from .._metric_names import NAMES, SPACES
from ..files import hub

_PACKAGE = Path(__file__).parents[1]
_PLACEHOLDER = "your-name/"
# With this, `pip install git+<the Space>` installs the copy.
_PROJECT = """[build-system]
requires = ["setuptools>=77"]
build-backend = "setuptools.build_meta"

[project]
name = "hf-concepts"
version = "{version}"
license = "Apache-2.0"
requires-python = ">=3.11"
dependencies = {dependencies}

[project.scripts]
hf-concepts = "hf_concepts.cli:main"

[tool.setuptools.packages.find]
include = ["hf_concepts*"]

[tool.setuptools.package-data]
"*" = ["*"]
"""


def publish(owner: str | None = None, *, private: bool = False, token: str | None = None) -> dict[str, str]:
    """Push each metric's Space under `owner`, by default the token's user. Returns the commits by metric.

    A Space holds this package and nothing of the user's, and is there for others to load, so it is public by default.
    """
    commits = {}
    for name in NAMES:
        commits[name] = hub.upload(
            f"{owner}/{name}" if owner else name,
            lambda folder, place: write(folder, place.repo_id),
            commit_message="Publish the metric",
            private=private,
            token=token,
            space_sdk="gradio",
        )
    return commits


def write(folder: Path, repo_id: str) -> None:
    """Lay out the Space `owner/metric` in an empty folder."""
    owner, name = repo_id.split("/")
    for file in (f"{name}.py", "app.py", "README.md", "requirements.txt"):
        text = (SPACES / name / file).read_text(encoding="utf-8")
        (folder / file).write_text(text.replace(_PLACEHOLDER, f"{owner}/"), encoding="utf-8")
    skip = shutil.ignore_patterns("__pycache__", ".*", "_spaces")
    shutil.copytree(_PACKAGE, folder / _PACKAGE.name, ignore=skip)
    shutil.copytree(SPACES, folder / _PACKAGE.name / "_spaces", ignore=skip)
    dependencies = [line for line in requires("hf-concepts") or [] if "extra ==" not in line]
    with (folder / "requirements.txt").open("a", encoding="utf-8") as requirements:
        requirements.writelines(f"{line}\n" for line in dependencies)
    project = _PROJECT.format(version=version("hf-concepts"), dependencies=dependencies)
    (folder / "pyproject.toml").write_text(project, encoding="utf-8")
