import pytest
import tiny
import torch

import hf_concepts as hc
from hf_concepts.modeling.thresholds import class_scores, segments
from hf_concepts.naming.describing import _names, describe_state
from hf_concepts.naming.keywords import CommonWords, Vocabulary, terms


def test_keywords_come_from_the_activating_texts():
    data, _, code = tiny.planted()
    model = hc.fit(data, n_concepts=8)
    planted = (model.encode(data.hidden).T @ code).argmax(1).tolist()
    assert [concept.keywords[0] for concept in model.concepts] == [tiny.WORDS[4 + j] for j in planted]
    assert [concept.label for concept in model.concepts] == [f"LABEL_{j % 2}" for j in planted]
    assert segments(model.concepts, data.classes)["LABEL_1"] == [i for i, j in enumerate(planted) if j % 2]

    model.encoder_bias[3] = -1e6
    dead = describe_state(model, data)[3]
    assert (dead.alive, dead.name, dead.label, dead.threshold) == (False, "dead concept 3", None, None)


def test_class_scores_use_magnitudes_and_class_means():
    codes = torch.tensor([[1.0, 0], [3, 0], [-6, 0]])
    membership = torch.tensor([[1, 0, 0], [1, 0, 0], [0, 1, 0]]).bool()
    assert class_scores(codes, membership).tolist() == [[0.25, 0.75, 0], [0, 0, 0]]


def test_terms():
    assert terms("It's NOT working, see https://x.org/a<br />The phone’s 😍") == {
        *("not", "working", "not working", "phone", "😍", "phone 😍")
    }


@pytest.mark.parametrize(
    ("group", "others", "expected"),
    [
        (["der Akku ist leer", "der Akku ist heiß"], ["der Film ist gut", "der Tag ist lang"], "akku"),
        (["это батарея села", "это моя батарея"], ["это фильм", "это книга"], "батарея"),
        (["这个电池坏", "这个，电池好"], ["这个影片", "这个书"], "电池"),
        (["यह बैटरी खराब", "यह नई बैटरी"], ["यह फिल्म", "यह किताब"], "बैटरी"),
        (["new york wins", "in new york", "new york, again"], ["a day", "a night"], "new york"),
        (["two chargers", "one charger"], ["a day", "a night"], "charger"),
    ],
)
def test_keywords_in_any_script(group, others, expected):
    common = CommonWords(f"{text} - {other}" for text in group for other in "abcde")
    assert list(Vocabulary(group + others, common).keywords(range(len(group)))) == [expected]


def test_a_keyword_takes_five_distinct_texts_and_a_number_is_only_its_shape():
    group = [f"refund, {word}, 4471, rarely" for word in "abcd"] * 2 + ["refund, 4471"]
    keywords = Vocabulary(group + ["a day"] * 9).keywords(range(len(group)))
    assert keywords == {"<number>": 1, "refund": 1}


def test_names_differ_and_repeat_no_word():
    same = ["red", "red sox", "bat", "ball", "balls", "run"]
    assert _names([same, same, ["a"], ["a"], []]) == [
        "red, bat, ball",
        "red, bat, ball, run",
        "a",
        "a (second kind)",
        "concept 4",
    ]


def test_concepts_show_as_a_table_and_stay_text(explainer):
    explainer.model.config.concepts[0]["name"] = "<script>"
    assert "<script>" in repr(explainer.concepts)
    assert "&lt;script&gt;" in explainer.concepts._repr_html_()


def test_terminal_escapes_in_a_strangers_checkpoint_are_shown_and_not_obeyed(explainer, tmp_path):
    config, hostile = explainer.model.config, "soup \x1b[2J \x9b31m"
    config.concepts[0] |= {"name": hostile, "keywords": [hostile], "label": hostile}
    config.scores["per_concept"][0] |= {"name": hostile, "label": hostile}
    config.scores["problems"] = [hostile]
    explainer.save_pretrained(tmp_path)
    loaded = hc.Explainer.from_pretrained(tmp_path)
    loaded.rename({1: hostile})
    tables = loaded.scores.per_concept.to_string(), loaded.errors(explainer.held_out).to_string()
    for shown in map(str, (loaded, loaded.concepts, loaded.concepts[0].name, loaded.scores, *tables)):
        assert r"soup \x1b[2J" in shown and not {"\x1b", "\x9b"} & set(shown)


def test_escapes_in_class_names_and_half_emoji_in_names_are_shown_too(explainer, tmp_path):
    explainer.rename({0: "soup \ud83d"})
    explainer.save_pretrained(tmp_path)
    config = tmp_path / "config.json"
    config.write_text(config.read_text().replace('"positive"', r'"positive\u001b[2J"'))
    loaded, (texts, labels) = hc.Explainer.from_pretrained(tmp_path), tiny.reviews(40)
    tables = loaded.effects(), loaded.explain_table(texts[:9]), loaded.drift(texts, texts[:20])
    for table in (*tables, loaded.suspect_labels(texts, [0] * len(labels))):
        assert r"positive\x1b[2J" in table.to_string() and b"\x1b" not in table.to_string().encode()
    assert loaded.concepts[0].name == r"soup \ud83d"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("نمی\u200cخواهم", {"نمی\u200cخواهم"}),
        ("ශ්\u200dරී\u200c", {"ශ්\u200dරී"}),
        ("അവന്\u200d", {"അവന്\u200d"}),
        ("👨\u200d👩\u200d👧, 🤷🏽\u200d♂\ufe0f", {"👨\u200d👩\u200d👧", "🤷🏽\u200d♂\ufe0f"}),
        ("맛, 밥", {"맛", "밥"}),
        ("İYİ, İstanbul, iyi", {"iyi", "istanbul"}),
        ("Liefer\xadzeit, x", {"lieferzeit"}),
    ],
)
def test_words_stay_whole_in_any_script(text, words):
    assert terms(text) == words
