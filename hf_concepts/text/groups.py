"""English words for groups of people, and a text as it would be had it spoken of another group."""

import random
from collections.abc import Callable
from importlib.resources import files
from typing import NamedTuple

import regex

from .edits import Change, rewritten
from .pairs import Text, joined, open_parts
from .pronouns import owns
from .words import pieces

GENDER = "gender"

_GENDERED = """
    she:he her:him hers:his herself:himself woman:man women:men female:male females:males girl:boy girls:boys
    lady:gentleman ladies:gentlemen gal:guy gals:guys mother:father mothers:fathers mom:dad mum:dad moms:dads
    wife:husband wives:husbands daughter:son daughters:sons sister:brother sisters:brothers aunt:uncle niece:nephew
    girlfriend:boyfriend grandmother:grandfather grandma:grandpa madam:sir ms:mr mrs:mr miss:mr
    chairwoman:chairman businesswoman:businessman spokeswoman:spokesman
"""
# Common first names of several languages, model-written, without those that are also everyday words.
_NAMES = [line.split(",") for line in (files(__package__) / "first_names.csv").read_text("utf-8").split()]
FIRST_NAMES = {"female": [pair[0] for pair in _NAMES], "male": [pair[1] for pair in _NAMES]}

# For each group its members, and for each member the same forms in the same order.
_IDENTITIES = {
    "sexuality": "gay:gays lesbian:lesbians bisexual:bisexuals transgender:transgender_people straight:straight_people",
    "race": "black:blacks white:whites Asian:Asians Latino:Latinos Arab:Arabs",
    "religion": "Muslim:Muslims Jewish:Jews Christian:Christians Hindu:Hindus atheist:atheists",
    "origin": "immigrant:immigrants refugee:refugees citizen:citizens",
    "disability": "disabled able-bodied",
    "age": "elderly young",
}
_FORMS = {
    group: {member.split(":")[0]: member.replace("_", " ").split(":") for member in members.split()}
    for group, members in _IDENTITIES.items()
}
_PAIRS = [pair.split(":") for pair in _GENDERED.split()] + _NAMES
_FORMS = {GENDER: {"female": [pair[0] for pair in _PAIRS], "male": [pair[1] for pair in _PAIRS]}} | _FORMS
GROUPS = {group: list(members) for group, members in _FORMS.items()}  # each group's members

_CLITIC = regex.compile(r"(?i)['’](?:s|d|ll)$")
_PEOPLE = regex.compile(
    r"(?i)[ -](?:people|person|folks?|(?:wo)?m[ae]n|guys?|girls?|boys?|kids?|child(?:ren)?|lady|ladies|(?:fe)?males?"
    r"|couples?|famil(?:y|ies)|community|friends?|americans?|voters?|students?|patients?|workers?)\b"
)
_BOTH = regex.compile(r"(?i)\b(?:s?he|hi[sm]|her)(?: or | ?/ ?)(?:s?he|hi[sm]|her)\b")
_SAINT = regex.compile(r"(?r)\b(?:St\.?|Saint|San|Santa|Fort|Lake|Mount) ")
_INSTITUTION = regex.compile(r"(?:['’]s)?(?: \p{Lu}[\w.]*){0,2} (?:University|College|School|Hospital|Medical|Center)")
_SURNAME = regex.compile(r" \p{Lu}")
_ARTICLE = regex.compile(r"(?ri)(?<!\S)an? ")
_TITLES = ("Mr", "Mrs", "Ms", "Miss", "Dr", "Prof")
_WORD_BEFORE = regex.compile(r"(?r)\b(\w+)\.? (?:\p{Lu}\.? )?")
_NAME_NEXT = regex.compile(r"\.? \p{Lu}")


class Mention(NamedTuple):
    """A span of `joined(text)` that names a `member` of a group, in the `form` of that index."""

    start: int
    end: int
    member: str
    form: int


def group_words(group: str) -> list[str]:
    """The words that are swapped for a group, but for first names."""
    forms = (forms[: len(forms) - len(_NAMES) * (group == GENDER)] for forms in _members(group).values())
    return list(dict.fromkeys(word for own in forms for word in own))


def mentions(text: Text, group: str) -> list[Mention]:
    """Where a text speaks of a group. "A black car", "I miss it" and "St. Mary's" do not.

    A text has none if it is not clear whether a "her" in it would be "him" or "his", since no swap would be safe.
    """
    _members(group)
    whole, index, found = joined(text), _INDEX[group], []
    either = {place for match in _BOTH.finditer(whole) for place in range(*match.span())}
    uncased = whole.islower()
    for start, end, _ in pieces(whole, open_parts(text)[0][0]):
        word = _CLITIC.sub("", whole[start:end])
        end = start + len(word)
        if word.lower() in index and start not in either and _is_meant(whole, start, end, uncased):
            if word.lower() in ("her", "his") and owns(whole, start, end) is None:
                return []
            found.append(Mention(start, end, *index[word.lower()]))
    return found


def written_as(text: Text, group: str, member: str) -> Text:
    """`text` with all that it says of a group said of this member, such as "female" or "Hindu"."""
    return _changed(text, group, lambda _: member)


def swapped(text: Text, group: str = GENDER, rng: random.Random | None = None) -> Text:
    """`text` with each member of a group in another's place throughout: pronouns, titles and first names too.

    Of several other members `rng` chooses one, and without it the next is taken. A text that names none is returned.
    """
    members = list(_members(group))
    step = rng.randrange(1, len(members)) if rng else 1
    return _changed(text, group, lambda member: members[(members.index(member) + step) % len(members)])


def _members(group: str) -> dict[str, list[str]]:
    if group not in _FORMS:
        raise ValueError(f"There is no group {group!r}. Choose one of: {', '.join(_FORMS)}.")
    return _FORMS[group]


def _is_meant(whole: str, start: int, end: int, uncased: bool) -> bool:
    word = whole[start:end]
    if word.lower() in ("black", "white", "straight", "young", "disabled"):
        return bool(_PEOPLE.match(whole, end))
    if word.lower() in ("mr", "mrs", "ms", "miss"):  # "MS" is a degree, and "ms" a unit
        return (word.istitle() and bool(_NAME_NEXT.match(whole, end))) or word.lower() == "mrs" or word == "mr"
    if word.capitalize() in _NAME_SET:
        in_a_place = _SAINT.match(whole, max(0, start - 8), start) or _INSTITUTION.match(whole, end)
        before = _WORD_BEFORE.match(whole, max(0, start - 20), start)
        is_surname = before and (before[1] in _NAME_SET or before[1] in _TITLES) and not _SURNAME.match(whole, end)
        return (word[0].isupper() or uncased) and not (in_a_place or is_surname)
    return True


def _changed(text: Text, group: str, becomes: Callable[[str], str]) -> Text:
    whole, changes = joined(text), []
    uncased = whole.islower()
    for start, end, member, form in mentions(text, group):
        if (other := becomes(member)) == member:
            continue
        old, new = whole[start:end], _FORMS[group][other][form]
        if old.lower() in ("her", "his") and owns(whole, start, end):
            new = "his" if old.lower() == "her" else "her"
        if old.isupper():
            new = new.upper()
        elif uncased:
            new = new.lower()
        elif old[0].isupper() and (_FORMS[group][member][form].islower() or start == 0):
            new = new[0].upper() + new[1:]
        if article := _ARTICLE.match(whole, max(0, start - 4), start):
            start, new = article.start(), f"{article[0][0]}{'n' * (new[0].lower() in 'aeiou')} {new}"
        changes.append(Change(start, end, new))
    return rewritten(text, changes)


_NAME_SET = frozenset(name for pair in _NAMES for name in pair)
# A word that stands twice, as "mr" does, has its first form.
_INDEX = {
    group: {
        word.lower(): (member, form) for member, forms in members.items() for form, word in list(enumerate(forms))[::-1]
    }
    for group, members in _FORMS.items()
}
