"""Finding a term however it is spelt."""

import random
import re
import unicodedata

import pytest

from hf_concepts.text.terms import Terms

SPELLINGS = [
    ("Joe's", "Joe’s"),
    ("Joe's", "JOEʼS"),
    ("Joe's", "Joe´s"),
    ("café", unicodedata.normalize("NFD", "Café")),
    ("한국", unicodedata.normalize("NFD", "한국")),
    ("Acme 2", "Ａｃｍｅ\u00a0２"),
    ("office", "oﬃce"),
    ("password", "pass\u00adwo\u200brd"),
    ("e-mail", "e‑mail"),
]


@pytest.mark.parametrize(("term", "written"), [*SPELLINGS, *(pair[::-1] for pair in SPELLINGS)])
def test_a_term_is_found_in_any_spelling_at_its_own_place(term, written):
    pair = "ﬁne e\u0301", f"ﬁrst a\u0300 {written}™, then"
    [(start, end, _)] = Terms(term).find(pair)
    assert "\n".join(pair)[start:end] == written


def test_an_accent_still_counts_and_an_expression_sees_the_text_itself():
    assert not Terms("cafe").find("cafe\u0301") and not Terms("pass").find("pass\u00adword")
    assert Terms(re.compile("’")).find("ﬁ ' ’") == [(4, 5, 0)]


@pytest.mark.parametrize("n_others", [0, 30])
@pytest.mark.parametrize(
    ("term", "marked"),
    [
        ("มา", "อาหารอร่อยมาก เขา[มา]แล้ว"),
        ("น้ำ", "ดื่ม[น้ำ]เย็น"),
        ("スパ", "スパムです。[スパ]に行く"),
        ("男", "長男です"),
        ("acme", "[Acme]에서 و[Acme] 我用[ACME]的 acmes"),
        ("삼성", "[삼성]은 [삼성]에서는 삼성전자"),
        ("사", "사과"),
        ("مصر", "و[مصر] ب[مصر] مصري عمصر"),
        ("لد", "ولد"),
        ("ישראל", "וב[ישראל]"),
        ("❤", "a [❤️] b [❤] ❤️‍🔥"),
        ("👩", "👨‍👩‍👧 👩🏽 [👩][👩]"),
        ("🇹🇷", "🇦🇹🇷🇺 [🇹🇷]"),
        ("Straße", "[STRASSE] İ [straße]"),
        ("a a", "ba [a-a]"),
        ("no <number>", "[No 42], [no 7]b, no x"),
    ],
)
def test_a_term_is_a_whole_word_in_any_script(term, marked, n_others):
    text = marked.replace("[", "").replace("]", "")
    for start, end, _ in Terms([term, *(f"other{number}" for number in range(n_others))]).find(text)[::-1]:
        text = f"{text[:start]}[{text[start:end]}]{text[end:]}"
    assert text == marked


def test_many_terms_draw_on_no_generator_of_the_callers():
    before = random.getstate()
    assert Terms([f"term{number}" for number in range(600)]).find("A term599.") == [(2, 9, 599)]
    assert random.getstate() == before
