import pytest
from hypothesis import given, settings
from unicode_texts import TEXTS

from hf_concepts.text.pairs import joined
from hf_concepts.text.phrases import is_negation, phrases


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It is not very good, and too slow!!", ["It", "is", "not very good", "and", "too slow", "!!"]),
        ("I did not. Good", ["I", "did", "not", "Good"]),
        (("I did not", "like it"), ["I", "did", "not", "like", "it"]),
        ("服务不好，价格过高", ["服务", "不好", "价格", "过高"]),
        ("yemek güzel değil", ["yemek", "güzel değil"]),
        (
            '<a href="x y">See</a> [it](https://a.org/b,c).',
            ['<a href="x y">', "See", "</a>", "it", "https://a.org/b,c"],
        ),
        ('{"note": "never again", "n": 1.5}', ["note", "never again", "n", "1.5"]),
        ("**not** good", ["not** good"]),
    ],
)
def test_what_belongs_together_is_one_phrase(text, expected):
    assert [joined(text)[start:end] for start, end in phrases(text)] == expected


def test_negations_are_known_in_any_case_and_spelling():
    assert all(map(is_negation, ["Not", "isn’t", "dont", "nothing", "too", "nicht", "değil", "不"]))
    assert not any(map(is_negation, ["note", "knot", "want", "not good", ""]))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(TEXTS)
def test_phrases_are_in_order_and_apart(text):
    spans = phrases(text)
    assert all(a < b for a, b in spans) and sorted(sum(spans, ())) == list(sum(spans, ()))
