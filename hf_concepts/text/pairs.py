"""A text or a pair of them. Every place is an offset into `joined(text)`."""

Text = str | tuple[str, str]
Span = tuple[int, int]


def sides(text: Text) -> list[str]:
    """The one or two strings."""
    return [text] if isinstance(text, str) else list(text)


def joined(text: Text) -> str:
    """A text or a pair as one string."""
    return "\n".join(sides(text))


def parts(text: Text) -> list[Span]:
    """Where each of the `sides` lies."""
    first, *second = map(len, sides(text))
    return [(0, first), *((first + 1, first + 1 + size) for size in second)]


def part_at(text: Text, position: int) -> Span:
    """Where the side lies that holds this position, or that ends at it."""
    return next(part for part in parts(text) if position <= part[1])


def open_parts(text: Text) -> list[Span]:
    """The `parts` that an edit may touch."""
    return parts(text)


def of_sides(strings: list[str]) -> Text:
    return strings[0] if len(strings) == 1 else (strings[0], strings[1])


def with_sides(text: Text, strings: list[str]) -> Text:
    """A text of the same kind, with these for its `sides`."""
    return of_sides(strings)


def with_part(text: Text, position: int, new: str) -> Text:
    """`text` with `new` for the whole of the side that holds this position."""
    own = part_at(text, position)
    return of_sides([new if part == own else side for part, side in zip(parts(text), sides(text), strict=True)])


def alone(text: Text, span: Span) -> Text:
    """A span as the classifier reads it by itself. In a pair, it keeps the other text beside it."""
    return with_part(text, span[0], joined(text)[slice(*span)])


def is_blank(text: Text) -> bool:
    """Whether the text, or either of a pair, is only white space."""
    return not all(side.strip() for side in sides(text))


def key_of(text: Text) -> str:
    """What copies of a text share, whatever their case and spacing."""
    return " ".join(joined(text).casefold().split())
