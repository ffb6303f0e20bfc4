import os

os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tiny models are slower on several threads

import copy
import csv
import shutil
import sys
import warnings

import pytest
import tiny

import hf_concepts as hc
from hf_concepts.cli import main


@pytest.fixture(scope="session")
def classifier_folder(tmp_path_factory):
    """A saved tiny BERT that tells the moods of `tiny.reviews` apart."""
    folder = tmp_path_factory.mktemp("classifier")
    tiny.trained_model().save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    return folder


@pytest.fixture
def classifier(classifier_folder):
    return hc.Classifier.from_pretrained(classifier_folder, device="cpu")


@pytest.fixture(scope="session")
def _discovered(classifier_folder):
    with warnings.catch_warnings(action="ignore"):
        classifier = hc.Classifier.from_pretrained(classifier_folder, device="cpu")
        return hc.discover(classifier, *tiny.long_reviews(400), n_concepts=8, encoder=tiny.bag_of_words)


@pytest.fixture
def explainer(_discovered):
    """Eight concepts of that classifier, on texts of several clauses; a test may change its copy."""
    return copy.deepcopy(_discovered)


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs the command in this process, and gives its status, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hf-concepts", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def reviews(tmp_path):
    texts, labels = tiny.reviews(250)
    with (tmp_path / "reviews.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *zip(texts, (tiny.CLASSES[i] for i in labels), strict=True)])
    return tmp_path / "reviews.csv"


@pytest.fixture(scope="module")
def browser():
    """Chromium, which can reach nothing but loopback."""
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("There is no chromium on the PATH.")
    with playwright.sync_playwright() as driver:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        launched = driver.chromium.launch(executable_path=chromium, args=[offline])
        yield launched
        launched.close()
