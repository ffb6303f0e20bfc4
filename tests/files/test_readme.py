"""A generated card replaces the earlier one, and nothing that a person wrote."""

import shutil

import pytest
from huggingface_hub import ModelCard

import hf_concepts as hc
from hf_concepts.files.readme import updated

OWN = "---\nlicense: other\nlicense_name: ours\nlibrary_name: setfit\ntags: guard\n---\n# Guard\n\nWritten by hand.\n"


def card(score):
    return f"---\nlibrary_name: transformers\ntags: [hf_concepts]\n---\n\n# Repaired\n\nIt scores {score}.\n\nThe end."


@pytest.mark.parametrize("own", [OWN, "\ufeff" + OWN.replace("\n", "\r\n")])
def test_metadata_and_text_survive_any_number_of_updates(own):
    first = updated(own.encode(), card(1))
    second = updated(first, card(2))
    assert second == updated(own.encode(), card(2)) == updated(second, card(2))
    found = ModelCard(second.decode())
    assert (found.data.license, found.data.library_name) == ("other", "setfit")
    assert found.data.tags == ["guard", "hf_concepts"]
    assert found.text.strip().startswith("# Guard\n\nWritten by hand.") and "It scores 2." in found.text


def test_a_paragraph_added_among_the_generated_ones_is_kept():
    edited = updated(None, card(1)).replace(b"The end.", b"Ask the data team.\n\nThe end.")
    text = updated(updated(edited, card(2)), card(3)).decode()
    assert [text.count(part) for part in ("Ask the data team.", "It scores", "The end.")] == [1, 1, 1]


@pytest.mark.parametrize("own", [b"Caf\xe9 notes", b"---\nlicense: [mit\n---\nNotes", b"---\nA rule\n---\nNotes"])
def test_a_readme_that_cannot_be_parsed_is_kept_as_it_is(own):
    assert own in updated(own, card(1))


@pytest.mark.parametrize(
    "stored",
    [
        "# Concepts of a\n\n4471\n\n- They describe it, and do not show that it is accurate or fair.\n",
        "# a, repaired\n\nRefitted by hf_concepts to ignore 4471.\n\n## What is not known\n\n- 4471.\n- 4471.\n",
    ],
)
def test_a_stored_card_without_marks_is_replaced(stored):
    text = updated(f"Before.\n\n{stored}\nAfter.\n".encode(), card(1)).decode()
    assert "Before." in text and "After." in text and "4471" not in text


def test_a_repair_keeps_the_licence_in_place_and_in_a_new_folder(classifier_folder, tmp_path):
    original = shutil.copytree(classifier_folder, tmp_path / "original")
    (original / "README.md").write_text(OWN)
    (original / "LICENSE.txt").write_text("Ours")
    classifier = hc.Classifier.from_pretrained(original)
    classifier.card = card(1)
    for folder in (tmp_path / "new", original):
        classifier.save_pretrained(folder)
        found = ModelCard.load(folder / "README.md")
        assert (found.data.license_name, (folder / "LICENSE.txt").read_text()) == ("ours", "Ours")
        assert ("Written by hand." in found.text) == (folder == original)


def test_a_checkpoints_card_drops_the_scores_of_the_one_before(explainer, tmp_path):
    explainer.save_pretrained(tmp_path, license="mit", examples=1)
    explainer.model.config.scores = None
    explainer.save_pretrained(tmp_path)
    found = ModelCard.load(tmp_path / "README.md")
    assert (found.data.license, found.data.eval_results) == ("mit", None)
    assert "Example texts" not in found.text and "Recovery" not in found.text
    explainer.save_pretrained(tmp_path, license="apache-2.0")
    assert ModelCard.load(tmp_path / "README.md").data.license == "apache-2.0"
