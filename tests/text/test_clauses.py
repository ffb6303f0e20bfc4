import pytest
from hypothesis import given, settings
from unicode_texts import TEXTS

from hf_concepts.text.clauses import MAX_WORDS, clauses
from hf_concepts.text.edits import Change, deleted, rewritten
from hf_concepts.text.pairs import alone, joined


def split(text):
    return [joined(text)[start:end] for start, end in clauses(text)]


@pytest.mark.parametrize(
    "parts",
    [
        ["Great food,", "awful service."],
        ["The soup was cold", "but the staff were kind."],
        ["It was good", "and the room was warm."],
        ["Food and drinks were good."],
        ["Dr. Lee paid $3.50 in the U.S. today."],
        ["Sadly, it broke."],
        ["Das Essen war gut,", "aber der Kellner war langsam."],
    ],
)
def test_a_text_is_cut_where_it_says_something_else(parts):
    assert split(" ".join(parts)) == parts


def test_scripts_without_spaces_and_markup():
    assert split("菜很好吃，服务太慢了。") == ["菜很好吃，", "服务太慢了。"]
    assert split("A fine film.<br /><br />A poor ending.") == ["A fine film.", "A poor ending."]
    assert split(" \n ") == []


def test_no_cut_falls_inside_a_tag_or_a_url():
    assert split('<ul><li>Good soup</li><li class="a, b">Slow waiter</li></ul>') == ["Good soup", "Slow waiter"]
    for whole in ("See https://a.org/one,two...Three--four today", 'See <a title="good, but slow. So">this page</a>'):
        assert split(whole + ", it is bad.") == [whole + ",", "it is bad."]
    assert split("if a <b and c is big, then d> e") == ["if a <b and c is big,", "then d> e"]


def test_a_run_without_punctuation_is_cut_evenly():
    sizes = [len(part.split()) for part in split("word " * 100)]
    assert sum(sizes) == 100 and max(sizes) <= MAX_WORDS and max(sizes) - min(sizes) <= 1


def test_a_clause_of_a_pair_is_read_beside_the_other_text():
    pair = ("Is it good?", "The food is, the wine is not.")
    assert [alone(pair, span) for span in clauses(pair)] == [
        pair,
        (pair[0], "The food is,"),
        (pair[0], "the wine is not."),
    ]
    assert rewritten(pair, [Change(*clauses(pair)[1])]) == (pair[0], "the wine is not.")


@settings(derandomize=True, deadline=None, max_examples=300)
@given(TEXTS)
def test_clauses_are_in_order_and_leave_out_no_letter(text):
    spans = clauses(text)
    assert all(a < b for a, b in spans) and sorted(sum(spans, ())) == list(sum(spans, ()))
    assert not any(map(str.isalpha, deleted(text, spans).replace("<br>", "")))
