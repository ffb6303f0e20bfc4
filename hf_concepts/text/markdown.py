"""The signs that mark a text up, which are taken out all at once."""

import regex

from .pairs import Span, Text, joined, open_parts, parts, with_sides

_SIGNS = regex.compile(
    r"""(?mx)
    (?P<sign> ^[ \t]*+ ```\w*+ \n) (?s:.*?) (?P<sign> ^[ \t]*+ ```$ \n?)
    | (?P<sign> ^[ \t]*+ (?:-{3,}+|\*{3,}+) [ \t]*+ $ \n?)
    | ^[ \t]*+ (?P<sign> (?: \#{1,6} | [-*+>] ) [ ]++) (?=\S)
    | (?<![\w*]) (?P<sign> (?P<same>\*{1,3}+|__|~~|`)) (?=\S) [^\n]{1,300}? (?<=[^\s*]) (?P<sign>(?P=same)) (?![\w*])
    """
)


def markdown_signs(text: Text) -> list[Span]:
    """Where the open parts have the signs of headings, lists, quotes, rules, emphasis and code."""
    whole = joined(text)
    return [
        (start + low, end + low)
        for low, high in open_parts(text)
        for match in _SIGNS.finditer(whole[low:high])
        for start, end in match.spans("sign")
    ]


def without_markdown(text: Text) -> Text:
    """`text` with every word and line as it was, and none of its `markdown_signs`."""
    whole, signs, strings = joined(text), markdown_signs(text), []
    for low, high in parts(text):
        bounds = [low, *(place for sign in signs if low <= sign[0] < high for place in sign), high]
        strings.append("".join(whole[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True)))
    return with_sides(text, strings)
