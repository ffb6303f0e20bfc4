"""Which columns hold the texts and the labels, judged by their names and, where those leave a doubt, by their cells."""

import re
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..text.chats import is_chat
from ..text.words import rough_words

N_SAMPLED = 100  # cells, by which a column is taken to hold texts

Sample = Callable[[int], list[Any]]  # from a column's position to its first cells

_TEXT_NAMES = {
    *("text", "texts", "sentence", "content", "body", "document", "input", "message", "utterance"),
    *("review", "reviewtext", "comment", "commenttext", "tweet", "tweettext", "question", "query"),
}
_LABEL_NAMES = {"label", "labels", "class", "category", "target", "sentiment", "intent", "topic", "emotion"}
_PAIR_NAMES = [
    *(("text", "textpair"), ("text1", "text2"), ("texta", "textb"), ("premise", "hypothesis")),
    *(("sentence1", "sentence2"), ("question1", "question2")),
]
_CHAT_NAMES = {"messages", "conversation", "conversations", "chat"}
_PROMPT_NAMES = {"prompt", "instruction", "question", "query", "input"}
_ANSWER_NAMES = {"response", "completion", "answer", "output", "reply"}
_VERDICTS = {"accept", "reject", "ignore", "yes", "no", "true", "false"}
_INDEX_NAMES = {"", "id", "idx", "index", "row", "unnamed:0", "indexlevel0"}


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


@dataclass(frozen=True)
class Columns:
    """The columns that the user asked for. None means "find it", and a label of "" means no labels."""

    text: str | None = None
    pair: str | None = None
    label: str | None = None

    def header_score(self, row: Sequence[str]) -> int:
        """How much a row looks like the header. 1 is a single name that could also be a value."""
        keys = {_key(cell) for cell in row if len(cell) < 200}
        names_two = any(keys >= set(pair) for pair in (*_PAIR_NAMES, ("chosen", "rejected")))
        names_two |= bool(keys & _PROMPT_NAMES and keys & _ANSWER_NAMES)
        if self.text is not None:
            text = 2 * (_key(self.text) in keys)
        elif "text" in keys or names_two:
            text = 2
        else:
            text = bool(keys & (_TEXT_NAMES | {"prompt", "messages"}))
        sure_label = keys & ({_key(self.label)} if self.label else {"label", "labels"})
        return text + (2 if sure_label else bool(keys & _LABEL_NAMES))

    def is_text(self, name: str) -> bool:
        """Whether this is the name asked for, or else a usual one, of a column of texts."""
        if self.text is not None:
            return _key(name) == _key(self.text)
        is_usual = _key(name) in _TEXT_NAMES | {"prompt", "messages", "chosen"}
        return is_usual or any(_key(name) in pair for pair in _PAIR_NAMES)

    def wants(self, path: str) -> bool:
        """Whether a nested field, such as "data.text", was asked for or may be the text."""
        asked = {_key(name) for name in (self.text, self.pair, self.label) if name}
        return _key(path) in asked or (self.text is None and _key(path).rpartition(".")[2] == "text")

    def find(self, names: Sequence[str], class_columns: Collection[str], sample: Sample) -> dict[str, int]:
        """The positions of `text` and, where there are any, `text_pair` and `label`.

        The text may be a prompt, with a `response`; or a chosen answer, with a `rejected` one and any `prompt`.
        `class_columns` are those that the source itself declares to hold classes.
        """
        asked = {"text": self.text, "text_pair": self.pair, "label": self.label or None}
        found = {role: _named(name, names, role) for role, name in asked.items() if name is not None}
        if len(set(found.values())) < len(found):
            raise ValueError(f"The same column is given twice in {[n for n in asked.values() if n]}.")
        free = {i: _key(name) for i, name in enumerate(names) if i not in found.values()}
        preferences = _preferences(free, names) if self.text is None and self.pair is None else {}
        if preferences:  # which are their own labels
            return preferences | found
        labels = _first(
            _among(free, {"label"}),
            _among(free, {"labels"}),
            [i for i in free if names[i] in class_columns],
            _among(free, _LABEL_NAMES),
        )
        if self.label is None and labels:
            found["label"] = _only(labels, names, "label")
            del free[found["label"]]
        if self.text is None:
            found |= self._find_texts(free, names, sample)
            parts = re.split("[,;|\t]", names[found["text"]])
            if len(parts) > 1 and self.header_score(parts):
                problem = f"The column {names[found['text']]!r} seems to be several that were not split."
                raise column_error(f"{problem} Read the CSV file itself.", names, "text")
            _check_unread([i for i in free if i not in found.values()], found, names, sample)
        return {role: found[role] for role in ("text", "text_pair", "response", "label") if role in found}

    def _find_texts(self, free: dict[int, str], names: Sequence[str], sample: Sample) -> dict[str, int]:
        for first, second in _PAIR_NAMES:
            if self.pair is None and {first, second} <= set(free.values()):
                if first != "text" and "text" in free.values():
                    break
                return {
                    "text": _only(_among(free, {first}), names, "text"),
                    "text_pair": _only(_among(free, {second}), names, "text_pair"),
                }
        if "text" not in free.values():
            if chats := [i for i in _among(free, _CHAT_NAMES) if any(map(is_chat, sample(i)))]:
                return {"text": _only(chats, names, "text")}
            prompts = _first(_among(free, {"prompt"}), _among(free, _PROMPT_NAMES))
            answers = [i for i in _among(free, _ANSWER_NAMES) if _holds_answers(sample(i))]
            if self.pair is None and prompts and answers:
                return {"text": _only(prompts, names, "text"), "response": _only(answers, names, "text_pair")}
        rest = [i for i, key in free.items() if key not in _INDEX_NAMES | _LABEL_NAMES]
        nested = [i for i, key in free.items() if key.endswith(".text")]
        return {"text": _only(_first(_among(free, {"text"}), _among(free, _TEXT_NAMES), nested, rest), names, "text")}


def names_given(found: Mapping[str, int]) -> list[str]:
    """What the columns that were found are called in the data set."""
    text = "chosen" if "rejected" in found else "prompt" if "response" in found else "text"
    return [text if role == "text" else role for role in found]


def _preferences(free: dict[int, str], names: Sequence[str]) -> dict[str, int]:
    if not {"chosen", "rejected"} <= set(free.values()) or "text" in free.values():
        return {}
    prompts = _first(*(_among(free, {name}) for name in ("prompt", "question", "instruction", "input", "query")))
    roles = {"prompt": prompts, "text": _among(free, {"chosen"}), "rejected": _among(free, {"rejected"})}
    return {role: _only(own, names, "text") for role, own in roles.items() if own}


def _holds_prose(cells: list[Any]) -> bool:
    """Whether most of the filled cells are chats, or have four words or more."""
    filled = [cell for cell in cells if isinstance(cell, str) or is_chat(cell)]
    sizes = [len(rough_words(cell, 0, 200)) if isinstance(cell, str) else 4 for cell in filled if len(cell)]
    return 2 * sum(size >= 4 for size in sizes) > len(sizes)


def _holds_answers(cells: list[Any]) -> bool:
    """Whether the cells are prose, or words that seldom repeat, as labels and an annotator's verdicts do."""
    said = [cell.strip().casefold() for cell in cells if isinstance(cell, str) and cell.strip()]
    worded = {cell for cell in said if sum(map(str.isalpha, cell)) > 1 and cell.strip("[]'\". ") not in _VERDICTS}
    return _holds_prose(cells) or 2 * len(worded) > len(said)


def _check_unread(unread: list[int], found: Mapping[str, int], names: Sequence[str], sample: Sample) -> None:
    """Nobody named the columns, so no other column of texts is left out in silence."""
    read = " and ".join(repr(names[position]) for role, position in found.items() if role != "label")
    for position in unread:
        if not _holds_prose(sample(position)):
            continue
        problem = f"The column {names[position]!r} holds texts too, beside {read}."
        if _key(names[position]) in _ANSWER_NAMES:
            raise column_error(f"{problem} To read both, also give pair_column= or --pair-column.", names, "text")
        warnings.warn(f"{problem} It is not read. Choose with text_column= and pair_column=.", stacklevel=2)


def _among(keys: dict[int, str], wanted: Collection[str]) -> list[int]:
    return [i for i, key in keys.items() if key in wanted]


def _first(*candidates: list[int]) -> list[int]:
    return next(filter(None, candidates), [])


def _named(name: str, names: Sequence[str], role: str) -> int:
    exact = [i for i, other in enumerate(names) if other == name]
    matches = exact or [i for i, other in enumerate(names) if _key(other) == _key(name)]
    if not matches:
        raise column_error(f"There is no column {name!r}.", names, role)
    if len(matches) > 1:
        raise ValueError(f"{len(matches)} columns are called {name!r}. Rename all but one.")
    return matches[0]


def _only(candidates: list[int], names: Sequence[str], role: str) -> int:
    if len(candidates) != 1:
        raise column_error(f"It is not obvious which column holds the {role}.", names, role)
    return candidates[0]


def column_error(problem: str, names: Sequence[str], role: str) -> ValueError:
    """An error that lists the columns and the option that picks one."""
    option = role.removeprefix("text_")
    shown = ", ".join(repr(name[:60]) for name in names[:50]) + (", ..." if len(names) > 50 else "")
    return ValueError(f"{problem} The columns are {shown}. Name one with {option}_column= or --{option}-column.")
