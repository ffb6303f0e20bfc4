import io
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.patches import Circle, Wedge
from report_cases import HOSTILE, Case, hostile_case

import hf_concepts as hc
from hf_concepts.charts.concepts import concept_map, word_clouds
from hf_concepts.charts.fonts import text_style
from hf_concepts.charts.maps import project
from hf_concepts.charts.style import COLOURS, NEUTRAL, class_colours
from hf_concepts.report.figures import reliance_svg

pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing")  # which fonts are installed varies


@pytest.fixture(scope="module")
def case():
    return Case()


def svg_texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_reliance_ranks_by_changed_decisions(case):
    texts = svg_texts(reliance_svg(case.model.concepts, case.evaluation))
    assert texts[texts.index("pizza") :][:4] == ["pizza", "LABEL_0", "28.6%", "28.6%"]
    assert texts.index("pizza") < texts.index("café") < texts.index("battery")


def test_reliance_without_scores_claims_no_effect(case):
    assert svg_texts(reliance_svg(case.model.concepts, None))[0] == "The most active concepts"
    assert "0 of 0 live concepts" in svg_texts(reliance_svg([], None))


def test_hostile_names_are_drawn_as_text():
    case = hostile_case()
    assert any(text.startswith("</title></script>") for text in svg_texts(reliance_svg(case.model.concepts, None)))
    # As mathtext, the first two would not parse.
    for record, name in zip(
        case.model.config.concepts, ["$\\frac$", "_a $^$", "東京 😀", "مطعم", HOSTILE], strict=False
    ):
        record.update(name=name, keywords=[name], keyword_weights=[1.0])
    for figure in (word_clouds(case.model.concepts), concept_map(case.model, case.data)):
        figure.savefig(image := io.BytesIO(), format="svg")
        assert ElementTree.fromstring(image.getvalue()).tag.endswith("svg")
    assert "0 $\\frac$" in [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def test_a_cloud_holds_every_keyword_without_overlap():
    words = [f"{'w' * (rank % 9)}word {rank}" for rank in range(20)]
    weights = np.linspace(1, 0.2, 20).tolist()
    figure = word_clouds([hc.Concept(index=0, name="a", keywords=words, keyword_weights=weights)])
    renderer, (axes,) = FigureCanvasAgg(figure).get_renderer(), figure.axes
    assert [text.get_text() for text in sorted(axes.texts, key=lambda text: -text.get_size())] == words
    boxes = [text.get_window_extent(renderer).padded(-1) for text in axes.texts]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(axes.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_a_font_is_added_for_letters_that_the_default_lacks():
    assert len(text_style(["plain"])["family"]) == 1
    assert len(text_style(["\N{MATHEMATICAL FRAKTUR CAPITAL A}"])["family"]) == 2  # matplotlib brings STIX


def test_the_projection_equals_a_plain_one(case):
    unit = F.normalize(case.data.hidden, dim=1).double()
    mean, deviation = unit.mean(0), unit.std(0, correction=0)
    components = torch.linalg.svd((unit - mean) / deviation, full_matrices=False).Vh[:2]
    codes = case.model.encode(case.data.hidden)
    prototypes = torch.stack([unit[case.data.labels == label].mean(0) for label in (0, 1)])
    for position, states in {"decoder": torch.eye(6, 8), "texts": F.normalize(codes.T, p=1).double() @ unit}.items():
        found = project(case.model, case.data, codes, position)
        ours = np.vstack([found.places, *found.prototypes.values()])
        plain = ((torch.cat([states, prototypes]) - mean) / deviation @ components.T).numpy()
        np.testing.assert_allclose(ours * np.sign((ours * plain).sum(0)), plain, atol=0.01)


def test_pies_follow_class_scores_and_mean_activation():
    case = Case()
    case.model.config.concepts[0]["class_scores"] = {"LABEL_0": 0.75, "LABEL_1": 0.25}
    (axes,) = concept_map(case.model, case.data).axes
    wedges = [patch for patch in axes.patches if isinstance(patch, Wedge)]
    assert [wedge.theta2 - wedge.theta1 for wedge in wedges[:2]] == [270, 90]
    radii = np.array([patch.radius for patch in axes.patches if isinstance(patch, Circle)])
    means = case.model.encode(case.data.hidden).mean(0).sort(descending=True).values
    np.testing.assert_allclose(radii / radii[0], means / means[0], rtol=1e-5)


def test_no_two_classes_share_a_colour_but_grey():
    colours = class_colours([hc.Concept(index=0, name="a", label="99")], [str(index) for index in range(100)])
    assert colours["99"] == COLOURS[0]
    assert [colour for colour in colours.values() if colour != NEUTRAL] == list(COLOURS)


def test_refusals(case):
    with pytest.raises(ValueError, match="keywords"):
        word_clouds([hc.Concept(index=0, name="a")])
    with pytest.raises(ValueError, match="Unknown position 'middle'"):
        concept_map(case.model, case.data, "middle")
    with pytest.raises(ValueError, match="three different texts"):
        concept_map(case.model, case.data.select([0, 0, 0]))
