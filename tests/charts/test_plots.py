"""Each figure draws the numbers of its result."""

import io

import pandas as pd
import pytest
import tiny
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from report_cases import HOSTILE

import hf_concepts as hc
from hf_concepts.charts import drawings
from hf_concepts.charts.tables import EffectTable
from hf_concepts.data import progress

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TEXTS, LABELS = tiny.reviews(200, seed=4)


def drawn(figure, panel=0):
    """Each bar's name and length."""
    assert isinstance(figure, Figure)
    names = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    return dict(zip(names, (bar.get_width() for bar in figure.axes[panel].patches), strict=True))


@pytest.fixture
def named(explainer):
    explainer.rename({index: f"c{index}" for index in range(8)})
    return explainer


def test_an_explainer_and_its_effects(named):
    measured = [concept for concept in named.concepts.ranked() if concept.effect is not None]
    bars = drawn(named.plot())
    assert list(bars) == [concept.name for concept in measured] != []
    assert list(bars.values()) == pytest.approx([-100 * concept.effect for concept in measured], abs=1e-3)
    table = named.effects().dropna().query("label == 'negative'")
    figure = table.plot()
    assert drawn(figure) == pytest.approx(dict(zip(table["name"], 100 * table["effect"], strict=True)))
    spans = sorted(tuple(line[:, 0]) for line in figure.axes[0].collections[0].get_segments())
    assert spans == sorted(zip(100 * table["low"], 100 * table["high"], strict=True))
    named.model.config.effects = None
    assert drawn(named.plot()) == pytest.approx({c.name: 100 * c.activation_rate for c in named.concepts if c.alive})


def test_an_explanation(explainer):
    explanation = explainer.explain("the soup was awful, but the pilot was great")
    [word] = explanation.edits.marks
    shown = {"As written": 100 * explanation.probability, f'Without "{word.text}"': 100 * word.without.value}
    assert {name: drawn(explanation.plot())[name] for name in shown} == pytest.approx(shown)
    assert "As written" in drawn(explainer.explain("").plot())


def test_a_swap_test(classifier):
    table = hc.swap_test(classifier, ["the soup was {}", "the pilot was {}", "a {} novel"], ["awful", "great", "it"])
    label = table.loc[table["effect"].idxmax(), "label"]
    own = table[table["label"] == label]
    assert drawn(figure := table.plot()) == dict(zip(own["term"], 100 * own["effect"], strict=True))
    assert label in figure.get_suptitle()


def test_drift_and_errors(named):
    for table, column in (
        (named.drift(TEXTS[:100], TEXTS[100:]), "change"),
        (named.errors(TEXTS, LABELS[::-1]), "error_rate"),
    ):
        assert drawn(table.plot()) == (100 * table.set_index("name")[column]).dropna().to_dict()


def test_a_comparison(classifier):
    comparison = hc.compare(classifier, TEXTS, methods=["kmeans"], seeds=[0, 1], n_concepts=4, encoder=False)
    assert drawn(comparison.plot()) == pytest.approx(comparison.summary["recovery_accuracy"].to_dict())


def test_a_table_keeps_the_plots_of_pandas(explainer):
    table = explainer.effects()
    for axes in table.plot(x="name", y="effect"), table.plot.bar(y="effect"), table[["effect"]].plot():
        assert isinstance(axes, Axes)
    pd.testing.assert_frame_equal(table, pd.DataFrame(table))


def test_many_rows_and_hostile_names_are_drawn_in_a_notebook():
    rows = [(index, HOSTILE, f"$class {index}$", -index / 100, -1, 0) for index in range(77)]
    figure = EffectTable(rows, columns=["concept", "name", "label", "effect", "low", "high"]).plot()
    assert len(bars := drawn(figure)) == drawings.MOST and next(iter(bars)).startswith("$class 76$: ")
    assert "30 of 77" in figure.get_suptitle() and figure._repr_png_().startswith(b"\x89PNG")


def test_tables_name_their_concepts(named):
    table = named.explain_table(TEXTS[:30]).dropna(subset="flip_set")
    expected = [" | ".join(f"c{index}" for index in own.split()) for own in table["flip_set"]]
    assert table["flip_names"].tolist() == expected != []


@pytest.mark.parametrize("job", ["discover", "compare", "report", "explain"])
def test_long_work_has_one_bar_that_ends_at_its_total(job, explainer, monkeypatch, tmp_path):
    bars, screen = [], io.StringIO()

    class Recorded(progress.tqdm):
        def __init__(self, **options):
            super().__init__(**options | {"file": screen, "delay": 0, "mininterval": 0})
            bars.append(self)

    monkeypatch.setattr(progress, "tqdm", Recorded)
    options = {"n_concepts": 4, "encoder": False}
    {
        "discover": lambda: hc.discover(explainer.classifier, TEXTS, **options),
        "compare": lambda: hc.compare(explainer.classifier, TEXTS, methods=["kmeans", "ica"], **options),
        "report": lambda: explainer.report(tmp_path / "report.html", TEXTS),
        "explain": lambda: explainer.explain(TEXTS[:5]),
    }[job]()
    assert [bar.n / bar.total for bar in bars] == [1]
    assert "Reading states" in screen.getvalue()
