import csv
import gzip
import io
import json
import unicodedata
import warnings

import datasets
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_concepts.data.labels import match_labels
from hf_concepts.files.corpus import load_texts
from hf_concepts.text.terms import Terms
from hf_concepts.text.texts import dataset_name

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TEXTS = ["NA", "null", "007", 'Café, "bon"; a|b', "two\nlines", "'tis the dogs'", "#1 =x"]
LABELS = [1, 0, 1, None, 0, 1, 0]
CLEAN = {"text": TEXTS, "label": LABELS, "row": list(range(len(TEXTS)))}
ROWS = [["text", "label"], *map(list, zip(TEXTS, LABELS, strict=True))]


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_texts(path, **options).to_dict()

    return write_and_load


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


def delimited(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, lineterminator="\n", **dialect).writerows(rows)
    return out.getvalue()


def workbook(**sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def sentiment(names=("pos", "neg")):
    features = datasets.Features(sentence=datasets.Value("string"), y=datasets.ClassLabel(names=list(names)))
    return datasets.Dataset.from_dict({"sentence": [" good ", "bad"], "y": [0, 1]}, features=features)


SAVED = {
    "clean": delimited(ROWS),
    "semicolons": delimited(ROWS, delimiter=";"),
    "tabs": delimited(ROWS, delimiter="\t"),
    "bom": "\ufeff" + delimited(ROWS, quoting=csv.QUOTE_ALL),
    "crlf": delimited(ROWS).replace("\n", "\r\n"),
    "cr": delimited(ROWS).replace("\n", "\r"),
    "header": delimited([[" Text", "LABEL "], *ROWS[1:]]),
    "wrapped header": delimited([["text", "La\nbel"], *ROWS[1:]]),
    "index": delimited([["", *ROWS[0]], *([i, *row] for i, row in enumerate(ROWS[1:]))]),
    "trailing": delimited([[*row, ""] for row in ROWS]) + ",,\n\n",
    "floats": pd.DataFrame(ROWS[1:], columns=ROWS[0]).to_csv(index=False),
    "accents": unicodedata.normalize("NFD", delimited(ROWS)),
}


@pytest.mark.parametrize("form", SAVED)
def test_csv_as_people_save_it(load, form):
    assert load(SAVED[form]) == CLEAN


@pytest.mark.parametrize("top", ["Review\n\n", "sep=,\n", "Reviews, May; all,\n,\n", "# a\n# b\n", "Text,Y\n"])
def test_titles_are_skipped_aloud(load, top):
    with pytest.warns(UserWarning, match="above the header"):
        assert load(top + delimited(ROWS)) == CLEAN


def test_skipped_rows_are_counted_and_others_keep_their_numbers(load):
    with pytest.warns(UserWarning) as caught:
        data = load("text,label\na,1\n\n   \n,0\nb,1\n")
    assert data == {"text": ["a", "b"], "label": [1, 1], "row": [0, 2]}
    assert "2 empty row" in str(caught[0].message)
    assert "1 of 3 rows that have no text: row 1" in str(caught[1].message)


@pytest.mark.parametrize("texts", [["a, b", "c, d"], ["a; b", "text", "c,d,e"], ['say "hi", ok', "x" * 200_000]])
def test_a_single_column_is_not_split(load, texts):
    limit = csv.field_size_limit()
    assert load("\n".join(["review", *texts]))["text"] == texts
    assert csv.field_size_limit() == limit


def test_a_value_is_not_taken_for_the_header(load):
    assert load("message,kind\nhi,text\nyo,label\n")["text"] == ["hi", "yo"]
    with pytest.raises(ValueError, match="'words', 'kind'"):
        load("words,kind\nhi,comment\nyo,other\n")


def test_tsv_without_quoting(load):
    with pytest.warns(UserWarning, match=r"quotes in data.tsv are kept"):
        data = load('text\tlabel\n"Wow" he said\t1\n"open\t0\n', "data.tsv")
    assert data["text"] == ['"Wow" he said', '"open']


@pytest.mark.parametrize("content", ["text,label\na,1\nb\nc,0\n", 'text\tlabel\na\t1\n"b\t0\nc"\t1\n'])
def test_a_row_that_may_have_slipped_is_reported(load, content):
    with pytest.warns(UserWarning, match="line 3"):
        load(content)


def test_encodings(load):
    for encoding in ("cp1252", "utf-16"):
        content = delimited(ROWS).encode(encoding)
        assert load(content, encoding=encoding) == CLEAN
        with pytest.raises(ValueError, match=r"not utf-8.*--encoding"):
            load(content)


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "text,label\na,1\nb, c,0\n", {}, "Line 3 has 3 cells"),
        ("a.csv", 'text,label\na,1\n"b,0\nc,1\n', {}, "Line 3 opens a quote"),
        ("a.csv", "```csv\ntext\na\n```\n", {}, "code fence"),
        ("a.csv", "good film\nbad film\n", {}, "no header.*--text-column"),
        ("a.csv", "a;b;label\nx;y;1\n", {}, "'a', 'b', 'label'.*--text-column"),
        ("a.csv", "question,sentence\nx,y\n", {}, "not obvious"),
        ("a.csv", "text,text\nx,y\n", {}, "not obvious"),
        ("a.csv", "text,topic,class\nx,y,z\n", {}, "--label-column"),
        ("a.csv", "text,y\nx,1\n", {"label_column": "z"}, "no column 'z'.*'text', 'y'"),
        ("a.csv", "text\nx\n", {"text_column": "text", "label_column": "text"}, "given twice"),
        ("a.csv", "text\nx\n", {"encoding": "klingon"}, "klingon"),
        ("a.csv", "text\nx\n", {"split": "test"}, "no config or split"),
        ("a.csv", "text,label\n", {}, "no rows"),
        ("a.csv", "\n\n", {}, "no rows"),
        ("a.csv", "\ufeff", {}, "no rows"),
        ("a.csv", "", {}, "empty"),
        ("a.csv", "text,label\n,1\n", {}, "Every text is empty"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b",}\n', {}, "Line 2"),
        ("a.jsonl", '{"text": ["a"], "id": 1}\n', {}, "does not hold texts"),
        ("a.jsonl", '{"text": "a", "label": {"b": 1}}\n', {}, "label is an object"),
        ("a.xlsx", "text\nx\n", {}, "not a readable workbook"),
        ("a.parquet", "text\nx\n", {}, "Parquet"),
        ("a.pdf", "text\nx\n", {}, r"\.csv"),
    ],
)
def test_refusals_name_the_file_and_the_cause(load, name, content, options, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        load(content, name, **options)


@pytest.mark.parametrize(
    ("header", "options", "expected"),
    [
        ("id,feedback,label", {}, {"text": ["b"], "label": ["c"]}),
        ("title,Review Text,Sentiment", {}, {"text": ["b"], "label": ["c"]}),
        ("hypothesis,premise,label", {}, {"text": ["b"], "text_pair": ["a"], "label": ["c"]}),
        ("text,title,category", {"label_column": ""}, {"text": ["a"]}),
        ("text,X,label", {"text_column": "x", "label_column": "text"}, {"text": ["b"], "label": ["a"]}),
        ("p,q,r", {"text_column": "r", "pair_column": "p"}, {"text": ["c"], "text_pair": ["a"]}),
    ],
)
def test_columns(load, header, options, expected):
    assert load(f"{header}\na,b,c\n", **options) == {**expected, "row": [0]}


@pytest.mark.parametrize("orient", ["records", "columns", "index", "table"])
def test_json_as_pandas_writes_it(load, orient):
    assert load(pd.DataFrame(ROWS[1:], columns=ROWS[0]).to_json(orient=orient, indent=1), "a.json") == CLEAN


def test_json_forms(load):
    assert load(json.dumps({"text": TEXTS, "label": LABELS}), "a.json") == CLEAN
    assert load(json.dumps(TEXTS), "a.json")["text"] == TEXTS
    lines = '{"text": 7, "label": "1"}\n\n{"text": "cut \\ud83d", "label": 0.0}\n{"text": "2020-01-01"}'
    assert load(lines, "a.jsonl") == {
        "text": ["7", "cut \ufffd", "2020-01-01"],
        "label": [1, 0, None],
        "row": [0, 1, 2],
    }
    lines = '{"text": "a", "labels": ["x", "y"]}\n{"text": "b", "labels": []}\n{"text": "c"}'
    assert load(lines, "a.jsonl")["label"] == [["x", "y"], [], None]


def test_plain_text(load):
    texts = ["text", '"a", b', "c\u2028d"]
    assert load("\ufeff" + "\r\n".join(texts) + "\r\n", "a.TXT") == {"text": texts, "row": [0, 1, 2]}


def test_workbooks(load):
    assert load(workbook(Notes=[["Comment"], ["By hand"]], Data=ROWS), "a.xlsx") == CLEAN
    assert load(workbook(Data=[[], [None, "Text"], [None, 42], [None, 0]]), "a.xlsx")["text"] == ["42", "0"]
    both = workbook(train=ROWS[:2], test=ROWS)
    assert load(both, "a.xlsx", split="test") == CLEAN
    with pytest.raises(ValueError, match=r"\['train', 'test'\].*--split"):
        load(both, "a.xlsx")


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_path_is_not_a_pattern(tmp_path, suffix):
    for name in ("it's [a]", "it's a"):
        frame = pd.DataFrame({"text": [name], "label": pd.Categorical(["x"])})
        getattr(frame, f"to_{suffix[1:]}")(tmp_path / f"{name}{suffix}", index=False)
    assert load_texts(tmp_path / f"it's [a]{suffix}")[0] == {"text": "it's [a]", "label": "x", "row": 0}


def test_stored_data_keeps_its_texts_and_class_names(tmp_path):
    sentiment().to_parquet(tmp_path / "a.parquet")
    sentiment().save_to_disk(tmp_path / "one")
    datasets.DatasetDict(test=sentiment().select([1]), train=sentiment()).save_to_disk(tmp_path / "two")
    for name in ("a.parquet", "one", "two"):
        data = load_texts(tmp_path / name)
        assert data.to_dict() == {"text": [" good ", "bad"], "label": [0, 1], "row": [0, 1]}
        assert match_labels(data["label"], ["NEGATIVE", "POSITIVE"]).tolist() == [1, 0]
    assert load_texts(tmp_path / "two", split="test")["text"] == ["bad"]
    with pytest.raises(ValueError, match=r"no split 'dev'.*'test'"):
        load_texts(tmp_path / "two", split="dev")
    with pytest.raises(ValueError, match=r"does not hold texts\. The columns are 'sentence', 'y'"):
        load_texts(tmp_path / "a.parquet", "y")


def test_hub_config_and_split(tmp_path, monkeypatch):
    repo = tmp_path / "repo"
    card = "---\nconfigs:\n"
    for config in ("en", "fr"):
        (repo / config).mkdir(parents=True)
        sentiment([f"{config}0", f"{config}1"]).to_parquet(repo / config / "train.parquet")
        sentiment([f"{config}0", f"{config}1"]).select([1]).to_parquet(repo / config / "test.parquet")
        card += f"- config_name: {config}\n  data_dir: {config}\n"
    (repo / "README.md").write_text(card + "---\n")
    assert len(load_texts(repo, config="en")) == 2
    real = datasets.load_dataset
    monkeypatch.setattr(datasets, "load_dataset", lambda id, *a, **k: real({"org/set": str(repo)}[id], *a, **k))
    data = load_texts("org/set", config="fr", split="test")
    assert data.to_dict() == {"text": ["bad"], "label": [1], "row": [0]}
    assert dataset_name(data) == dataset_name(data.shuffle(seed=0)["text"]) == "org/set"
    assert dataset_name(sentiment()) is dataset_name(["a"]) is dataset_name(pd.Series(["a"])) is None
    direct = sentiment()
    direct.info.download_checksums = {f"hf://datasets/org/set@0a1b/{name}.parquet": {} for name in ("train", "test")}
    assert dataset_name(direct) == "org/set"
    assert data.features["label"].names == ["fr0", "fr1"]
    with pytest.raises(ValueError, match="'en', 'fr'"):
        load_texts("org/set")


@pytest.mark.parametrize("path", ["a.csv", "a.cvs", "other/a.JSONL", "data/a", "./a", "x/y/z", "csv", "text"])
def test_a_mistyped_path_is_not_sent_to_the_hub(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    with pytest.raises(FileNotFoundError, match=r"no such file or folder\. Check the path"):
        load_texts(path)


def test_a_name_that_may_be_either_says_both():
    with pytest.raises(ConnectionError, match="no such file or folder, and not loaded from the Hub"):
        load_texts("org/set")


letters = st.sampled_from([*",;\t|\"'\n\\#= 0aé", "NA", "text", "label"]) | st.characters(
    categories=["L", "N", "P", "S"]
)
texts = (
    st.lists(letters, min_size=1, max_size=8)
    .map(lambda parts: unicodedata.normalize("NFC", "".join(parts)).strip())
    .filter(bool)
)
records = st.lists(st.tuples(texts, st.sampled_from(["ham", "spam", None])), min_size=1, max_size=6)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def reloaded(folder, name, content):
    (folder / name).write_bytes(content.encode())
    with warnings.catch_warnings(action="ignore"):
        return [tuple(row.values()) for row in load_texts(folder / name)]


@seeded
@given(
    rows=records,
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    top=st.sampled_from(["", "\ufeff", "Export of May\n\n"]),
    gap=st.integers(0, 6),
    order=st.sampled_from([slice(None), slice(None, None, -1), slice(1)]),
)
def test_any_saved_table_gives_its_rows(tmp_path_factory, rows, separator, quoting, line_end, top, gap, order):
    body = [row[order] for row in rows]
    table = [["TEXT", "Label"][order], *body[:gap], [], *body[gap:]]
    content = (top + delimited(table, delimiter=separator, quoting=quoting)).replace("\n", line_end)
    expected = [(*row[: len(table[0])], i) for i, row in enumerate(rows)]
    assert reloaded(tmp_path_factory.getbasetemp(), "any.csv", content) == expected


@seeded
@given(rows=records, ascii=st.booleans(), as_array=st.booleans())
def test_any_json_gives_its_rows(tmp_path_factory, rows, ascii, as_array):
    lines = [json.dumps({"label": label, "text": text}, ensure_ascii=ascii) for text, label in rows]
    content = f"[{','.join(lines)}]" if as_array else "\n".join(lines)
    expected = [(*row, i) for i, row in enumerate(rows)]
    assert reloaded(tmp_path_factory.getbasetemp(), "any.json", content) == expected


@seeded
@given(
    parts=st.lists(letters | st.sampled_from([*"[]{}:\0", '"text"', "null"]), max_size=15),
    name=st.sampled_from(["junk.csv", "junk.json", "junk.txt"]),
    top=st.sampled_from(["", "text,label\n", '{"text":']),
)
def test_any_file_gives_texts_or_names_itself_in_an_error(tmp_path_factory, parts, name, top):
    try:
        rows = reloaded(tmp_path_factory.getbasetemp(), name, top + "".join(parts))
    except ValueError as error:
        assert name in str(error)
    else:
        assert rows and all(row[0].strip() for row in rows)


@pytest.fixture
def load_folder(tmp_path):
    def write_and_load(files, **options):
        for name, content in files.items():
            (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "in" / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_texts(tmp_path / "in", **options).to_dict()

    return write_and_load


def named(*names):
    """Files whose one text is their name."""
    return {name: f"text,label\n{name},1\n" for name in names}


def test_a_folders_files_are_read_as_each_would_be_alone(load_folder):
    files = {
        "a.csv": delimited(ROWS[:4], delimiter=";"),
        "b.tsv": delimited([["Label", "Review"], *(row[::-1] for row in ROWS[4:6])], delimiter="\t"),
        "c/d.xlsx": workbook(Data=[ROWS[0], *ROWS[6:]]),
        "e.csv": "text,label\n",
    }
    assert load_folder(files | {"README.md": "Reviews", ".hidden.csv": "x", "~$d.xlsx": "x"}) == CLEAN
    with pytest.warns(UserWarning, match=r"Left out 'export.json', 'notes.txt', 'sources.txt'"):
        assert load_folder({"notes.txt": "May", "sources.txt": "Shop", "export.json": '{"by": "me"}'}) == CLEAN
    with pytest.raises(ValueError, match=r"'a.csv', 'f.csv' do not have the same"), pytest.warns(UserWarning):
        load_folder({"f.csv": "text\nx\n"})
    with pytest.raises(ValueError, match=r"f\.csv: Line 2 has 3"), pytest.warns(UserWarning):
        load_folder({"f.csv": "text,label\nx,y,z\n"})


@pytest.mark.parametrize(
    ("names", "split", "read"),
    [
        (["latest.csv", "may.csv"], None, [0, 1]),
        (["test.csv", "train.csv"], None, [1]),
        (["test.csv", "train.csv"], "test", [0]),
        (["shop_dev.csv", "shop_train.csv"], None, [1]),
        (["test/a.csv", "train/b.csv", "train/test kitchen.csv"], None, [1, 2]),
        (["may.csv", "test kitchen.csv"], "all", [0, 1]),
        (["may.csv", "test kitchen.csv"], None, None),
        (["may.csv", "train station.csv"], None, None),
        (["dev team.csv", "train station.csv"], None, None),
    ],
)
def test_a_name_is_taken_for_a_split_only_where_it_plainly_is_one(load_folder, names, split, read):
    if read is None:
        with pytest.raises(ValueError, match=r"named after splits.*--split all"):
            load_folder(named(*names))
    else:
        assert load_folder(named(*names), split=split)["text"] == [names[index] for index in read]


def test_folders_of_stored_and_packed_files(load_folder, tmp_path):
    for part in range(2):
        sentiment().to_parquet(tmp_path / f"stored/data/train-0000{part}-of-00002.parquet")
    data = load_texts(tmp_path / "stored")
    assert data["text"] == [" good ", "bad"] * 2 and data.features["label"].names == ["pos", "neg"]
    assert load_folder({"a.csv.gz": gzip.compress(b"text,label\nx,1\n")})["text"] == ["x"]
    with pytest.raises(ValueError, match="not split"):
        load_folder({"a.csv.gz": gzip.compress(b"text;label\nxy;1\n")})


def test_a_table_saved_as_txt_keeps_its_labels_out_of_the_texts(load):
    assert load(SAVED["tabs"], "a.txt") == CLEAN
    for line in ("{}\t{}", "{1}\t{0}", "{},{}", "{1};{0}", "{}|class {}", "{}@is{}", "{1} {0} it", "__label__{1} {0}"):
        with pytest.raises(ValueError, match="first line"):
            load("\n".join(line.format(text, row % 2) for row, text in enumerate("wxyz")), "a.txt")
    with pytest.raises(ValueError, match="look like a table"):
        load("review;sentiment\nslow;bad\n", "a.txt")
    prose = ["slow, but tasty", "cold, and late", "kind,\tquick", "well, fine"]
    for lines in (prose, ["I do", "We do", "I label text", "We go"], ["1 star", "2 days", "3 of us", "40 euros"]):
        assert load("\n".join(lines), "a.txt")["text"] == lines


def test_what_is_there_twice_is_read_once(load, load_folder):
    with pytest.warns(UserWarning, match="1 repeat"):
        assert load("text,label\na,1\n\ufefftext,label\nb,0\n")["text"] == ["a", "b"]
    with pytest.warns(UserWarning, match="Left out 'a.xlsx': the same rows as 'a.csv'"):
        assert load_folder({"a.csv": delimited(ROWS), "a.xlsx": workbook(Data=ROWS)}) == CLEAN


def test_several_text_files_are_not_joined_in_silence(load_folder):
    with pytest.warns(UserWarning, match="these 2 files is read as a text: 'may.txt', 'notes.txt'"):
        assert len(load_folder({"may.txt": "slow\ntasty", "notes.txt": "From the shop"})["text"]) == 3


@pytest.mark.parametrize(
    "content",
    [
        "words,kind\nhi,spam\nyo,text\nho,ham\n",
        "words,kind\nhi,label\nho,ham\n",
        ",words,kind\n0,hi,question\n1,ho,answer\n",
        "hi,question\nho,answer\nyo,question\n",
        "what time is it,question\nit is noon,answer\n",
        "great food,review\nbad,spam\nso slow,spam\nsee you,chat\n",
        "good\nbad\nfine\ntext\nslow\n",
    ],
)
def test_a_row_of_data_is_not_the_header(load, content):
    with pytest.raises(ValueError, match="No header"):
        load(content)


def test_a_value_after_a_gap_does_not_replace_the_header(load):
    with pytest.warns(UserWarning, match="empty row"):
        assert load("message,kind\nhi,x\n\nyo,text\nho,y\n")["text"] == ["hi", "yo", "ho"]


@pytest.mark.parametrize("header", [["Review", "Stars"], ["Feedback", "Stars"]])
@pytest.mark.parametrize("notes", [[["Comment"], ["By hand"]], [["text", "what they wrote"], ["star rating", "1-5"]]])
def test_a_sheet_of_notes_is_not_read_in_place_of_the_data(load, header, notes):
    with pytest.raises(ValueError, match=r"\['Notes', 'Data'\] may each"):
        load(workbook(Notes=notes, Data=[header, *ROWS[1:]]), "a.xlsx")


def test_a_formula_error_is_not_silently_unlabelled(load):
    rows = [[None, "text", "label", "price"], [None, "a", 1, "#DIV/0!"], [None, "b", "#N/A", 2]]
    with pytest.warns(UserWarning, match=r"1 cell\(s\) of a.xlsx hold a formula error, the first being C3"):
        assert load(workbook(Data=rows), "a.xlsx")["label"] == [1, None]


def test_half_an_emoji_in_a_list_is_replaced(classifier):
    assert classifier.activations([("soup \ud83d", "\udc00")]).texts == [("soup \ufffd", "\ufffd")]
    assert Terms(["soup \ud83d"]).names == ["soup \ufffd"]


@pytest.mark.parametrize("names", ["prompt,response", "Question,Answer", "instruction,output", "prompt,completion"])
def test_an_answer_is_read_with_its_prompt(load, names):
    found = load(f"{names},label\nHow was it?,Paris,a\nAnd then?,Very slow,b\n", "a.csv")
    assert (found["prompt"], found["response"]) == (["How was it?", "And then?"], ["Paris", "Very slow"])


def test_no_other_column_of_texts_is_dropped_in_silence(load):
    row = "\nThe soup was cold,We are sorry to hear it\n"
    with pytest.raises(ValueError, match="'reply' holds texts too"):
        load("review,reply" + row, "a.csv")
    with pytest.warns(UserWarning, match="'title' holds texts too"):
        assert load("review,title" + row, "a.csv")["text"] == ["The soup was cold"]
    assert load("review,reply" + row, "a.csv", text_column="review")["text"] == ["The soup was cold"]
    assert load("question,answer\nIs it?,yes\nWas it?,no\n", "a.csv")["text"] == ["Is it?", "Was it?"]


def test_chats_are_read_exactly(load):
    said = [{"role": "user", "content": " Hi\n"}]
    calls = [*said, {"role": "assistant", "content": None, "tool_calls": [{"arguments": {"n": 1}}]}]
    for chats in ([said], [said, calls]):
        assert load("\n".join(json.dumps({"messages": chat}) for chat in chats), "a.jsonl")["text"] == chats
    assert load(json.dumps({"conversations": [{"from": "human", "value": " Hi\n"}]}), "a.jsonl")["text"] == [said]
    assert load(json.dumps({"text": "<|im_start|>user\nHi<|im_end|>\n"}), "a.jsonl")["text"][0].endswith("\n")
    with pytest.raises(ValueError, match=r"Row 0: The message .* needs a 'role'"):
        load(json.dumps({"messages": [*said, {"content": "Hi"}]}), "a.jsonl")


def test_a_folder_of_preferences_is_joined(load_folder):
    rows = [{key: [{"role": "assistant", "content": key + name}] for key in ("chosen", "rejected")} for name in "ab"]
    found = load_folder({"a.jsonl": json.dumps(rows[0]), "b.jsonl": json.dumps(rows[1])})
    assert found == {key: [row[key] for row in rows] for key in ("chosen", "rejected")} | {"row": [0, 1]}
