"""A text's evidence as plain text, as HTML, as a table's columns and as a figure's bars."""

import re
from collections.abc import Callable, Mapping
from html import escape
from typing import Any

from ..text.chats import Chat
from ..text.display import DOWN, UP, inert, plain
from ..text.pairs import joined, parts, turn_at
from .evidence import QUOTED, Evidence, Mark

Names = Mapping[int, str]  # the concept of each mark that has one, by the mark's start

_CONTEXT = 70  # characters that are kept on each side of a mark in a long text
_WHOLE = 400  # characters, up to which a text is shown whole
_BRACKETS = {"for": "[[{}]]", "against": "(({}))", "unread": "[never read: {}]", "": "{}"}
_LIKE_A_MARK = re.compile(r"([][()])(?=\1)|(?<=([][()]))\2|\[(?=never read)")  # in the text itself, these are escaped
_STYLES = {"for": f"background:rgb({UP}/.35)", "against": f"background:rgb({DOWN}/.4)", "unread": "opacity:.45"}


def as_text(found: Evidence, names: Names) -> str:
    lists = [line for title, own in _lists(found, names).items() for line in (title, *(f"  {each}" for each in own))]
    return "\n".join([found.heading, _bracketed(found), found.sentence, *lists, *_unread(found)])


def as_html(found: Evidence, names: Names) -> str:
    def span(said: str, kind: str) -> str:
        return f'<span style="{_STYLES[kind]}" title="{kind}">{escape(said)}</span>' if kind else escape(said)

    lists = "".join(
        f"{escape(title)}<ul>{''.join(f'<li>{escape(line)}</li>' for line in own)}</ul>"
        for title, own in _lists(found, names).items()
    )
    return (
        f'<p><b>{escape(found.heading)}</b></p><p dir="auto" style="white-space:pre-wrap">'
        f"{_marked(found, span)}</p><p>{escape(' '.join([found.sentence, *_unread(found)]))}</p>{lists}"
    )


def as_columns(found: Evidence, names: Names) -> dict[str, Any]:
    turns = {}
    if isinstance(found.text, Chat):
        places = sorted({turn_at(found.text, mark.start) for mark in found.marks})
        turns["evidence_turns"] = " | ".join(f"{place + 1} ({found.text.turns[place].role})" for place in places)
    return {
        "why": " ".join([found.sentence, *_unread(found)]),
        "marked": _bracketed(found),
        "evidence": " | ".join(mark.text for mark in found.marks),
        "evidence_concepts": " | ".join(dict.fromkeys(names[m.start] for m in found.marks if m.start in names)),
        **turns,
        "without": found.without.decision,
        "counterevidence": " | ".join(mark.text for mark in found.counter),
    }


def bars(found: Evidence) -> list[tuple[str, float, int]]:
    """Each edit that was read, with the value after it and its side."""
    rows = [("As written", found.answer, 0), *((f"Without {found.quoted(m)}", m.without, 1) for m in found.marks)]
    if len(found.marks) > 1 and not found.is_markdown:
        rows.append((f"Without all {len(found.marks)}", found.without, 1))
    rows.append(("Without its markdown", found.unformatted, int(found.is_markdown)))
    rows += [("With only the evidence", found.enough, 1), ("An empty text", found.empty, 0)]
    for mark in found.counter:
        rows += [
            (f'Only "{mark.clause}"', mark.alone, -1)
            if mark.alone
            else (f"Without {found.quoted(mark)}", mark.without, -1)
        ]
    return [(name, answer.value, side) for name, answer, side in rows if answer is not None]


def _lists(found: Evidence, names: Names) -> dict[str, list[str]]:
    """The evidence by concept, with what each of a few pieces does by itself, and then what speaks against it."""

    def named(line: str, mark: Mark) -> str:
        return line + (f"  [{names[mark.start]}]" if mark.start in names else "")

    def line(mark: Mark) -> str:
        if mark.alone is not None:
            clause = "it" if mark.clause == mark.text else f'"{plain(mark.clause or "", 80)}"'
            verb = "is" if found.pivot is None else "scores"
            return f"{found.quoted(mark)}: outweighed, but alone {clause} {verb} {found.told(mark.alone)}"
        return found.quoted(mark) + (f": {found.amount(mark.without)} without it" if mark.without else "")

    groups: dict[object, list[Mark]] = {}
    one_by_one = all(mark.without for mark in found.marks)
    for mark in found.marks:
        groups.setdefault(mark.start if one_by_one else names.get(mark.start), []).append(mark)
    lines = [named(line(own[0]) if one_by_one else ", ".join(found.listed(own)), own[0]) for own in groups.values()]
    adds = any(mark.start in names for mark in found.marks) or len(found.marks) > (1 if one_by_one else QUOTED)
    lists = {
        "Evidence": lines if adds and not found.is_markdown else [],  # to what the sentence says
        "Against": [named(line(mark), mark) for mark in found.counter],
    }
    return {title: own for title, own in lists.items() if own}


def _unread(found: Evidence) -> list[str]:
    count, size = sum(end - start for start, end in found.unread), len(joined(found.text))
    said = f"The classifier never read {count:,} of the {size:,} characters: the text is too long for it."
    return [said + " A deletion brings some of them into view." * (found.enough is not None)] if count else []


def _bracketed(found: Evidence) -> str:
    def bracketed(said: str, kind: str) -> str:
        return _BRACKETS[kind].format(_LIKE_A_MARK.sub(r"\\\g<0>", said))

    return _marked(found, bracketed)


def _marked(found: Evidence, mark: Callable[[str, str], str]) -> str:
    """The text with its marks, each side or turn on its own line. A long text is cut down to their surroundings."""
    whole, lines = joined(found.text), []
    spans = [(own.start, own.end, "for") for own in found.marks] + [(a, b, "unread") for a, b in found.unread]
    spans += [(own.start, own.end, "against") for own in found.counter]
    for done, high in parts(found.text):
        pieces, reach = [], _WHOLE if high - done <= _WHOLE else _CONTEXT if spans else _WHOLE // 2
        for start, end, kind in sorted(span for span in spans if done <= span[0] < high):
            if (start := max(start, done)) >= end:  # a sign of markdown inside the part that was never read
                continue
            said = _shortened(whole[start:end], _CONTEXT // 2 if kind == "unread" else _WHOLE)
            pieces += [mark(_shortened(whole[done:start], reach), ""), mark(said, kind)]
            done = end
        lines.append("".join([*pieces, mark(_shortened(whole[done:high], reach), "")]).strip())
    if isinstance(found.text, Chat):
        lines = [
            mark(f"{plain(turn.role, 20)}: ", "") + line for turn, line in zip(found.text.turns, lines, strict=True)
        ]
    return "\n".join(lines)


def _shortened(said: str, reach: int) -> str:
    """On one line, and with no more than about `reach` characters at each end."""
    line = " ".join(f"|{said}|".split())[1:-1]
    if len(line) > 2 * reach + 20:
        start, end = line[:reach], line[-reach:]
        line = f"{start.rpartition(' ')[0] or start} … {end.partition(' ')[2] or end}"
    return inert(line)
