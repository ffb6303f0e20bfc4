"""The report in a real browser. Every test also fails on a console error or a request."""

import csv
import re

import pytest
import torch
from report_cases import Case, hostile_case

playwright = pytest.importorskip("playwright.sync_api")
FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "東京"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    long = Case(text=lambda row, concept: "w" * 400 + str(row), classes=["c" * 200, "d" * 200])
    long.model.config.concepts[0]["name"] = "n" * 300
    formulas = Case(text=lambda row, concept: f'{FORMULAS[concept]}, "{row}"\nend')
    named = Case(n_outputs=3, classes=["entertainment", "not offensive", "kitchen_and_dining"])
    cases = {"plain": Case(), "hostile": hostile_case(), "long": long, "formulas": formulas, "named": named}
    cases["cut"] = Case(n=70, text=lambda row, concept: f"{row} " + "hay " * 900 * (row < 10) + "needle")
    wrong = Case()
    wrong.data.labels[:300] = 1 - wrong.data.predictions[:300]
    phrases = ["an uncomfortable seat", "a comfortable seat", "rude  staff", "staff is rude", "去東京了", "用iPhone"]
    for name, case in (
        cases
        | {"crowded": Case(n_concepts=30), "wrong": wrong, "phrases": Case(text=lambda _, concept: phrases[concept])}
    ).items():
        (folder / f"{name}.html").write_text(case.html(), encoding="utf-8")
    return folder


@pytest.fixture
def visit(open_file, files):
    return lambda name="plain", place="", **options: open_file(files / f"{name}.html", place, **options)


def shown(page):
    return page.locator(".card:visible").evaluate_all("cards => cards.map(card => Number(card.dataset.index))")


def tally(page):
    return int(page.inner_text("#tally").split()[0])


def test_search_covers_every_text_and_ranks_by_the_share_that_matches(visit):
    page = visit()
    for query, expected in {"PIZZA": [0], "cafe": [2], "東京": [4], "مطعم": [5], "pizza novel": [], ".*": []}.items():
        page.fill("#search", query)
        assert shown(page) == expected
    assert page.is_visible("#nothing")
    page.fill("#search", "41")
    case = Case()
    matching = torch.tensor([" 41" in text for text in case.data.texts]).float()
    shares = [float(matching[case.main == index].mean()) for index in range(6)]
    assert shown(page) == sorted(range(6), key=lambda index: -shares[index]) != list(range(6))
    page.click("#found")
    assert tally(page) == matching.sum() == 11


def test_cards_are_filtered_and_sorted(visit):
    page = visit()
    for order, expected in {"name": [1, 2, 3, 0], "errors": [1], "active": [0], "rank": [0, 1, 2, 3, 4, 5]}.items():
        page.select_option("#sort", order)
        assert shown(page)[: len(expected)] == expected
    page.select_option("#class", label="LABEL_1")
    assert (shown(page), page.inner_text("#count")) == ([1, 3, 5], "3 of 6")
    page.click("#summary a[href='#concept-0']")
    assert page.is_visible("#concept-0")


def test_search_matches_from_the_start_of_a_word_and_takes_a_phrase(visit):
    page = visit("phrases")
    counts = {"comfort": 60, "uncomf": 120, "rude staff": 120, '"rude staff"': 60, "“staff rude”": 0, '"a comf': 60}
    for query, expected in (counts | {"京": 60, "iphone": 60, "phone": 0, "(": 0, '""': 420}).items():
        page.fill("#find", query)
        assert (query, tally(page), page.is_visible("#none")) == (query, expected, not expected)


def test_an_empty_or_unknown_filter_says_so(visit):
    page = visit(place="#texts?concept=99&show=mistakes&colour=red&predicted=LABEL_0")
    assert "no “concept=99” or “colour=red”" in page.inner_text("#unknown")
    assert page.inner_text("#tally") == "0 of 420 texts (predicted: LABEL_0; show: Mistakes)"
    page.click("#none a")
    assert tally(page) == 420 and not page.is_visible("#unknown")
    assert "no “concept-99”" in visit(place="#concept-99").inner_text("#unknown")


@pytest.mark.parametrize("reloaded", [False, True])
def test_back_restores_the_rows_the_place_and_the_focus(visit, reloaded):
    page = visit("wrong", "#texts?show=mistakes")
    page.click("#more")
    playwright.expect(page.locator("#rows tr").nth(20)).to_be_focused()
    link = page.locator("#rows tr").nth(90).locator(".concepts a")
    link.focus()
    before = link.bounding_box()
    page.keyboard.press("Enter")
    playwright.expect(page.locator(".card.current")).to_be_focused()
    page.click(".card.current .onward a")
    assert page.locator("#rows tr").count() == 20
    if reloaded:
        page.reload()
    page.go_back()
    playwright.expect(page.locator(".card.current .onward a")).to_be_focused()
    page.go_back()
    playwright.expect(link).to_be_focused()
    assert page.locator("#rows tr").count() == 220 and link.bounding_box() == pytest.approx(before, abs=1)
    page.go_forward()
    playwright.expect(page.locator(".card.current")).to_be_in_viewport()


def test_a_run_of_keys_makes_one_step_and_back_stays_on_the_page(visit):
    page = visit(place="#texts")
    steps = page.evaluate("history.length")
    for control in ("#concept", ".map.wide"):
        page.focus(control)
        for _ in range(3):
            page.keyboard.press("ArrowDown")
    assert "concept=3" in page.url and "dot=" in page.url and page.evaluate("history.length") == steps + 2
    page.locator("#find").press_sequentially("the")
    assert page.evaluate("history.length") == steps + 3
    for _ in range(3):
        page.go_back()
    playwright.expect(page.locator("#concept")).to_have_value("")
    assert page.url.endswith("#texts") and tally(page) == 420


def test_a_click_on_any_circle_opens_its_concept(visit):
    page = visit("crowded", "#map")
    for index in range(30):
        page.click(f".map.wide a[href='#concept-{index}'] .numeral")
        assert page.get_attribute(".card.current", "data-index") == str(index) and "dot=" not in page.url


def test_a_search_says_that_it_misses_the_ends_of_cut_texts(visit):
    for name, is_cut in (("cut", True), ("plain", False)):
        page = visit(name)
        for field, note in (("#search", "#cards-cut"), ("#find", "#texts-cut")):
            assert not page.is_visible(note)
            page.fill(field, "needle")
            assert page.is_visible(note) == is_cut
    assert "longest texts (10 of them)" in visit("cut", "#texts?find=needle").inner_text("#texts-cut")


def test_a_print_after_a_search_says_which_cards_it_leaves_out(visit):
    page = visit(place="#concepts?search=pizza")
    assert not page.is_visible("#narrowed")
    page.emulate_media(media="print")
    assert page.is_visible("#narrowed")
    assert "Only 1 of the 6 concepts are printed: those that match the search “pizza”" in page.inner_text("#narrowed")
    page = visit()
    page.emulate_media(media="print")
    assert not page.is_visible("#narrowed")


def test_each_card_has_its_own_link(visit):
    page = visit()
    page.click("#concept-4 h3 a")
    assert page.url.endswith("#concept-4")


@pytest.mark.parametrize("size", [(1280, 600), (360, 640)])
def test_a_row_leads_to_its_dot_and_the_map_shows_the_filter(visit, size):
    page = visit(place="#texts?show=mistakes", viewport=dict(zip(("width", "height"), size, strict=True)))
    text = page.inner_text("#rows p >> nth=3")
    page.click("#rows small a >> nth=3")
    assert page.inner_text("#chosen p") == text and "30 of the 420 texts (show: Mistakes)" in page.inner_text(
        "#filtered"
    )
    playwright.expect(page.locator("#chosen p")).to_be_in_viewport(ratio=1)

    def coloured():
        return page.locator(".map:visible .dots").evaluate_all("all => all.map(p => p.getAttribute('d'))")

    assert "".join(coloured()).count("M") == 30
    page.click("#filtered a >> text=Show all")
    assert "".join(coloured()).count("M") == 420 and page.inner_text("#chosen p") == text


def test_the_table_is_filtered_and_every_mistake_can_be_read(visit):
    page = visit()
    page.select_option("#predicted", label="LABEL_1")
    assert tally(page) == 180
    page.select_option("#concept", label="battery")
    assert tally(page) == 60
    page.click("#errors a.scripted")
    page.click("#more")
    assert page.input_value("#concept") == "" and page.locator("#rows .wrong").count() == tally(page) == 30


def test_the_download_holds_the_filtered_texts_and_no_formula(visit):
    page = visit("formulas", "#texts?find=end")
    page.fill("#find", '"1')
    with page.expect_download() as download:
        page.click("#download")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [int(row["row"]) for row in rows] == [
        row for row in range(420) if str(row).startswith("1") or row % 7 % 6 in (0, 1, 2, 4)
    ]
    for row in rows:
        start = FORMULAS[int(row["row"]) % 7 % 6]
        assert row["text"] == "'" * (start != "東京") + f'{start}, "{row["row"]}"\nend'
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in row.values())


def test_links_open_their_place_and_back_restores_the_controls(visit):
    page = visit(place="#texts?concept=1&show=mistakes")
    assert (tally(page), page.input_value("#show")) == (30, "mistakes")
    page.select_option("#concept", "0")
    page.select_option("#class", label="LABEL_1")
    assert (tally(page), shown(page)) == (0, [1, 3, 5])
    page.reload()
    assert (tally(page), shown(page)) == (0, [1, 3, 5])
    page.go_back()
    page.go_back()
    playwright.expect(page.locator("#concept")).to_have_value("1")
    assert (tally(page), page.input_value("#class"), len(shown(page))) == (30, "", 6)
    playwright.expect(visit(place="#concept-4").locator("#concept-4")).to_be_in_viewport()


def test_a_dot_shows_its_text_its_concept_and_its_neighbours(visit):
    page = visit(place="#map")
    x, y = page.evaluate("page.places.wide[7]")
    scale = page.locator(".map.wide").bounding_box()["width"] / 1080
    page.locator(".map.wide a").evaluate_all("circles => circles.forEach(circle => circle.remove())")  # they cover it
    page.click(".map.wide", position={"x": x * scale, "y": y * scale})
    playwright.expect(page.locator("#chosen p")).to_be_in_viewport(ratio=1)
    text = page.inner_text("#detail .example p")
    word = page.evaluate("texts[7].plain[0]").split()[1]
    near = page.locator("#detail li.example p")
    assert word in text and [word in other and other != text for other in near.all_inner_texts()] == [True] * 4
    other = near.first.inner_text()
    page.click("#detail a[href^='#map']")
    assert page.inner_text("#detail .example p") == other
    page.click("#detail a[href^='#concept']")
    assert word in page.inner_text(".card.current h3")


def test_the_keyboard_alone_reaches_everything(visit):
    page = visit()

    def tab_to(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}.")

    page.keyboard.type("/novel\n")
    assert shown(page) == [3]
    tab_to("#concept-3 .onward a")
    page.keyboard.press("Enter")
    assert tally(page) == 60
    tab_to("#download")
    tab_to(".map")
    page.keyboard.press("ArrowRight")
    first = page.inner_text("#detail")
    page.keyboard.press("ArrowLeft")
    assert "Its concepts" in first and page.inner_text("#detail") != first


def test_printing_is_short_and_holds_the_filtered_table(visit):
    page = visit("crowded", "#texts?show=mistakes")
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf())) <= 8
    page = visit(place="#texts?show=mistakes")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert page.locator("#rows tr:visible").count() == 30 and "show: Mistakes" in page.inner_text("#tally")


def test_no_word_of_a_table_is_broken_on_a_phone(visit):
    page = visit("named", viewport={"width": 360, "height": 640})
    page.evaluate("document.querySelectorAll('details').forEach(details => { details.open = true })")
    broken = """cells => cells.flatMap(cell => {
        const walker = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), found = [];
        while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/\\w+/g)) {
            const range = new Range();
            range.setStart(walker.currentNode, word.index);
            range.setEnd(walker.currentNode, word.index + word[0].length);
            if (range.getClientRects().length > 1) found.push(word[0]);
        }
        return found;
    })"""
    assert page.locator("td, th").count() > 50 and page.locator("td, th").evaluate_all(broken) == []


def test_class_names_stay_whole_on_a_tablet(visit):
    page = visit("named", viewport={"width": 768, "height": 1024})
    lines = """names => names.map(name => {
        const range = document.createRange();
        range.selectNodeContents(name);
        return range.getClientRects().length;
    })"""
    assert set(page.locator(".label:visible").evaluate_all(lines)) == {1}


def test_hostile_text_is_shown_and_does_nothing(visit):
    page = visit("hostile")
    assert page.evaluate("[window.hit ?? null, document.images.length, document.scripts.length]") == [None, 0, 1]
    assert "<script>window.hit = 1</script>" in page.inner_text("#concept-0 h3")
    assert "{{ 7 * 7 }} $\\frac$ &lt;" in page.inner_text("#concept-0 .example >> nth=0")
    assert '<img src=x onerror="window.hit = 1">' in page.inner_text("#rows .example >> nth=0")
    page.select_option("#class", label='"><img src=x>')
    assert shown(page) == [0, 2, 4]


@pytest.mark.parametrize("name", ["plain", "long"])
def test_nothing_sticks_out_on_a_phone(visit, name):
    page = visit(name, viewport={"width": 320, "height": 640})
    page.evaluate("document.querySelectorAll('details').forEach(details => { details.open = true })")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_dark_and_without_scripts(visit):
    def brightness(page, name):
        return int(page.evaluate(f"getComputedStyle(document.body).{name}")[4:].split(",")[0])

    page = visit(color_scheme="dark", java_script_enabled=False)
    assert brightness(page, "backgroundColor") < 50 and brightness(page, "color") > 200
    assert page.locator(".card:visible").count() == 6 and not page.is_visible("#search")
