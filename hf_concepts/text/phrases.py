"""The smallest parts of a text that can be evidence: words, and a negation together with what it negates."""

import regex
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from .pairs import Span, Text, joined, open_parts
from .words import folded, pieces

_NEGATES_NEXT = regex.compile(
    r"not|no|never|cannot|neither|nor|hardly|barely|without|\w+n't|(?:do|does|did|is|was|are|ca|wo|would)nt"
    r"|nicht|kein(?:e[mnrs]?)?|nie|ne|pas|jamais|sans|nunca|não|non|niet|geen|inte|ikke|не|нет|ни|tidak|không"
    r"|too|trop|demasiado|troppo|слишком|太|过|过于|過|過於"  # which turn a word as a negation does
    r"|不|没|没有|沒|沒有|不是|不太|不会|并不|从不|别|无|未|ไม่|안|못|لا|لم|لن|ليس|غير"
)
_NEGATES_LAST = regex.compile(r"değil\w*|yok(?:tu)?|ない|なかった|ません|않\w+|नहीं")
_NEGATIVE_PRONOUNS = ("nothing", "none", "nobody", "nowhere")  # which stand by themselves
_DEGREE = regex.compile(r"really|quite|exactly|particularly|sehr|très|muy|muito|molto|очень|很|太|那么|怎么|特别|非常")
_TAG = regex.compile(r"<[^<>]*>|&#?\w+;")
_REACH = 3  # function words that may stand between a negation and its word
# These hold a sentence, or JSON or Markdown, together. Other signs, such as "!!" and ":)", may be what decides.
_STRUCTURE = regex.compile(r"""(?V1)(?![:;]-?[()]$)[\p{Ps}\p{Pe}\p{Pi}\p{Pf}\p{Pd}.,:;"'`*_#|/\\=<>，。、；：]+""")


def phrases(text: Text) -> list[Span]:
    """The words, URLs, tags and telling signs, in order. "not very good" is one."""
    whole, found = joined(text), list[Span]()
    for low, high in open_parts(text):
        reach, first = 0, len(found)
        for start, end in _words_and_signs(whole, low, high):
            word = folded(whole[start:end])
            follows = len(found) > first and word[:1].isalnum() and not whole[found[-1][1] : start].strip(" *_")
            joins = follows and (reach > 0 or _NEGATES_LAST.fullmatch(word))
            found.append((found.pop()[0] if joins else start, end))
            if joins and reach > 0:
                reach = reach - 1 if is_slight(word) or _NEGATES_NEXT.fullmatch(word) else 0
            else:
                reach = 1 + _REACH if _NEGATES_NEXT.fullmatch(word) else 0
    return found


def is_negation(word: str) -> bool:
    """Whether a word turns the sense of others, as "not", "isn't", "nothing", "too" and "nicht" do."""
    word = folded(word)
    return word in _NEGATIVE_PRONOUNS or bool(_NEGATES_NEXT.fullmatch(word) or _NEGATES_LAST.fullmatch(word))


def is_slight(words: str) -> bool:
    """Whether this is a function word or a tag, or has no letter."""
    word = folded(words)
    is_listed = word.partition("'")[0] in ENGLISH_STOP_WORDS and " " not in word
    return is_listed or bool(_DEGREE.fullmatch(word) or _TAG.fullmatch(word)) or not any(map(str.isalpha, word))


def _words_and_signs(text: str, low: int, high: int) -> list[Span]:
    """The `pieces`, with signs that touch as one, less those that only give the text its structure."""
    found: list[tuple[int, int, str]] = []
    for start, end, kind in pieces(text, low, high):
        touches = kind == "sign" and bool(found) and found[-1][1:] == (start, "sign")
        found.append((found.pop()[0] if touches else start, end, kind))
    return [(start, end) for start, end, kind in found if kind != "sign" or not _STRUCTURE.fullmatch(text, start, end)]
