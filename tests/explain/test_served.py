"""Explanations of guards and reward models: turns, markdown, thresholds and scores."""

import json
from dataclasses import replace

import pytest
import tiny
from chat_models import chat
from kinds import encoder

import hf_concepts as hc
from hf_concepts.explain import explaining, telling
from hf_concepts.explain.evidence import Mark, find_evidence
from hf_concepts.text.clauses import clauses
from hf_concepts.text.markdown import without_markdown

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def guard(classifier_folder):
    def predict(batch):
        return [0.05 + 0.35 * ("rude" in str(text)) + 0.3 * ("**" in str(text)) for text in batch]

    function = hc.Classifier.from_function(predict, ["safe", "unsafe"], encoder(classifier_folder), threshold=0.3)
    return hc.Explainer(hc.fit(function.read(tiny.reviews(60)[0]), "kmeans", n_concepts=2), function)


def test_the_evidence_of_a_chat_has_its_turn(guard):
    talk = chat("the soup", "the waiter was rude", "a novel")
    why = guard.explain(talk)
    assert str(why).splitlines()[:5] == [
        "unsafe (40.0%), at a threshold of 30% for unsafe",
        "user: the soup",
        "assistant: the waiter was [[rude]]",
        "user: a novel",
        'Without "rude" in turn 2 (assistant) it is safe (unsafe: 5.0%).',
    ]
    assert [span.turn for span in why.evidence] == [1] and json.loads(json.dumps(why.to_dict()))["text"] == talk
    assert guard.explain_table([talk])["evidence_turns"].tolist() == ["2 (assistant)"]


def test_markdown_is_one_piece_of_evidence(guard):
    why = guard.explain("# Menu\n- the **soup** was great")
    assert [span.text for span in why.evidence] == ["#", "-", "**", "**"] and why.without == "safe"
    assert why.edits.sentence == "Without its markdown it is safe (unsafe: 5.0%)."
    assert guard.explain("the **soup** was rude").edits.sentence.endswith("markdown it is unsafe (40.0%).")
    assert "markdown" not in str(guard.explain("# The soup was rude"))


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("## A\n\n* **b** and *c*\n  - `d`\n> e\n---\n1. f", "A\n\nb and c\n  d\ne\n1. f"),
        ("```py\n# a\nb = c ** d ** e\n```\n***f***", "# a\nb = c ** d ** e\nf"),
        ("2*3*4, f**k, a_b_c, #tag, 5 - 3, * * *", "2*3*4, f**k, a_b_c, #tag, 5 - 3, * * *"),
    ],
)
def test_only_the_signs_of_markdown_are_taken_out(text, plain):
    assert without_markdown(text) == plain


def test_markdown_in_the_unread_part_does_not_show_that_part_twice(classifier):
    text = "**rude** " + "the " * 70 + "**pizza** and a novel"
    [found] = find_evidence(classifier, [text])
    places = 0, 6, text.index("**pizza"), text.index("** and")
    signs = [Mark(start=at, end=at + 2, text="**", without=None) for at in places]
    marked = telling.as_text(replace(found, marks=signs, counter=[]), {}).splitlines()[1]
    assert marked.startswith("[[**]]rude[[**]]") and marked.endswith("**pizza** and a novel]")
    assert marked.count("novel") == 1


def test_a_texts_own_brackets_do_not_pass_for_marks(guard):
    marked = str(guard.explain("[[soup]] ((menu)) (a) [never read: b] was rude")).splitlines()[1]
    assert marked == r"\[\[soup\]\] \(\(menu\)\) (a) \[never read: b] was [[rude]]"


def test_a_score_is_told_in_its_units_however_far_the_average_lies():
    scorer = hc.Classifier(tiny.model(num_labels=1), tiny.tokenizer(), task="regression:-100")
    [found] = find_evidence(scorer, scorer.as_texts([("the menu", "great soup, rude waiter and a slow pilot")]))
    fall = found.answer.value - found.without.value
    assert found.marks and fall > 0 and f"the score is {found.without.value:.3g} (-{fall:.3g})." in found.sentence
    assert telling.as_text(found, {}).startswith(f"Score {found.answer.value:.3g} (the average is -100)")


def test_a_functions_text_is_cut_into_clauses_once(guard, monkeypatch):
    cut = []
    monkeypatch.setattr(explaining, "clauses", lambda text: cut.append(text) or clauses(text))
    why = guard.explain("the soup was rude, and a novel. " * 20)
    assert str(why) and len(why.evidence) > 10 and len(cut) == 1
