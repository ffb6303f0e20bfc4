"""The model card: what it says, what it leaves out, and that users' words stay text."""

import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
import tiny
import torch
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

import hf_concepts as hc
from hf_concepts.modeling.storage.headline import HEADLINE, LISTED
from hf_concepts.text.display import inert
from hf_concepts.text.texts import HUB_PAGE

HOSTILE = [
    "a | b \\| c",
    "<script>alert(1)</script> <!-- x",
    "![x](http://example.invalid/a.png) [y](z) www.example.invalid a@b.invalid",
    "one\n---\nlicense: mit\n---\n# two\r```python\nprint()\n```",
    "*a* __b__ _c_ ~~d~~ `e` $$f$$ &amp; :smile: snake_case \\",
    "{{ 7 * 7 }} {% raw %} 映画 😀",
]


class Page(HTMLParser):
    """The tags and the table rows of a card, as a Markdown renderer shows them."""

    def __init__(self, card):
        super().__init__()
        self.tags, self.rows, self.in_cell = [], [], False
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(card.text))

    def handle_starttag(self, tag, _):
        self.tags.append(tag)
        self.in_cell = tag == "td"
        if tag == "tr":
            self.rows.append([])
        elif tag == "td":
            self.rows[-1].append("")

    def handle_endtag(self, _):
        self.in_cell = False

    def handle_data(self, data):
        if self.in_cell:
            self.rows[-1][-1] += data


def saved(saver, folder, **options):
    saver.save_pretrained(folder, **options)
    return ModelCard.load(folder / "README.md")


def snippet(card):
    return re.search(r"```python\n(.*?)\n```", card.text, re.S)[1]


def test_the_card_holds_the_concepts_the_scores_and_a_snippet_that_runs(explainer, tmp_path, capsys):
    folder = tmp_path / 'it\'s "odd" ```'
    card = saved(explainer, folder, datasets="org/reviews", license="mit", tags=["moods"])
    assert (card.data.library_name, card.data.datasets, card.data.license) == ("hf_concepts", ["org/reviews"], "mit")
    assert {"classifsae", "moods"} < set(card.data.tags)
    assert card.data.base_model is None  # a folder is not one
    scores, rows = explainer.scores, Page(card).rows
    assert len(card.data.eval_results) == 11
    for result in card.data.eval_results:
        assert result.metric_value == pytest.approx(scores.summary[result.metric_type], abs=1e-4)
        assert (result.dataset_type, result.metric_name) == ("org/reviews", (HEADLINE | LISTED)[result.metric_type][0])
    for title in ("Recovery accuracy", "Live flip rate", "ConceptSim"):
        assert [title, *scores.table().loc[title]] in [row[:4] for row in rows]
    ranked, listed = explainer.concepts.ranked(), [row for row in rows if row][:8]
    assert [row[:3] for row in listed] == [[str(c.index), c.name, c.label or "none"] for c in ranked]
    assert listed != sorted(listed)
    top = ranked[0]
    assert listed[0][3:6] == [f"{top.activation_rate:.0%}", f"{-100 * top.effect:+.0f} pts", f"{top.name_score:.2f}"]
    assert ["n_concepts", "8"] in rows and ["layer", "2"] in rows
    assert "(reliance.svg)" in card.text and ElementTree.parse(folder / "reliance.svg").getroot().tag.endswith("svg")
    drawn = [node.text for node in ElementTree.parse(folder / "reliance.svg").iterfind(".//{*}g[@transform]/{*}text")]
    assert drawn[:4] == [str(top.index), top.name, top.label, top.adds]
    exec(snippet(card), {})
    assert explainer.concepts[0].name in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_card_names_the_encoder_and_the_data(classifier, tmp_path, monkeypatch):
    for module in ("explainer.discovery", "scoring.similarity"):
        monkeypatch.setattr(f"hf_concepts.{module}.load_encoder", lambda *_: tiny.bag_of_words)
    (tmp_path / "may.txt").write_text("\n".join(tiny.reviews(200)[0]))
    data, options = hc.load_texts(tmp_path / "may.txt"), {"n_concepts": 4, "encoder": "org/encoder"}
    explainer = hc.discover(classifier, data, method="kmeans", **options)
    card = saved(explainer, tmp_path / "out")
    assert "texts from may.txt." in card.text and "encoder org/encoder," in card.text and card.data.datasets is None
    assert explainer.score(data, encoder="org/other").encoder == "org/other"
    assert explainer.score(data, encoder=False).encoder is None
    assert explainer.merge([0, 1]).scores.dataset == "file:may.txt"
    data.info.homepage = HUB_PAGE + "org/reviews"
    card = saved(hc.compare(classifier, data, methods=["kmeans"], **options).model("kmeans"), tmp_path / "out")
    assert card.data.datasets == ["org/reviews"] and "encoder org/encoder," in card.text


def test_doubts_are_shown_and_what_was_not_measured_is_left_out(explainer, tmp_path):
    config = explainer.model.config
    config.concepts[0] |= {"coherence": 0.0, "stability": 0.1}
    assert any("incoherent, unstable" in row for row in Page(saved(explainer.model, tmp_path)).rows)
    config.effects = None
    explainer.model.set_concepts(explainer.concepts.having(effect=[None] * 8, name_score=[None] * 8))
    text = saved(explainer.model, tmp_path).text
    assert "Removal flips |" in text and "Adds" not in text and "Name fit" not in text


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_defined_concepts_are_not_passed_off_as_found(classifier, tmp_path):
    mine = hc.define(classifier, tiny.reviews(200)[0], words={"soup": "soup"})
    card = saved(mine, tmp_path)
    assert "were defined by" in card.text and "decides by" not in card.text
    assert f"{mine.concepts[0].detection:.2f}" in next(filter(None, Page(card).rows))


def test_texts_are_quoted_only_on_request(explainer, tmp_path):
    explainer.train.texts = [f"text number {row}." for row in range(len(explainer.train))]
    assert "words from the texts" in saved(explainer, tmp_path).text
    assert not any(b"text number" in file.read_bytes() for file in tmp_path.iterdir())
    rows = Page(saved(explainer, tmp_path, examples=2)).rows
    strongest = torch.tensor(explainer.transform(explainer.train).iloc[:, 0].to_numpy()).topk(2).indices.tolist()
    assert [row[2] for row in rows if len(row) == 3 and row[0] == "0"] == [f"text number {row}." for row in strongest]
    assert b"text number" not in (tmp_path / "config.json").read_bytes()
    with pytest.raises(ValueError, match="no texts to quote"):
        hc.Explainer.from_pretrained(tmp_path).save_pretrained(tmp_path, examples=2)


def test_users_words_stay_text(explainer, tmp_path):
    def card_with(word):
        config = explainer.model.config
        config.concepts[0] |= {"name": word, "keywords": [word], "label": word}
        config.source |= {"classes": [word, "other"], "template": word, "layer": word}
        config.scores["problems"], config.edit = [word], {"0": 0.0}
        return saved(explainer.model, tmp_path, tags=[word], example_texts={0: [word]})

    plain = card_with("word")
    for word in HOSTILE:
        card, shown = card_with(word), " ".join(word.split())
        page = Page(card)
        assert page.tags == Page(plain).tags
        forms = {shown, " ".join(inert(word).split())}  # a concept's record shows its control characters
        assert sum(row.count(form) for row in page.rows for form in forms) == 8
        assert card.data.to_dict().keys() == plain.data.to_dict().keys() and card.data.tags[-1] == word
        assert not re.search(r"://|www\.|@|\$|:smile", card.text)  # which the Hub's renderer also acts on


def test_an_edit_a_poor_fit_and_model_written_names_are_mentioned(explainer, tmp_path):
    assert "Saved edit" not in saved(explainer.model, tmp_path).text
    explainer.model.config.edit = {"3": 0.5}
    explainer.model.config.scores["problems"] = ["Only 2 of 8 concepts are active."]
    explainer.model.config.concepts[1] |= {"name": "praise", "named_by": "model"}
    card = saved(explainer.model, tmp_path)
    assert ["3", explainer.concepts[3].name, "0.5"] in Page(card).rows
    assert "**Warning:** Only 2 of 8" in card.text
    assert "| praise † |" in card.text and "written by a language model" in card.text


def test_an_unfitted_model_claims_nothing(tmp_path, capsys):
    card = saved(hc.ClassifSAE(hc.ClassifSAEConfig(hidden_size=8, n_concepts=2)), tmp_path)
    assert "not have been fitted" in card.text and "not been scored" in card.text
    assert card.data.eval_results is None and "![" not in card.text
    exec(snippet(card), {})
    assert "concept 1" in capsys.readouterr().out


def test_wrong_card_options_are_refused_before_anything_is_written(explainer, tmp_path):
    with pytest.raises(ValueError, match="Hub ids"):
        explainer.model.save_pretrained(tmp_path, datasets="/data/reviews.csv")
    with pytest.raises(TypeError, match="licence"):
        explainer.model.save_pretrained(tmp_path, licence="mit")
    with pytest.raises(ValueError, match="examples is -1"):
        explainer.save_pretrained(tmp_path, examples=-1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("threshold", "said"),
    [({"positive": 0.3}, "positive is given from a probability of 0.3."), (-2.5, "above the threshold -2.5.")],
)
def test_the_card_states_the_classifiers_threshold(explainer, tmp_path, threshold, said):
    def card():
        explainer.model.save_pretrained(tmp_path)
        return MarkdownIt("commonmark").render(ModelCard.load(tmp_path / "README.md").text)

    assert "threshold" not in card()
    explainer.model.config.source["threshold"] = threshold
    assert said in card()
