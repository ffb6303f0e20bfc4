import pytest
from hypothesis import given, settings
from unicode_texts import TEXTS

from hf_concepts.text.words import pieces


@pytest.mark.parametrize(
    "parts",
    [
        "It's|'|well-known|'|!!|3.50|@anna",
        '<a href="x.html">|see|https://a.org/b?c=1|.|&amp;|</a>',
        "质量|和|服务|很好|，|𠀀|ラーメン",
        "อาหาร|อร่อย|มาก",
        "👨‍👩‍👧|🇹🇷|می‌خواهم|बैटरी",
    ],
)
def test_words_markup_and_signs_stay_whole(parts):
    text = parts.replace("|", " " if parts.isascii() or "🇹" in parts else "")
    assert [text[start:end] for start, end, _ in pieces(text)] == parts.split("|")


@pytest.mark.parametrize("emoji", ["❤️", "❤", "🏳️‍🌈", "❤️‍🔥", "☝🏽", "1️⃣", "#️⃣", "‼️"])
def test_an_emoji_is_one_word(emoji):
    assert [piece[:2] for piece in pieces(f"a {emoji}{emoji}™") if piece.kind == "word"] == [
        (0, 1),
        (2, 2 + len(emoji)),
        (2 + len(emoji), 2 + 2 * len(emoji)),
    ]
    assert pieces(emoji, all_emoji=False) != [(0, len(emoji), "word")] or emoji == "1️⃣"


@settings(derandomize=True, deadline=None, max_examples=500)
@given(TEXTS)
def test_pieces_lie_in_order_and_leave_out_only_space(text):
    found, done = pieces(text), 0
    for start, end, _ in found:
        assert done <= start < end <= len(text) and not text[done:start].strip()
        done = end
    assert not text[done:].strip()
