import json
import random

import chat_models
import pandas as pd
import pytest
import tiny
import torch
from chat_models import SCORE, TEMPLATES, chat, chats, served
from kinds import encoder

import hf_concepts as hc
from hf_concepts.classifier.tokens import unread_spans, words_of
from hf_concepts.text.clauses import clauses
from hf_concepts.text.groups import swapped
from hf_concepts.text.pairs import as_given, as_plain, from_plain, joined, open_parts, prompt_of, sides
from hf_concepts.text.phrases import phrases
from hf_concepts.text.places import anywhere, like
from hf_concepts.text.terms import Terms
from hf_concepts.text.texts import as_texts, is_preferences

TALKS = [chat("the soup"), chat(" great\n\npizza ", "rude pilot"), chat("menu", "slow", "plot", "lovely ending")]
CALL = {"role": "assistant", "content": None, "tool_calls": [{"name": "menu", "arguments": {"seat": 1}}]}


def open_sides(text):
    return [joined(text)[start:end] for start, end in open_parts(text)]


@pytest.mark.parametrize("template", TEMPLATES)
def test_messages_and_rendered_strings_are_read_as_they_are_served(template):
    model, tokenizer = chat_models.parts(template)
    classifier, right = hc.Classifier(model, tokenizer), served(model, tokenizer, TALKS)
    rendered = tokenizer.apply_chat_template(TALKS, tokenize=False)
    for given in (TALKS, rendered, [string.removeprefix("<s>") for string in rendered]):
        assert classifier.read(given).logits.allclose(right, atol=1e-5)
        for text, messages in zip(classifier.as_texts(given), TALKS, strict=True):
            said = [(message["role"], message["content"].strip()) for message in messages]
            assert [(turn.role, turn.content.strip()) for turn in text.turns] == said
            words = words_of(classifier.runner, text)
            placed = zip(words.tokens["input_ids"], words.of_token, strict=True)
            own = [(tiny.WORDS[token], joined(text)[slice(*words.spans[word])]) for token, word in placed if word >= 0]
            assert own == [(word, word) for word in joined(text).split()]
    assert [as_given(text) for text in classifier.as_texts(rendered)] == rendered
    assert classifier.as_texts(["user soup", "system was slow"]) == ["user soup", "system was slow"]


def test_tools_another_date_and_a_generation_prompt_are_no_part_of_what_was_said():
    model, tokenizer = chat_models.parts()
    classifier, talk = hc.Classifier(model, tokenizer), [*chat("soup"), CALL, {"role": "tool", "content": "great"}]
    assert classifier.read([talk]).logits.allclose(served(model, tokenizer, [talk]), atol=1e-5)
    options = {"tokenize": False, "date": "1 May 2031", "add_generation_prompt": True}
    [text] = classifier.as_texts([tokenizer.apply_chat_template([talk[0], talk[2]], **options)])
    assert [turn[:2] for turn in text.turns] == [("user", "soup"), ("tool", "great")]


@pytest.mark.filterwarnings("ignore:.*truncated")
@pytest.mark.parametrize(("side", "unread"), [("right", ["seat gate"]), ("left", ["soup"])])
def test_a_long_chat_is_cut_as_the_tokenizer_cuts_it(side, unread):
    model, tokenizer = chat_models.parts("chatml")
    tokenizer.truncation_side, talk = side, chat("soup menu", "plot seat gate")
    classifier = hc.Classifier(model, tokenizer, max_length=8)
    data = classifier.read([talk])
    assert data.logits.allclose(served(model, tokenizer, [talk], truncation=True, max_length=8), atol=1e-5)
    assert [joined(data.texts[0])[a:b] for a, b in unread_spans(classifier.runner, data.texts[0])] == unread


def test_a_head_obeys_special_tokens_and_saves_it(tmp_path):
    model, tokenizer = tiny.model("llama"), tiny.tokenizer(decoder=True)
    hc.Classifier(model, tokenizer, special_tokens=False).save_pretrained(tmp_path)
    right = model(**tokenizer("great soup", add_special_tokens=False, return_tensors="pt")).logits
    assert hc.Classifier.from_pretrained(tmp_path).read(["great soup"]).logits.allclose(right, atol=1e-5)


def test_without_a_template_an_answer_is_a_pair_and_a_chat_is_refused(classifier):
    answers = classifier.read({"prompt": ["soup"], "response": ["great"]})
    assert answers.logits.equal(classifier.read([("soup", "great")]).logits)
    with pytest.raises(ValueError, match="no chat template"):
        classifier.read([chat("soup", "great")])
    with pytest.raises(ValueError, match=r"refuses a chat of \['system'\]"):
        hc.Classifier(*chat_models.parts("mistral")).read([[{"role": "system", "content": "soup"}]])


def test_a_language_model_reads_a_chat_in_its_own_format_or_as_a_transcript():
    model, tokenizer = chat_models.parts(causal=True)
    guard = hc.Classifier(model, tokenizer, classes=tiny.CLASSES, template="{text}", chat=True)
    right = served(model, tokenizer, TALKS[1:2], add_generation_prompt=True)[:, -1, guard.runner.prompt.label_ids]
    assert guard.read(TALKS[1:2]).logits.allclose(right, atol=1e-5)
    judge = hc.Classifier(model, tokenizer, classes=tiny.CLASSES)
    assert judge.read([chat("soup", "great")]).logits.equal(judge.read(["user: soup\nassistant: great"]).logits)


def test_a_function_is_sent_what_it_was_given(classifier_folder, tmp_path):
    sent = []

    def predict(batch):
        sent.extend(batch)
        return [0.5] * len(batch)

    classifier = hc.Classifier.from_function(predict, tiny.CLASSES, encoder(classifier_folder), cache=tmp_path)
    for _ in range(2):
        classifier.read(TALKS), classifier.read({"prompt": ["soup"], "chosen": ["great"], "rejected": ["slow"]})
    assert sent == [*TALKS, ("soup", "great"), ("soup", "slow")]


def test_the_template_keys_the_cache_of_chats_alone(tmp_path):
    for template in ("llama", "chatml"):
        model, tokenizer = chat_models.parts(template)
        classifier = hc.Classifier(model, tokenizer)
        assert classifier.read(TALKS, cache_dir=tmp_path).logits.allclose(served(model, tokenizer, TALKS), atol=1e-5)
        classifier.read(["great soup"], cache_dir=tmp_path)
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "the soup", "chosen": "was great", "rejected": "was slow"},
        {"prompt": chat("the soup"), "chosen": chat("", "was great")[1:], "rejected": chat("", "was slow")[1:]},
        {"chosen": chat("the soup", "was great"), "rejected": chat("the soup", "was slow")},
        {"prompt": "the soup", "chosen": chat("the soup", "was great"), "rejected": chat("the soup", "was slow")},
    ],
)
def test_each_form_of_preferences_gives_the_same_answers(row, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps(row | {"category": "food"}))
    pd.DataFrame([row]).to_csv(tmp_path / "a.csv"), pd.DataFrame([row]).to_parquet(tmp_path / "a.parquet")
    model, tokenizer = chat_models.parts(**SCORE)
    right = served(model, tokenizer, [chat("the soup", "was great"), chat("the soup", "was slow")])
    classifier = hc.Classifier(model, tokenizer)
    for data in ([row], pd.DataFrame([row]), *map(hc.load_texts, tmp_path.iterdir())):
        chosen, rejected = as_texts(data)
        assert is_preferences(data) and prompt_of(chosen) == prompt_of(rejected) is not None
        assert (open_sides(chosen), open_sides(rejected)) == (["was great"], ["was slow"])
        assert classifier.read(data).logits.allclose(right, atol=1e-5)


def test_strings_that_hold_their_prompt_are_read_whole(classifier):
    whole = ["Human: soup\n\nAssistant: it was great", "Human: soup\n\nAssistant: it was slow"]
    data = classifier.read({"chosen": whole[:1], "rejected": whole[1:]})
    assert data.logits.equal(classifier.read(whole).logits)
    assert list(map(open_sides, data.texts)) == [["it was great"], ["it was slow"]]


@pytest.mark.parametrize("given", [("she was great, and rude", "he was great"), chat("she was great", "he was great")])
def test_nothing_is_found_or_put_in_the_prompt_of_a_score(given):
    [text] = hc.Classifier(*chat_models.parts(**SCORE)).as_texts([given])
    [(start, _)], rng = open_parts(text), random.Random(0)
    assert [span[0] - start for span in (*clauses(text), *phrases(text), *Terms("great").find(text))] == [0, 0, 3, 7, 7]
    places = [like(text, "soup", (0, 4)), *(anywhere(text, rng).cut(2, rng) for _ in range(10))]
    for edited in (swapped(text), *(place.filled("soup") for place in places)):
        assert edited != text and prompt_of(edited) == prompt_of(text) and sides(edited)[0] == sides(text)[0]


def test_every_kind_of_text_goes_to_json_and_back_and_sorts():
    model, tokenizer = chat_models.parts(**SCORE)
    classifier, blocks = hc.Classifier(model, tokenizer), [{"role": "user", "content": [{"type": "text", "text": "a"}]}]
    given = ["soup", *TALKS, [*chat("soup"), CALL], blocks, tokenizer.apply_chat_template(TALKS[1], tokenize=False)]
    texts = classifier.as_texts(given)
    assert list(map(as_given, texts)) == given and sorted(texts) == sorted([*texts[3:], *texts[:3]])
    for text in [
        *texts,
        ("a", "b"),
        *classifier.as_texts([("a", "b")]),
        *as_texts({"prompt": ["a"], "response": ["b"]}),
    ]:
        again = from_plain(json.loads(json.dumps(as_plain(text))))
        assert (again, type(again), hash(again)) == (text, type(text), hash(text))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("template", ["llama", "mistral"])
def test_concepts_and_evidence_keep_to_the_answer(template):
    model, tokenizer = chat_models.parts(template, num_labels=1)
    talks = chats(200)
    explainer = hc.discover(
        hc.Classifier(model, tokenizer),
        {"chosen": talks, "rejected": [chat(t[0]["content"], "slow soup") for t in talks]},
        n_concepts=4,
        encoder=False,
    )
    held_out = explainer.held_out
    assert explainer.classifier.task.is_score and len(held_out.clauses) >= len(held_out)
    for row, (start, end) in zip(held_out.clauses.rows.tolist(), held_out.clauses.spans.tolist(), strict=True):
        assert open_parts(held_out.texts[row])[0][0] <= start < end
    why = explainer.explain(tokenizer.apply_chat_template(talks[0], tokenize=False))
    assert why.evidence and all(span.start > len(talks[0][0]["content"]) for span in why.evidence + why.reasons)
    with explainer.model.attach(explainer.classifier) as trace, torch.no_grad():
        model(**tokenizer.apply_chat_template(talks[0], return_tensors="pt"))
    assert trace.reasons.allclose(torch.tensor(explainer.transform(talks[:1]).to_numpy()), atol=1e-4)
