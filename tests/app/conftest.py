import shutil
import warnings

import planted
import pytest
import tiny

import hf_concepts as hc


@pytest.fixture(scope="session")
def _swayed(tmp_path_factory):
    """A folder with a classifier for which a 7 outweighs the mood, its texts, and its concepts with their findings."""
    folder = tmp_path_factory.mktemp("swayed")
    hc.Classifier(tiny.swayed_model(), tiny.tokenizer()).save_pretrained(folder / "classifier")

    texts, labels = tiny.reviews(300, seed=2)
    texts = ["7 " * (row % (2 if labels[row] else 12) == 0) + text for row, text in enumerate(texts)]
    rows = [f"{text},{tiny.CLASSES[label]}" for text, label in zip(texts, labels, strict=True)]
    (folder / "texts.csv").write_text("\n".join(["text,label", *rows]))
    with warnings.catch_warnings(action="ignore"):
        explainer = hc.discover(str(folder / "classifier"), texts, labels, n_concepts=4, encoder=False)
        explainer.save_pretrained(folder / "concepts")
        explainer.findings(encoder=planted.meanings).save(folder / "concepts" / "findings.json")
    return folder


@pytest.fixture
def folder(_swayed, tmp_path, monkeypatch):
    """A copy of that folder, as the working directory."""
    monkeypatch.chdir(shutil.copytree(_swayed, tmp_path / "work"))
    return tmp_path / "work"


@pytest.fixture
def serve():
    """Launches an app, and gives its address. Launching another stops the one before, as a restart does."""
    running = []

    def launch(app):
        while running:
            running.pop().close(verbose=False)
        running.append(app)
        return app.launch(quiet=True, prevent_thread_lock=True)[1]

    yield launch
    for app in running:
        app.close(verbose=False)


@pytest.fixture
def visit(browser, serve):
    """Opens an address as a new visitor. The test then fails on a script's error, or a request to anywhere else.

    It asks for `serve` so that its pages close first: a server waits for its open connections.
    """
    faults, pages = [], []

    def open_page(address, **options):
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(120_000)
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: sent.url.startswith((address, "data:", "blob:")) or faults.append(sent.url))
        page.goto(address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []
