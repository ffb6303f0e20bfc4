"""The report in a real browser. Every test also fails on a console error or a request."""

import shutil

import pytest
from report_cases import Case, hostile_case

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="There is no chromium on the PATH.")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=CHROMIUM)
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    long = Case(text=lambda row, concept: "w" * 400 + str(row), classes=["c" * 200, "d" * 200])
    long.model.config.concepts[0]["name"] = "n" * 300
    for name, case in {"plain": Case(), "hostile": hostile_case(), "long": long}.items():
        (folder / f"{name}.html").write_text(case.html(), encoding="utf-8")
    return folder


@pytest.fixture
def visit(browser, files):
    faults, pages = [], []

    def open_page(name="plain", **options):
        page, address = browser.new_page(offline=True, **options), (files / f"{name}.html").as_uri()
        pages.append(page)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url == address or faults.append(request.url))
        page.goto(address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


def shown(page):
    return page.locator(".card:visible").evaluate_all("cards => cards.map(card => Number(card.dataset.index))")


def test_search_and_filter(visit):
    page = visit()
    for query, expected in {"PIZZA": [0], "cafe": [2], "東京": [4], "مطعم": [5], "pizza novel": [], ".*": []}.items():
        page.fill("#search", query)
        assert shown(page) == expected
    assert page.is_visible("#nothing")
    page.fill("#search", "")
    page.select_option("#class", label="LABEL_1")
    assert (shown(page), page.inner_text("#count")) == ([1, 3, 5], "3 of 6")
    page.click("#reliance a[href='#concept-0']")
    assert page.is_visible("#concept-0")


def test_a_match_in_a_folded_example_is_unfolded(visit):
    page = visit()
    examples = page.locator("#concept-3 details .example p")
    example = examples.nth(max(range(examples.count()), key=lambda at: len(examples.nth(at).text_content())))
    assert not example.is_visible()
    page.fill("#search", example.text_content())
    assert example.is_visible()
    page.fill("#search", "")
    assert not example.is_visible()


def test_sort(visit):
    page = visit()
    assert shown(page) == [0, 2, 4, 1, 3, 5]
    for order, expected in {"index": [0, 1, 2, 3, 4, 5], "name": [1, 2, 3, 0], "errors": [1], "active": [0]}.items():
        page.select_option("#sort", order)
        assert shown(page)[: len(expected)] == expected


def test_keyboard(visit):
    page = visit()
    page.keyboard.type("/novel\n")
    assert shown(page) == [3]
    for _ in range(4):  # the class, the order, the shortcut tag, and more examples
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.is_visible("#concept-3 details .example >> nth=0")


def test_hostile_text_is_shown_and_does_nothing(visit):
    page = visit("hostile")
    assert page.evaluate("[window.hit ?? null, document.images.length, document.scripts.length]") == [None, 0, 1]
    assert "<script>window.hit = 1</script>" in page.inner_text("#concept-0 h3")
    assert "{{ 7 * 7 }} $\\frac$ &lt;" in page.inner_text("#concept-0 .example >> nth=0")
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
    assert page.locator(".card:visible").count() == 6 and not page.is_visible("#controls")
