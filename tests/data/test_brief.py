"""A table keeps a text as it is, and prints none of its escape codes."""

import pickle

import pytest

from hf_concepts.charts.tables import DriftTable, SwapTable
from hf_concepts.data.brief import SafeFrame

HOSTILE = "\x1b[2J\x9b0m\u202esoup"


@pytest.mark.parametrize("kind", [SafeFrame, DriftTable, SwapTable])
def test_no_selection_from_a_table_prints_an_escape_code(kind):
    columns = [*SwapTable._shown, "flips", HOSTILE]
    table = kind([[HOSTILE] * len(columns)], columns=columns, index=[HOSTILE])
    parts = [table, table.head(), table[["term"]], table.T, table.set_index("term")]
    for printed in [*map(str, parts), table.to_string(), str(pickle.loads(pickle.dumps(table)))]:
        assert "\\x1b[2J" in printed and not set(printed) & set("\x1b\x9b\u202e")
    assert table["term"].tolist() == [HOSTILE]
    assert type(table.head()) is kind


def test_tables_of_texts_print_no_escape_code(explainer):
    texts = [f"{HOSTILE} was great"]
    for table in (explainer.explain_table(texts), explainer.what_if(texts, remove=0).to_frame()):
        assert table["text"].tolist() == texts and "\x1b" not in str(table)
