"""Comparing methods and layers, and the scores that only a comparison needs."""

import itertools
import json
import math
import runpy
import warnings
from pathlib import Path

import datasets
import pandas as pd
import pytest
import tiny
import torch
from typer.testing import CliRunner

import hf_concepts as hc
from hf_concepts.classifier import extraction
from hf_concepts.cli import app
from hf_concepts.explainer.comparison import QUICK
from hf_concepts.explainer.runs import Bench
from hf_concepts.methods.states.ica import ICA, ICAConfig
from hf_concepts.modeling.scaling import Code
from hf_concepts.scoring.stability import stability
from hf_concepts.scoring.subsets import segment_ablation, segment_curve, shapley_scores
from hf_concepts.text.texts import split_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TEXTS, LABELS = tiny.reviews(240)
HOSTILE = "_<script>$^^$"
METHODS = [
    "kmeans",
    {"method": "classifsae", "steps": 20},
    {"method": "classifsae", "preset": "paper", "steps": 5, "name": HOSTILE},
]


@pytest.fixture(scope="module")
def compared(classifier_folder):
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = hc.compare(classifier_folder, TEXTS, LABELS, METHODS, [0, 1], n_concepts=6, encoder=tiny.bag_of_words)
    return result, [str(warning.message) for warning in caught]


@pytest.fixture
def passes(monkeypatch):
    """The number of texts in each pass that reads states."""
    sizes, extract = [], extraction.extract
    monkeypatch.setattr(extraction, "extract", lambda *args: sizes.append(len(args[2])) or extract(*args))
    return sizes


def test_stability_by_hand():
    a, b, c = torch.tensor([[1.0, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 1]])  # uncorrelated
    first = torch.stack([a, b, 0 * a], 1)
    second = torch.stack([0 * a + 7, b + c, 3 * a], 1)
    half = math.sqrt(0.5)
    torch.testing.assert_close(stability([first, second]).float(), torch.tensor([[1, half, 0], [0, half, 1]]))
    assert stability([first, second, first])[0].tolist() == pytest.approx([1, (1 + half) / 2, 0])
    # One to one: two copies of a concept cannot both take its match.
    assert stability([torch.stack([a, a], 1), torch.stack([a, b], 1)]).mean() == pytest.approx(0.5)
    with pytest.raises(ValueError, match="two or more"):
        stability([first])


def test_segment_curve_by_hand():
    """Concepts 0 and 1 vote for class 1, and concept 2 for class 0, which wins ties."""
    values = torch.tensor([[1.0, 0, 0], [0, 3, 0], [0, 3, 1], [2, 3, 1], [0, 0, 1], [0, 1, 2]])
    votes = torch.tensor([[0.0, 1], [0, 1], [1, 0]])
    code, groups = Code(values, lambda z, norm: z @ votes), {"no": [2], "yes": [0, 1], "none": []}

    def curve(labels):
        data = hc.Activations(values @ votes, values @ votes, labels=labels)
        return (segment_curve(code, groups, data, lambda states, rows: states)).to_dict("list")

    expected = {"no": [0, 0, 0, -1 / 6], "yes": [0, -2 / 6, -2 / 6, -4 / 6], "none": [0] * 4}
    assert curve(None) == expected
    # The last text is decided wrongly, and the first has no label.
    assert curve([None, 1, 1, 1, 0, 1]) == {"no": [0, 0, 0, 1 / 5], "yes": [0, -2 / 5, -2 / 5, -3 / 5], "none": [0] * 4}


def test_shapley_scores_approach_the_exact_ones_and_add_up():
    generator = torch.Generator().manual_seed(0)
    hidden = torch.randn(200, 4, generator=generator) * (torch.rand(200, 4, generator=generator) < 0.7)
    model = ICA(ICAConfig(hidden_size=4, n_concepts=4))
    model.unmixing.copy_(torch.eye(4)), model.mixing.copy_(torch.eye(4))
    weights = torch.tensor([[0, 3.0], [0, 1], [0, 0.5], [0, 0]])
    labels = (hidden @ weights).argmax(1)
    labels[:20] = 1 - labels[:20]
    data = hc.Activations(hidden, hidden @ weights, labels=labels)

    def completeness(subset):
        kept = torch.tensor([concept in subset for concept in range(4)])
        return (float(((hidden * kept @ weights).argmax(1) == labels).double().mean()) - 0.5) / (0.9 - 0.5)

    exact = [0.0] * 4
    for order in itertools.permutations(range(4)):
        for place, concept in enumerate(order):
            exact[concept] += (completeness(order[: place + 1]) - completeness(order[:place])) / 24
    found = shapley_scores(model, data, lambda states: states @ weights, n_orders=100)
    assert found["shapley"].tolist() == pytest.approx(exact, abs=0.015) and exact[0] > exact[1] > exact[2] > 0
    assert found["shapley"].sum() == pytest.approx(1 - completeness(()))
    assert found.loc[3, "shapley"] == found.loc[3, "standard_error"] == 0 < found.loc[0, "standard_error"]
    data.labels = 1 - labels
    with pytest.raises(ValueError, match="no better than chance"):
        shapley_scores(model, data, lambda states: states @ weights)


def test_a_row_equals_what_discover_gives(compared, classifier):
    comparison, _ = compared
    alone = hc.discover(classifier, TEXTS, LABELS, n_concepts=6, seed=0, encoder=tiny.bag_of_words, steps=20)
    rows = comparison.to_frame().set_index(["name", "seed"])
    for name, scores in (("classifsae (steps=20)", alone.scores.summary), ("random control", alone.scores.control)):
        scores = {key: value for key, value in scores.items() if not key.startswith("span_")}
        assert rows.loc[(name, 0), list(scores)].to_dict() == pytest.approx(scores)
    unmeasured = {name: [None] * 6 for name in ("effect", "name_score", "coherence")}
    unmeasured |= {"idle": [False] * 6, "unsure": [False] * 6}
    assert comparison.model("classifsae (steps=20)").concepts == alone.concepts.having(**unmeasured)
    curve = segment_ablation(alone.model, alone.held_out, classifier).mean(axis=1).tolist()
    assert comparison.runs[2].segment_curve == curve and curve[-1] < 0
    # With all of a class's parts removed, the control gives each of its texts the mean state.
    test = alone.held_out
    mean = torch.nn.functional.normalize(test.hidden.mean(0), dim=0) * test.hidden.norm(dim=1, keepdim=True)
    lost = (classifier.tail()(mean).argmax(1) == test.labels).double() - (test.predictions == test.labels).double()
    assert comparison.segment_curves.loc["random control", 1.0] == pytest.approx(float(lost.mean()) / 2)
    codes = [comparison.model("kmeans", seed).encode(alone.held_out.hidden) for seed in (0, 1)]
    assert comparison.summary.loc["kmeans", "stability"] == pytest.approx(float(stability(codes).mean()))
    assert comparison.per_concept.loc[("kmeans", 1), "stability"].tolist() == stability(codes)[1].tolist()


def test_every_view_has_the_control_and_averages_the_seeds(compared):
    comparison, _ = compared
    names = ["kmeans", "classifsae (steps=20)", HOSTILE, "random control"]
    for view in (comparison.summary, comparison.table(), comparison.sentencesim, comparison.segment_curves):
        assert list(view.index) == names
    assert [run.options["preset"] for run in comparison.runs[2::2]] == ["reasons", "paper"]
    a, b = (run.evaluation.summary["conceptsim"] for run in comparison.runs[:2])
    assert comparison.table().loc["kmeans", "ConceptSim"] == f"{(a + b) / 2:.3f} ± {abs(a - b) / math.sqrt(2):.3f}"
    for kind, curves in (("sentencesim", comparison.sentencesim), ("segments", comparison.segment_curves)):
        drawn = pd.DataFrame([line.get_ydata() for line in comparison.figure(kind).axes[0].lines])
        assert drawn.equals(pd.DataFrame(curves.to_numpy()))
    again = hc.Comparison.from_dict(json.loads(json.dumps(comparison.to_dict(), allow_nan=False)))
    assert again.table().equals(comparison.table()) and repr(again) == repr(comparison)
    with pytest.raises(ValueError, match="no model 'ica'"):
        comparison.model("ica")
    with pytest.raises(ValueError, match="all at one layer"):
        comparison.figure("layers")


def test_a_warning_comes_once_and_names_its_methods(compared):
    comparison, raised = compared
    few = [message for message in raised if "texts to fit on" in message]
    assert len(few) == 1 and few[0].startswith(f"kmeans, classifsae (steps=20), {HOSTILE}: Only 192")
    assert any(message.startswith(HOSTILE) and "worse than their mean" in message for message in raised)
    assert set(comparison.warnings) <= set(raised)


def test_seeds_that_differ_are_not_passed_off_as_alike(compared):
    values = json.loads(json.dumps(compared[0].to_dict()))
    first, second = values["runs"] = values["runs"][:2]
    first["warnings"], second["warnings"] = ["Only 3 live."], ["Only 12 live.", "Odd."]
    first["evaluation"]["summary"]["flip_rate"], second["evaluation"]["summary"]["flip_rate"] = 0.25, None
    comparison = hc.Comparison.from_dict(values)
    assert comparison.warnings == ["kmeans with seed 0 (and likewise 1): Only 3 live.", "kmeans with seed 1: Odd."]
    assert comparison.table().loc["kmeans", "Flip rate"] == "25.0% (1 of 2 seeds)"


def test_the_page_holds_the_scores_as_text(compared, tmp_path):
    comparison, _ = compared
    page = comparison.report(tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<script" not in page and "_&lt;script&gt;$^^$" in page and page.count("data:image/svg+xml") == 2
    assert all(cell in page for cell in comparison.table().to_numpy().flat)
    assert comparison.model("kmeans").concepts[0].name in page
    assert len(comparison.figure("segments").legends[0].texts) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": ["ica", "pca"]}, "Unknown method 'pca'"),
        ({"methods": "ica"}, "Pass a list"),
        ({"methods": []}, "at least one"),
        ({"methods": ["ica", {"method": "ica"}]}, "'ica' is taken"),
        ({"methods": [{"preset": "paper"}]}, "names no method"),
        ({"methods": ["ica", {"method": "kmeans", "steps": 3}]}, "no option 'steps'"),
        ({"methods": ["ica", {"method": "topk_sae", "k": 0}]}, "k is 0"),
        ({"methods": [{"method": "ica", "seed": 1}]}, "seeds="),
        ({"methods": ["ica", "conceptshap"], "layer": "bert.pooler"}, "cannot be resumed"),
        ({"seeds": [1, 1]}, "none twice"),
        ({"seeds": [1, -1]}, "seed is -1"),
        ({"seeds": 3}, "Pass a list"),
        ({"n_concepts": 40}, "192 texts to fit on"),
        ({"labels": [0]}, "1 labels for 240"),
        ({"truth": {"soup": [True]}}, "1 rows for 240"),
    ],
)
def test_mistakes_are_refused_before_any_text_is_read(classifier, passes, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hc.compare(classifier, TEXTS, encoder=False, **arguments)
    assert not passes


def test_one_pass_and_a_control_for_each_size(classifier, passes):
    methods = ["kmeans", {"method": "conceptshap", "steps": 3}, {"method": "kmeans", "n_concepts": 2}]
    comparison = hc.compare(classifier, TEXTS, None, methods, n_concepts=4, layer=0, encoder=False, context=False)
    assert sum(passes) == len(TEXTS)
    alive = comparison.summary["n_alive"]
    assert (alive["random control (4 concepts)"], alive["random control (2 concepts)"]) == (4, 2)
    assert "Untouched recovery" in comparison.table() and comparison.sentencesim.empty
    assert comparison.summary[["stability", "conceptsim"]].isna().all(axis=None)


def test_the_default_trains_through_the_classifier_only_where_that_is_cheap(classifier, monkeypatch):
    asked, run = [], Bench.run

    def kmeans_in_its_place(bench, entry, seeds):
        asked.append(entry.options["preset"] or entry.method)
        return run(bench, type(entry)(entry.name, "kmeans", {"n_concepts": 2}), seeds) if len(asked) == 1 else []

    monkeypatch.setattr(Bench, "run", kmeans_in_its_place)
    for layer, more in ((-1, ["conceptshap", "hiconcept"]), (1, [])):
        asked.clear()
        hc.compare(classifier, TEXTS, layer=layer, encoder=False)
        assert asked == ["reasons", "fast", "paper", "ica", "kmeans", *more]


def test_methods_share_their_number_of_concepts_and_are_matched_with_the_truth(classifier, monkeypatch):
    monkeypatch.setattr(hc.ClassifSAEConfig, "choose_count", lambda config, data: 21 + config.seed)
    truth = pd.DataFrame({"soup": ["soup" in text for text in TEXTS]})
    methods = [{"method": "classifsae", "steps": 5, "name": "reasons"}, "kmeans"]
    comparison = hc.compare(classifier, TEXTS, None, methods, [0, 1], encoder=False, truth=truth)
    assert {run.options["n_concepts"] for run in comparison.runs} == {20}
    rows = split_rows(TEXTS)[1]
    data = classifier.activations([TEXTS[row] for row in rows])
    alone = hc.score(comparison.model("reasons"), data, classifier, False, truth=truth.iloc[rows])
    assert comparison.runs[0].evaluation.summary["match"] == pytest.approx(alone.summary["match"])
    assert comparison.table().loc["random control", "Match with truth"] == f"{alone.control['match']:.2f}"


def test_the_default_run_of_the_paper_preset_says_that_it_is_short(classifier, monkeypatch):
    monkeypatch.setattr("hf_concepts.methods.states.sae.train", lambda *_, **__: None)
    with pytest.warns(UserWarning, match=r"^classifsae \(preset=paper, short\): This is a tenth"):
        hc.compare(classifier, TEXTS, methods=QUICK[2:], n_concepts=4, encoder=False)


def test_a_sweep_reads_once_and_equals_a_comparison_at_each_layer(classifier, passes):
    shared = {"n_concepts": 4, "encoder": tiny.bag_of_words(TEXTS)}
    sweep = hc.sweep_layers(classifier, TEXTS, LABELS, method="kmeans", **shared)
    assert passes == [len(TEXTS)]
    assert list(sweep.summary.index[-2:]) == ["layer 2", "random control (layer 2)"] and len(sweep.summary) == 6
    alone = hc.compare(classifier, TEXTS, LABELS, ["kmeans"], layer=1, **shared).runs[0]
    assert sweep.runs[1].evaluation.summary == pytest.approx(alone.evaluation.summary, abs=1e-4)
    drawn = sweep.figure("layers").axes[2].lines[0].get_ydata()
    assert drawn.tolist() == sweep.summary["conceptsim"].iloc[::2].tolist()
    with pytest.raises(ValueError, match="none twice"):
        hc.sweep_layers(classifier, TEXTS, layers=[2, -1])


def test_the_command(classifier_folder, tmp_path):
    pd.DataFrame({"text": TEXTS, "label": LABELS}).to_csv(tmp_path / "texts.csv", index=False)
    base = ["compare", str(classifier_folder), str(tmp_path / "texts.csv"), "--encoder", "none", "--n-concepts", "4"]

    def invoke(*more):
        return CliRunner().invoke(app, [*base, *more], catch_exceptions=False).stdout

    out = ["--out", str(tmp_path / "out")]
    printed = json.loads(invoke("--methods", "kmeans,ica:steps=9:name=short", "--seeds", "1,2", "--json", *out))
    assert list(printed["summary"]) == ["kmeans", "short", "random control"]
    assert printed["runs"][-1]["options"]["steps"] == 9
    assert json.loads((tmp_path / "out" / "comparison.json").read_text()) == printed
    assert (
        len(pd.read_csv(tmp_path / "out" / "comparison.csv")) == 6 and (tmp_path / "out" / "comparison.html").exists()
    )
    table = invoke("--method", "kmeans", "--seeds", "1")
    assert "random control" in table and f"{printed['runs'][0]['evaluation']['summary']['flip_rate']:.1%}" in table
    for arguments, message in (
        (out, "already exists"),
        (["--seeds", "a"], "whole"),
        (["--method", "ica,k=2"], "Cannot"),
    ):
        with pytest.raises((ValueError, OSError), match=message):
            invoke(*arguments)


def test_the_benchmark_tunes_scores_and_resumes(classifier_folder, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    main = runpy.run_module("table2")["main"]
    for name, (seed, split) in itertools.product(("imdb", "own"), enumerate(("train", "test"))):
        texts, labels = tiny.reviews(100, seed)
        data = datasets.Dataset.from_dict({"text": texts, "label": labels})
        data.cast_column("label", datasets.ClassLabel(names=tiny.CLASSES)).to_parquet(
            tmp_path / name / f"{split}.parquet"
        )
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    places = ["--data", str(tmp_path), "--out", str(tmp_path / "out"), "--work", str(tmp_path / "work")]
    base = [
        str(classifier_folder),
        *places,
        "--encoder",
        "none",
        "--n-concepts",
        "4",
        "--steps",
        "2",
        "--test-size",
        "30",
    ]
    base += ["--tune-steps", "1", "--datasets", "imdb"]
    main([*base, "own", "--methods", "kmeans"])
    asked, run = [], Bench.run
    monkeypatch.setattr(Bench, "run", lambda bench, entry, *rest: asked.append(entry.name) or run(bench, entry, *rest))
    monkeypatch.setattr(hc, "tune", None)
    base += ["--methods", "kmeans", "conceptshap", "classifsae_paper"]
    main([*base, "--components"])
    assert len(asked) == 2 + 12 and "kmeans" not in asked
    main(base)
    assert len(asked) == 14
    table = (tmp_path / "out" / "table2.md").read_text(encoding="utf-8")
    cell = json.loads(next((tmp_path / "out").glob("*imdb.json")).read_text())
    recovery = cell["table"]["classifsae_paper"][0]["evaluation"]["summary"]["recovery_accuracy"]
    assert f"| classifsae_paper | {recovery:.1%} |" in table and "mean over imdb, own" in table
    assert "| joint classifier, 64 latents |" in table and len(list((tmp_path / "out").glob("*.svg"))) == 1
    with pytest.raises(SystemExit, match=r"other settings \(seeds\)"):
        main([*base, "--seeds", "1"])
    main([*base, "ica", "--method-options", '{"ica": {"steps": 7}}', "--out", str(tmp_path / "own")])
    with pytest.raises(SystemExit, match=r"other settings \(the options of ica\)"):
        main([*base, "ica", "--method-options", '{"ica": {"steps": 8}}', "--out", str(tmp_path / "own")])

    # Another results folder scores the kept fits again, and a fit that is too slow gets one seed.
    monkeypatch.setattr(Bench, "fit", None)
    main([*base, "--out", str(tmp_path / "again"), "--seeds", "42", "1", "--repeat-under", "0"])
    again = json.loads(next((tmp_path / "again").glob("*imdb.json")).read_text())
    assert again["table"] == cell["table"]


def test_a_schedule_that_understates_the_flip_rate_warns(classifier):
    methods = ["kmeans", *({"method": name, "name": name, "steps": 2} for name in ("conceptshap", "hiconcept"))]
    with pytest.warns(UserWarning, match="^conceptshap, hiconcept: This schedule can understate"):
        hc.compare(classifier, TEXTS, methods=methods, n_concepts=4, encoder=False)
