"""Putting a generated model card into a README.md without losing what a person wrote there."""

import os
import re
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import xxhash
from huggingface_hub import CardData, RepoCard, errors, snapshot_download

from .hub import is_hub_id

README = "README.md"
_LICENCE_FILES = ("LICEN[CS]E*", "NOTICE*")
_FRONT_MATTER = re.compile(r"\s*---\n.*?\n---[ \t]*(\n|$)", re.DOTALL)
# The end mark lists a hash of each generated paragraph, which tells them from those that a person added or changed.
_SECTION = re.compile(r"<!-- hf_concepts -->\n(.*?)<!-- /hf_concepts ([0-9a-f ]*)-->", re.DOTALL)
# Stored cards of concepts and of repairs that have no marks.
_UNMARKED = re.compile(
    r"^# Concepts of .*?do not show that it is accurate or fair\.$"
    r"|^# [^\n]*, repaired\n\nRefitted by hf_concepts .*?## What is not known\n(\n- [^\n]*)*",
    re.DOTALL | re.MULTILINE,
)


def metadata_of(card: str) -> dict[str, Any]:
    return _split(card)[0]


def is_generated(card: str) -> bool:
    """Whether a classifier's card is this package's, as a repair's is."""
    return "hf_concepts" in _tags(metadata_of(card))


def updated(earlier: bytes | None, card: str, replaces: Collection[str] = (), **more: Any) -> bytes:
    """The README `earlier`, with the generated `card` in place of the one that it had, or else at its end.

    Its metadata stay, but for the keys in `replaces`. `more` are metadata that override the card's own.
    """
    theirs, text = _split((earlier or b"").decode("utf-8-sig", "surrogateescape"))
    ours, body = _split(card)
    metadata = ours | more | {key: value for key, value in theirs.items() if key not in replaces}
    metadata["tags"] = list(dict.fromkeys([*_tags(theirs), *_tags(ours)]))

    before, after, added = text, "", []
    if found := _SECTION.search(text):
        added = [paragraph for paragraph in _paragraphs(found[1]) if _hash(paragraph) not in found[2].split()]
    if found := found or _UNMARKED.search(text):
        before, after = text[: found.start()], text[found.end() :]

    hashes = " ".join(map(_hash, _paragraphs(body)))
    front_matter = f"---\n{CardData(**metadata).to_yaml()}\n---"
    parts = [front_matter, before, "<!-- hf_concepts -->", body, f"<!-- /hf_concepts {hashes} -->", *added, after]
    result = "\n\n".join(part.strip("\n") for part in parts if part.strip())
    return f"{result}\n".encode("utf-8", "surrogateescape")


def licence_of(name: str) -> tuple[dict[str, Any], list[Path]]:
    """The terms of the model in a folder or a repo: its card's licence and gate, and its licence files."""
    if not os.path.isdir(name):
        if not is_hub_id(name):
            return {}, []
        try:
            name = snapshot_download(name, allow_patterns=[README, *_LICENCE_FILES])
        except (OSError, errors.HTTPError):
            warnings.warn(f"The licence of {name} could not be read. Add it to the new {README}.", stacklevel=2)
            return {}, []
    card = Path(name, README)
    metadata = metadata_of(card.read_text("utf-8-sig", "replace")) if card.is_file() else {}
    terms = {key: value for key, value in metadata.items() if key.startswith(("license", "extra_gated"))}
    return terms, [path for pattern in _LICENCE_FILES for path in Path(name).glob(pattern) if path.is_file()]


def _split(card: str) -> tuple[dict[str, Any], str]:
    """A card's metadata and its text. Front matter that cannot be read counts as text, so that it is kept."""
    card = card.replace("\r\n", "\n")
    if not _FRONT_MATTER.match(card):
        return {}, card
    try:
        parsed = RepoCard(card)
    except Exception:  # the errors of the YAML library share no base with those of the card
        return {}, card
    return parsed.data.to_dict(), parsed.text


def _tags(metadata: dict[str, Any]) -> list[str]:
    tags = metadata.get("tags", [])
    return [str(tag) for tag in (tags if isinstance(tags, list) else [tags])]


def _paragraphs(text: str) -> list[str]:
    return [paragraph.strip("\n") for paragraph in text.split("\n\n") if paragraph.strip()]


def _hash(paragraph: str) -> str:
    return xxhash.xxh32_hexdigest(" ".join(paragraph.split()).encode("utf-8", "replace"))
