"""A name is made of what is common in the concept's own spans."""

import random

import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F

import hf_concepts as hc
from hf_concepts.modeling.reading import Spans
from hf_concepts.modeling.records import Concept, Concepts
from hf_concepts.naming.describing import renamed_for_classes
from hf_concepts.naming.keywords import CommonWords
from hf_concepts.naming.names import span_names, words


def public(texts):
    """As if each span stood in five texts."""
    return CommonWords(f"{text} - {other}" for text in texts for other in "abcde")


def names(*concepts):
    texts = [text for own in concepts for text in own]
    holds = F.one_hot(torch.tensor([index for index, own in enumerate(concepts) for _ in own])).bool()
    spans = Spans(torch.arange(len(texts)), torch.zeros(len(texts), 2), texts, torch.zeros(len(texts), 2), holds, holds)
    return span_names(spans, np.ones(holds.shape, bool), public(texts))


def rare(count, stem="x"):
    return [f"{stem}{chr(97 + i % 26)}{chr(97 + i // 26)}q" for i in range(count)]


def test_a_footer_names_its_concept_in_its_own_words():
    [footer, _] = names(["Sent from my phone."] * 9 + ["A great phone."], ["slow service here"] * 5)
    assert footer == "sent from my phone"


def test_a_lone_pronoun_is_a_name():
    assert names(["She"] * 8 + ["her"] * 3, ["nurse"] * 5)[0] == "she, her"


def test_a_rare_word_names_nothing():
    [name, _] = names(
        [f"{word} {word}s" for word in rare(60)] + ["zed was sewing", "ann was sewing", "was sewing"], ["a dog"] * 5
    )
    assert name == ""


def test_grammar_in_another_language_names_nothing():
    subjects = rare(10, "konu")
    found = names(
        *([f"{subject} {'ve ' * (i % 3 == 0)}{word}" for i, word in enumerate(rare(30))] for subject in subjects)
    )
    assert found == subjects


def test_names_without_spaces_are_whole_words():
    assert names(["服务员来了", "那个服务员", "服务员呢", "找服务员"], ["价格太高", "价格合理"])[0] == "服务员"


def test_naming_many_words_draws_on_no_generator_of_the_callers():
    before = random.getstate()
    found = names(*[[f"{word} {word}s zebra{word}"] * 2 for word in rare(300)])
    assert random.getstate() == before and rare(1)[0] in found[0]


@pytest.mark.parametrize(("last", "name"), [("you idiot", "women, idiot"), ("idiot women", "women: idiot")])
def test_a_colon_joins_only_words_that_are_said_together(last, name):
    texts, holds = ["women"] * 8 + [last] * 3 + ["women"] * 4 + ["nice"] * 10, torch.eye(2)[[0] * 11 + [1] * 14].bool()
    spans = Spans(torch.arange(25), torch.zeros(25, 2), texts, torch.zeros(25, 2), holds, holds)
    assert span_names(spans, holds.numpy(), public(texts))[0] == name


def test_names_that_clash_differ_by_a_word():
    def listed(*labels):
        keywords = [["women"], ["women", "ladies"], ["women"]]
        return Concepts(Concept(index=i, name="women", label=labels[i], keywords=keywords[i]) for i in range(3))

    before = renamed_for_classes(listed("a", "a", "b"), listed("a", "a", "b"))
    assert before.names == ["women (a)", "women, ladies", "women (b)"]
    assert renamed_for_classes(before, listed("a", "a", "a")).names == ["women", "women, ladies", "women (second kind)"]


def test_an_emoji_of_two_code_points_names_its_concept():
    heart = "\u2764\ufe0f"
    assert names([heart] * 6, ["nurse"] * 5)[0] == heart
    assert names([f"{word}{heart}{heart}" for word in rare(9)], ["a nurse"] * 5)[0] == heart


def test_an_uncertain_concept_comes_after_the_certain_ones():
    doubts = [{"effect": -0.6, "unsure": True}, {"effect": 0.0, "idle": True}, {"effect": -0.1}, {}]
    listed = Concepts(Concept(index=index, name="a", **doubt) for index, doubt in enumerate(doubts))
    assert [concept.index for concept in listed.ranked()] == [2, 0, 1, 3]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Nothing was very good, I won't go back there",
            {"nothing": "nothing", "good": "good", "not back": "not go back"},
        ),
        ("es war nicht gut", {"es": "es", "war": "war", "not gut": "nicht gut"}),
        ("it was too loud", {"not loud": "too loud"}),
        ("iyi değil", {"not iyi": "iyi değil"}),
    ],
)
def test_a_negated_word_is_another_word(text, expected):
    assert words(text) == expected


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{"grain": "clause"}, {"grain": "word"}, {"preset": "fast"}])
def test_no_name_or_keyword_holds_what_few_texts_do(options):
    """Two texts repeat a private line, and each of forty has an address and a number of its own."""
    texts, users = tiny.long_reviews(260)[0], rare(40, "user")
    for row, user in enumerate(users):
        texts[row] = f"awful {user}.roe@example.org 77{row} rude, " * 2 + texts[row]
    texts += [f"{word} slow marjorie hallworth, " * 6 for word in ("soup", "gate")]
    classifier = hc.Classifier(tiny.trained_model(), tiny.tokenizer())
    found = hc.discover(classifier, texts, n_concepts=6, encoder=False, steps=2, held_out=0.05, **options).concepts
    said = " ".join(word for concept in found for word in (concept.name, *concept.keywords))
    assert "awful" in said
    assert not [word for word in ("marjorie", "hallworth", "user", "roe", "example", "77") if word in said]
    assert "<email>" in said or options == {"grain": "word"}


def test_concepts_too_rare_to_measure_stand_apart_though_none_is_idle():
    lines = repr(Concepts([Concept(index=0, name="rare"), Concept(index=1, name="rude", effect=-0.5)])).splitlines()
    assert "rude" in lines[1] and lines[2] == "Too rare to measure:" and "rare" in lines[3]
