import os

os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tiny models are slower on several threads

import copy
import warnings

import pytest
import tiny

import hf_concepts as hc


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
        return hc.discover(classifier, *tiny.reviews(400), n_concepts=8, encoder=tiny.bag_of_words)


@pytest.fixture
def explainer(_discovered):
    """Eight concepts of that classifier; a test may change its copy."""
    return copy.deepcopy(_discovered)
