"""The commands that upload to the Hub. They take the token from `hf auth login` or HF_TOKEN."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..text.display import inert
from . import common as c


@c.app.command()
def push(
    checkpoint: c.Checkpoint,
    repo_id: Annotated[str, Argument(help="The repo to push to, such as your-name/your-concepts.")],
    private: Annotated[
        bool, Option("--private/--public", help="Only --public creates a public repo, or pushes to one.")
    ] = True,
    space: Annotated[bool, Option("--space", help="Upload a Space in which visitors can try a text.")] = False,
    include: Annotated[
        list[str] | None, Option(help="With --public: publish your own 'adapter' or 'vocabulary' too; repeatable.")
    ] = None,
    revision: Annotated[str | None, Option(help="A branch, which is created if need be.")] = None,
    create_pr: Annotated[bool, Option("--create-pr", help="Open a pull request.")] = False,
    subfolder: Annotated[str, Option(help="A folder in the repo, so that it can hold several checkpoints.")] = "",
    message: Annotated[str | None, Option(help="The commit message.")] = None,
    dataset: Annotated[list[str] | None, Option(help="For the card: the texts' Hub data set; repeatable.")] = None,
    license: Annotated[str | None, Option(help="For the card: a licence, such as apache-2.0.")] = None,
    card: Annotated[Path | None, Option(help="Upload this file as the card, in place of a generated one.")] = None,
    classifier: Annotated[str | None, Option(help="The classifier's Hub id, if the checkpoint names a folder.")] = None,
    as_json: c.AsJson = False,
) -> None:
    """Upload CHECKPOINT with a model card, or as a Space. The report, the findings and your texts stay here."""
    from ..app.space import push_space
    from ..explainer.checkpoints import push_saved

    options: dict[str, Any] = {"private": private, "include": include or (), "commit_message": message}
    options |= {"revision": revision, "create_pr": create_pr}
    if space and (subfolder or dataset or license or card):
        raise ValueError(
            "--subfolder, --dataset, --license and --card are for a model repo. Leave them out of a Space."
        )
    if space:
        commit = push_space(checkpoint, repo_id, classifier, **options)
    else:
        options |= {"subfolder": subfolder, "datasets": dataset, "license": license}
        commit = push_saved(checkpoint, repo_id, classifier, card=card and card.read_text(encoding="utf-8"), **options)
    pull_request = getattr(commit, "pr_url", None)
    if as_json:
        c.print_json({"commit": str(commit), "pull_request": pull_request})
    else:
        print(inert(pull_request or commit))


@c.app.command()
def publish_metrics(
    owner: Annotated[str | None, Option(help="An organisation; by default your own name.")] = None,
    private: Annotated[bool, Option("--private", help="Create the Spaces as private; refuse public ones.")] = False,
    as_json: c.AsJson = False,
) -> None:
    """Publish ConceptSim and SentenceSim as two public Spaces, each with a copy of this package."""
    from ..scoring.spaces import publish

    commits = {name: str(commit) for name, commit in publish(owner, private=private).items()}
    c.print_json(commits) if as_json else print(inert("\n".join(commits.values())))
