import pytest


@pytest.fixture
def open_file(browser):
    """Opens a page in Chromium. The test then fails on any console error or request."""
    faults, pages = [], []

    def open_page(path, place="", **options):
        page, address = browser.new_page(offline=True, **options), path.as_uri()
        pages.append(page)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.split("#")[0] == address or faults.append(request.url))
        page.goto(address + place)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []
