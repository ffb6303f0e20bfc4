"""A name is made of what is common in the concept's own spans."""

import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from hf_concepts.modeling.reading import Spans
from hf_concepts.modeling.records import Concept, Concepts
from hf_concepts.naming.describing import renamed_for_classes
from hf_concepts.naming.names import span_names


def names(*concepts):
    texts = [text for own in concepts for text in own]
    holds = F.one_hot(torch.tensor([index for index, own in enumerate(concepts) for _ in own])).bool()
    spans = Spans(torch.arange(len(texts)), torch.zeros(len(texts), 2), texts, torch.zeros(len(texts), 2), holds, holds)
    return span_names(spans, np.ones(holds.shape, bool))[1]


def rare(count, stem="x"):
    return [f"{stem}{chr(97 + i % 26)}{chr(97 + i // 26)}q" for i in range(count)]


def test_a_footer_names_its_concept_in_its_own_words():
    [footer, _] = names(["Sent from my phone."] * 9 + ["A great phone."], ["slow service here"] * 5)
    assert footer == ("sent from my phone", False)


def test_a_lone_pronoun_is_a_name():
    assert names(["She"] * 8 + ["her"] * 3, ["nurse"] * 5)[0].text == "she, her"


def test_a_rare_word_names_nothing_and_an_example_holds_none():
    [name, _] = names(
        [f"{word} {word}s" for word in rare(60)] + ["zed was sewing", "ann was sewing", "was sewing"], ["a dog"] * 5
    )
    assert name == ('e.g. "was sewing"', True)


def test_grammar_in_another_language_names_nothing():
    subjects = rare(10, "konu")
    found = names(
        *([f"{subject} {'ve ' * (i % 3 == 0)}{word}" for i, word in enumerate(rare(30))] for subject in subjects)
    )
    assert [name.text for name in found] == subjects


def test_names_without_spaces_are_whole_words():
    assert names(["服务员来了", "那个服务员", "服务员呢", "找服务员"], ["价格太高", "价格合理"])[0].text == "服务员"


def test_naming_many_words_draws_on_no_generator_of_the_callers():
    before = random.getstate()
    found = names(*[[f"{word} {word}s zebra{word}"] * 2 for word in rare(300)])
    assert random.getstate() == before and rare(1)[0] in found[0].text


@pytest.mark.parametrize(("last", "name"), [("you idiot", "women, idiot"), ("idiot women", "women: idiot")])
def test_a_colon_joins_only_words_that_are_said_together(last, name):
    texts, holds = ["women"] * 8 + [last] * 3 + ["women"] * 4 + ["nice"] * 10, torch.eye(2)[[0] * 11 + [1] * 14].bool()
    spans = Spans(torch.arange(25), torch.zeros(25, 2), texts, torch.zeros(25, 2), holds, holds)
    assert span_names(spans, holds.numpy())[1][0].text == name


def test_names_that_clash_get_only_what_tells_them_apart():
    def listed(*labels):
        return Concepts(Concept(index=index, name="x", label=label) for index, label in enumerate(labels))

    before = renamed_for_classes(listed("a", "a", "b"), listed("a", "a", "b"))
    assert before.names == ["x (a) (0)", "x (a) (1)", "x (b)"]
    assert renamed_for_classes(before, listed("a", "a", "a")).names == ["x (0)", "x (1)", "x (2)"]


def test_concepts_too_rare_to_measure_stand_apart_though_none_is_idle():
    lines = repr(Concepts([Concept(index=0, name="rare"), Concept(index=1, name="rude", effect=-0.5)])).splitlines()
    assert "rude" in lines[1] and lines[2] == "Too rare to measure:" and "rare" in lines[3]
