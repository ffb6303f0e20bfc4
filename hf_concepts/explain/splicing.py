"""A text with some clauses taken out and others put in, joined and punctuated as a person would."""

import regex

from ..data.spans import UNSPACED, Change, rewritten
from ..data.texts import Text, joined

_SLACK = 12  # characters of markup that may follow a text's last clause
_TURNS = "but|although|though|however|yet|whereas|while|except"
_OPENING = regex.compile(rf"(?i)^(?:[\s\p{{Pd}}]|(?:and|{_TURNS}|&)[,\s])+")
_LINK = regex.compile(r"(?i) *(?:and|&|(?P<turn>but|however|yet|whereas|although|though)),? +(?=\S)")
_CLOSING = regex.compile(r"(?r)[\s\p{Terminal_Punctuation}\p{Pd}…]*$")
_ENDED = regex.compile(r"(?r)(?:^|[\p{Sentence_Terminal}…\n>]['\"”’»)\]]*)\s*$")
_UNSPACED_END = regex.compile(rf"(?r)(?:{UNSPACED}|[。！？，、])$")


def core(clause: str) -> str:
    """A clause without what ties it to its neighbours."""
    return str(_CLOSING.sub("", _OPENING.sub("", clause)))


def spliced(text: Text, gone: list[Change], new: list[str], last_read: int) -> Text:
    """`text` without the clauses `gone` and with the `new` ones.

    A "but" beside the edit spoke of the old clause, and a classifier reads much into one, so it goes too.
    """
    whole, runs = joined(text), _runs(text, gone)
    if not new:
        return rewritten(text, [_closed(whole, run) for run in runs])
    comma, stop, space = ("，", "。", "") if _UNSPACED_END.search(new[0]) else (", ", ".", " ")
    said = comma.join([new[0], *map(_lowered, new[1:])])
    if runs:
        return rewritten(text, [_replaced(whole, runs[0], said), *(_closed(whole, run) for run in runs[1:])])
    end = len(whole.rstrip())
    if 0 < last_read < end - _SLACK:  # the classifier does not read as far as the end
        return rewritten(text, [Change(0, 0, _capitalised(said) + stop + space)])
    lead = ("" if _ENDED.search(whole) else stop) + space * bool(end)
    return rewritten(text, [Change(end, end, lead + _capitalised(said) + stop)])


def _runs(text: Text, gone: list[Change]) -> list[Change]:
    """Neighbouring clauses as one, within one text of a pair."""
    whole, runs = joined(text), gone[:1]
    seam = -1 if isinstance(text, str) else len(text[0])
    for change in gone[1:]:
        if whole[runs[-1].end : change.start].strip() or runs[-1].end <= seam < change.start:
            runs.append(change)
        else:
            runs[-1] = Change(runs[-1].start, change.end)
    return runs


def _replaced(text: str, run: Change, said: str) -> Change:
    start, end, _ = run
    said = _capitalised(said) if _ENDED.search(text, 0, start) else _lowered(said)
    if text[:start].rstrip()[-1:].isalnum() and (lead := _OPENING.match(text[start:end])):
        said = ("and " if any(map(str.isalpha, lead[0])) else lead[0]) + said
    said += _closing(text, start, end)
    if (link := _LINK.match(text, end)) and link["turn"]:
        return Change(start, link.end(), said + (" " if _ENDED.search(text, 0, end) else " and "))
    return Change(start, end, said)


def _closed(text: str, run: Change) -> Change:
    """A deletion that leaves its full stop to the clause before, in place of that one's comma, and no loose link."""
    if _ENDED.search(text, 0, run.start):
        link = _LINK.match(text, run.end)
        return Change(run.start, link.end()) if link else run
    if not _ENDED.search(text, 0, run.end):
        return run
    before = _CLOSING.search(text, 0, run.start).start()
    return Change(before, run.end, _closing(text, run.start, run.end))


def _closing(text: str, start: int, end: int) -> str:
    return str(_CLOSING.search(text, start, end)[0])


def _capitalised(words: str) -> str:
    return words[:1].upper() + words[1:]


def _lowered(words: str) -> str:
    """Without the capital of a sentence's start, unless the first word is "I" or an abbreviation."""
    return words[:1].lower() + words[1:] if words[1:2].islower() or words.startswith("A ") else words
