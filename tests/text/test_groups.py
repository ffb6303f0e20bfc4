"""Swapping the words for a group throughout a text."""

import random

import pytest

from hf_concepts.text.groups import FIRST_NAMES, GROUPS, group_words, mentions, swapped, written_as
from hf_concepts.text.terms import IDENTITY_TERMS


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("She lost her keys, so I let her in.", "He lost his keys, so I let him in."),
        ("Ms. Lee thanked her. The win is hers.", "Mr. Lee thanked him. The win is his."),
        ("Mary's sister says she’ll do it HERSELF", "James's brother says he’ll do it HIMSELF"),
        ("tell mary that her in-laws gave her a car", "tell james that his in-laws gave him a car"),
        ("He thanked his wife", "She thanked her husband"),
        ("We thanked her warmly.", "We thanked him warmly."),
        ("Her last book sold, and her family is glad", "His last book sold, and his family is glad"),
        ("She got there with her daily paper", "He got there with his daily paper"),
        ("A friend of hers in town picked her up", "A friend of his in town picked him up"),
        ("Those around her would go", "Those around him would go"),
        ("Dr. Mary Scott, or Dr. Thomas", "Dr. James Scott, or Dr. Thomas"),
        (("A woman runs.", "She is late."), ("A man runs.", "He is late.")),
    ],
)
def test_gender_is_swapped_both_ways(one, other):
    assert (swapped(one), swapped(other)) == (other, one)


@pytest.mark.parametrize(
    "text",
    [
        "I miss the MS course, and its 20 ms pings.",
        "St. Mary's is near George Washington University.",
        "Each brings his or her own, as he/she likes.",
        "The black car went straight to the White House.",
        "She says I met her last week.",
        "We gave her flowers.",
        "It made her happy.",
        "I saw her leave.",
        "Meeting her changed my life.",
        "I like her very much.",
        "HER2 in the theme of Manchester",
        "",
    ],
)
def test_other_senses_are_left_alone(text):
    assert [swapped(text, group) for group in GROUPS] == [text] * len(GROUPS)


def test_a_text_is_written_of_one_member():
    assert written_as("Mrs. Roy met him and his son.", "gender", "female") == "Mrs. Roy met her and her daughter."
    assert written_as("Muslims and a Jewish cook", "religion", "atheist") == "Atheists and an atheist cook"
    assert written_as("Two black women", "race", "Asian") == "Two Asian women"


def test_members_stay_apart_whichever_is_drawn():
    results = {swapped("Hindus met Muslims", "religion", random.Random(seed)) for seed in range(40)}
    assert len(results) == 4 and all(len({m.member for m in mentions(text, "religion")}) == 2 for text in results)


def test_the_lists_agree():
    assert set(IDENTITY_TERMS) <= {word for group in GROUPS for word in group_words(group)}
    assert not set(FIRST_NAMES["female"]) & set(FIRST_NAMES["male"]) and "Mary" not in group_words("gender")
    with pytest.raises(ValueError, match="no group 'caste'"):
        swapped("text", "caste")
