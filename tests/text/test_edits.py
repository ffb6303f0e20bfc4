import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from unicode_texts import PAIRS

from hf_concepts.text.clauses import clauses
from hf_concepts.text.edits import Change, deleted, insertion, rewritten, spliced
from hf_concepts.text.pairs import joined, parts, sides
from hf_concepts.text.words import words

SEEDED = settings(derandomize=True, deadline=None, max_examples=500)


@pytest.mark.parametrize(
    ("marked", "left"),
    [
        ("One two, [three four,] five six.", "One two, five six."),
        ("One two, [three four.] Five.", "One two. Five."),
        ("It was cold [but they were kind.]", "It was cold."),
        ("[It was cold] but they were kind.", "they were kind."),
        ("[Cats] and dogs", "and dogs"),
        ("You are an [idiot].", "You are an."),
        ("[Idiot], go [away] [now]", "go"),
        ("Red, [green], blue", "Red, blue"),
        ("So good[!!]", "So good"),
        ("a, [<b>]c", "a, c"),
        ("one [two]\nthree", "one\nthree"),
        ("菜很好吃，[服务太慢了。]", "菜很好吃。"),
        ("服务[太慢]了", "服务了"),
    ],
)
def test_a_deletion_closes_its_gap(marked, left):
    spans = [(m.start() - 2 * n, m.end() - 2 * n - 2) for n, m in enumerate(re.finditer(r"\[.*?]", marked))]
    assert deleted(re.sub(r"[][]", "", marked), spans) == left


def test_spans_are_replaced_and_inserted():
    text = "One two, three four."
    assert rewritten(text, [Change(9, 14, "six"), insertion(text, 3, "and"), insertion(text, 19, "too")]) == (
        "One and two, six four too."
    )
    with pytest.raises(ValueError, match="overlaps"):
        rewritten(text, [Change(0, 5), Change(3, 8)])
    with pytest.raises(ValueError, match="outside"):
        deleted(("ab", "cd"), [(1, 4)])


def said(text):
    return "".join(sign for sign in text if unicodedata.category(sign)[0] not in "PZ" and not sign.isspace())


@SEEDED
@given(PAIRS, st.booleans(), st.randoms(use_true_random=False))
def test_a_deletion_takes_only_its_spans_with_spaces_punctuation_and_a_link(text, by_clause, rng):
    whole = joined(text)
    spans = clauses(text) if by_clause else [span for part in parts(text) for span in words(whole, *part)]
    gone = [span for span in spans if rng.random() < 0.4]
    for (low, high), side in zip(parts(text), sides(deleted(text, gone)), strict=True):
        bounds = [low, *(bound for span in gone if low <= span[0] < high for bound in span), high]
        kept = [whole[a:b] for a, b in zip(bounds[::2], bounds[1::2], strict=True)]
        patterns = [re.sub(r"^(but|and)", r"(?:\1)?", re.escape(said(piece))) for piece in kept]
        assert re.fullmatch("".join(patterns), said(side)) and side.startswith(re.match(r"\w*", kept[0])[0])
        assert len(kept) > 1 or side == whole[low:high]


@SEEDED
@given(PAIRS, st.randoms(use_true_random=False))
def test_a_replacement_changes_nothing_else_and_new_clauses_arrive(text, rng):
    whole, (low, high) = joined(text), rng.choice(parts(text))
    start, end = sorted(rng.randint(low, high) for _ in range(2))
    assert joined(rewritten(text, [Change(start, end, "X")])) == whole[:start] + "X" + whole[end:]
    result = spliced(text, [span for span in clauses(text) if rng.random() < 0.4], ["42 is new"], 0)
    assert "42 is new" in joined(result) and type(result) is type(text)
