"""A save replaces only its own kind, and leaves the old files or the new ones whole wherever it stops."""

import itertools
import os
import shutil
import sys
import threading
import warnings

import kinds
import peft
import pytest
import tiny
import torch
import transformers

import hf_concepts as hc
from hf_concepts.classifier import loading
from hf_concepts.classifier.identity import fingerprint
from hf_concepts.files.atomic import between_saves, staged_folder
from hf_concepts.modeling.storage import weights


def concepts(seed):
    if seed:
        return hc.ClassifSAE(hc.ClassifSAEConfig(hidden_size=8, n_concepts=4, preset="paper", seed=seed))
    return hc.ClassifSAE(hc.ClassifSAEConfig(hidden_size=8, n_concepts=2, preset="paper"))


def adapter(base):
    network = transformers.AutoModelForSequenceClassification.from_pretrained(base)
    return hc.Classifier(peft.get_peft_model(network, peft.LoraConfig(task_type="SEQ_CLS", r=2)), tiny.tokenizer())


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def before_each_step(monkeypatch, act):
    """Call `act` before every change to a folder's entries, except those that it makes itself."""
    busy = []

    def wrapped(real):
        def call(*args, **kwargs):
            if not busy:
                busy.append(True)
                try:
                    act()
                finally:
                    busy.clear()
            return real(*args, **kwargs)

        return call

    for name in ("replace", "rename", "link", "unlink", "rmdir"):
        monkeypatch.setattr(os, name, wrapped(getattr(os, name)))


def left_by_a_kill(monkeypatch, save, folder):
    """A copy of the folder as it is before each step of a save, which is what SIGKILL would leave there."""
    copies, seen = [], []

    def keep():
        state = {name: data for name, data in contents(folder).items() if not name.startswith(".unsaved")}
        if state not in seen:
            seen.append(state)
            copies.append(shutil.copytree(folder, folder.with_name(f"killed-{len(copies)}")))

    with monkeypatch.context() as patch:
        before_each_step(patch, keep)
        save(folder)
    return copies


@pytest.mark.filterwarnings("ignore:The last save")
@pytest.mark.parametrize("links", [True, False])
def test_a_killed_save_leaves_the_old_checkpoint_or_the_new(tmp_path, monkeypatch, links):
    def no_link(*_):
        raise PermissionError

    if not links:
        monkeypatch.setattr(os, "link", no_link)
    folder, models, found = tmp_path / "saved", [concepts(0), concepts(1)], []
    models[0].save_pretrained(folder)
    (folder / "notes.txt").write_text("mine")
    for copy in left_by_a_kill(monkeypatch, models[1].save_pretrained, folder):
        for loader in (hc.AutoConceptModel, transformers.AutoModel):
            loaded = loader.from_pretrained(copy)
            found.append(int(loaded.config.n_concepts == 4))
            torch.testing.assert_close(loaded.state_dict(), models[found[-1]].state_dict())
        models[1].save_pretrained(copy)
        assert set(os.listdir(copy)) == {"config.json", "model.safetensors", "README.md", "notes.txt"}
    assert found == sorted(found) and set(found) == {0, 1}


def test_a_killed_save_leaves_the_old_classifier_or_the_new(classifier_folder, tmp_path, monkeypatch):
    def seen(classifier):
        return classifier.classes, fingerprint(classifier.model)

    old, new = adapter(classifier_folder), hc.Classifier(tiny.model(), tiny.tokenizer(), classes=["no", "yes"])
    old.save_pretrained(tmp_path / "saved")
    copies = left_by_a_kill(monkeypatch, new.save_pretrained, tmp_path / "saved")
    with pytest.warns(UserWarning, match="did not finish"):
        found = [[seen(old), seen(new)].index(seen(hc.Classifier.from_pretrained(copy))) for copy in copies]
    assert found == sorted(found) and set(found) == {0, 1}
    assert not (tmp_path / "saved/adapter_config.json").exists()


def test_ctrl_c_leaves_the_very_files_of_one_save(tmp_path, monkeypatch):
    folder, old, new = tmp_path / "saved", concepts(0), concepts(1)
    new.save_pretrained(folder)
    after = contents(folder)
    for stop in itertools.count():
        old.save_pretrained(folder)
        before, steps = contents(folder), itertools.count()

        def interrupt(stop=stop, steps=steps):
            if next(steps) == stop:
                raise KeyboardInterrupt

        try:
            with monkeypatch.context() as patch:
                before_each_step(patch, interrupt)
                new.save_pretrained(folder)
            break
        except KeyboardInterrupt:
            assert contents(folder) in (before, after)
    assert stop > 6


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("config.json", '{"learning_rate": 0.1}'),
        ("config.json", '{"model_type": "bert", "n_concepts": 20}'),
        ("config.json", "[1, 2]"),
        ("config.json", "// settings"),
        ("README.md", "My project"),
        ("model.safetensors", "weights"),
    ],
)
def test_someone_elses_file_is_not_overwritten(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    classifier = hc.Classifier(tiny.model(), tiny.tokenizer())
    classifier.card = "A card"
    for saver in (concepts(0), classifier):
        with pytest.raises(FileExistsError, match=name):
            saver.save_pretrained(tmp_path)
    assert contents(tmp_path) == {name: content.encode()}


def test_a_config_alone_and_a_classifiers_settings_replace_no_other_file(classifier, tmp_path):
    (tmp_path / "classifier.json").write_text("mine")
    with pytest.raises(FileExistsError, match=r"classifier\.json"):
        classifier.save_pretrained(tmp_path)
    classifier.save_pretrained(tmp_path / "model")
    with pytest.raises(FileExistsError, match="'bert' model"):
        concepts(0).config.save_pretrained(tmp_path / "model")


def test_classifiers_adapters_and_checkpoints_do_not_replace_each_other(classifier, classifier_folder, tmp_path):
    tuned = adapter(shutil.copytree(classifier_folder, tmp_path / "base"))
    tuned.save_pretrained(tmp_path / "adapter")
    concepts(0).save_pretrained(tmp_path / "concepts")
    before = contents(tmp_path)
    for saver, place, held in [
        (classifier, "concepts", "concept checkpoint"),
        (tuned, "concepts", "concept checkpoint"),
        (concepts(0), "adapter", "an adapter"),
        (tuned, "base", "base model"),
    ]:
        with pytest.raises(FileExistsError, match=held):
            saver.save_pretrained(tmp_path / place)
    assert contents(tmp_path) == before


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_old_head_is_not_loaded_in_place_of_a_new_save(classifier, classifier_folder, tmp_path):
    headed, tuned = kinds.logistic(classifier_folder)[0], adapter(classifier_folder)
    for saved in (headed, tuned):
        model = hc.fit(saved.activations(kinds.TEXTS), "kmeans", n_concepts=2)
        hc.Explainer(model, saved).save_pretrained(tmp_path / "concepts")
        assert type(hc.Explainer.from_pretrained(tmp_path / "concepts").classifier.model) is type(saved.model)
    for saved in (headed, classifier, headed, tuned):
        saved.save_pretrained(tmp_path / "model")
        assert type(hc.Classifier.from_pretrained(tmp_path / "model").model) is type(saved.model)


def test_saves_take_turns_without_fcntl(tmp_path, monkeypatch):
    def save(name, midway=lambda: None):
        with staged_folder(tmp_path) as stage:
            (stage / "config.json").write_text(name)
            midway()
            (stage / "weights").write_text(name)

    def start_another():
        other.start()
        other.join(0.5)
        assert other.is_alive()

    monkeypatch.setitem(sys.modules, "fcntl", None)
    other = threading.Thread(target=save, args=("second",))
    save("first", start_another)
    other.join()
    assert (tmp_path / "config.json").read_text() == (tmp_path / "weights").read_text() == "second"


def test_saving_a_classifier_under_an_edit_says_so(explainer, tmp_path):
    explainer.set_edit({0: 0.0})
    for saver in (explainer.classifier, explainer.classifier.model):
        with explainer.apply_edit(), pytest.warns(UserWarning, match="predicts without it"):
            saver.save_pretrained(tmp_path)
    with warnings.catch_warnings(action="error", category=UserWarning):
        explainer.classifier.save_pretrained(tmp_path)


def test_exports_go_with_the_weights_that_they_were_made_from(classifier, tmp_path):
    classifier.save_pretrained(tmp_path)
    exports = {"model.onnx", "pytorch_model.bin", "model.fp16.safetensors", "onnx/model.onnx", "openvino/a/model.xml"}
    others = {"training_args.bin", "onnx/export.py", "older/model.onnx"}
    for name in exports | others:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"old")
    (tmp_path / "model.fp16.safetensors").write_bytes((tmp_path / "model.safetensors").read_bytes())
    classifier.save_pretrained(tmp_path)
    assert exports | others < set(contents(tmp_path))
    hc.Classifier(tiny.model(seed=1), tiny.tokenizer()).save_pretrained(tmp_path)
    assert (exports | others) & set(contents(tmp_path)) == others


def test_an_adapter_is_not_put_on_the_model_that_it_replaced(classifier_folder, tmp_path):
    hc.Classifier(tiny.model(seed=1), tiny.tokenizer()).save_pretrained(tmp_path)
    adapter(classifier_folder).save_pretrained(tmp_path)
    loaded = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path)
    assert loaded.get_input_embeddings().weight.equal(tiny.trained_model().get_input_embeddings().weight)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_checkpoint_and_its_adapter_come_from_one_save(classifier_folder, tmp_path, monkeypatch):
    def explainer_of(n_concepts):
        tuned = adapter(classifier_folder)
        config = hc.ClassifSAEConfig(hidden_size=32, n_concepts=n_concepts, source=tuned.source)
        return hc.Explainer(hc.ClassifSAE(config), tuned)

    def load_after_a_save(*args, **options):
        monkeypatch.undo()
        explainer_of(6).save_pretrained(tmp_path)
        return hc.Classifier.from_pretrained(*args, **options)

    explainer_of(4).save_pretrained(tmp_path)
    monkeypatch.setattr(hc.Classifier, "from_pretrained", load_after_a_save)
    assert hc.Explainer.from_pretrained(tmp_path).model.config.n_concepts == 6


def test_concepts_are_read_again_if_a_save_lands_between_their_files(tmp_path, monkeypatch):
    def read_after_a_save(*args):
        monkeypatch.undo()
        concepts(1).save_pretrained(tmp_path)
        return weights.read_weights(*args)

    concepts(0).save_pretrained(tmp_path)
    monkeypatch.setattr(weights, "read_weights", read_after_a_save)
    assert hc.AutoConceptModel.from_pretrained(tmp_path).config.n_concepts == 4


def test_a_load_gives_up_if_every_read_meets_a_save_and_hides_no_other_error(tmp_path):
    with pytest.raises(OSError, match="saved to each time"):
        between_saves(tmp_path, lambda: concepts(0).save_pretrained(tmp_path))
    with pytest.raises(FileNotFoundError):
        between_saves(tmp_path, (tmp_path / "missing").read_bytes)


@pytest.mark.parametrize("has_fcntl", [True, False])
def test_a_load_that_overlaps_a_save_gets_one_model_with_its_own_classes(tmp_path, monkeypatch, has_fcntl):
    old, new = (hc.Classifier(tiny.model(seed=i), tiny.tokenizer(), classes=[f"a{i}", f"b{i}"]) for i in range(2))
    old.save_pretrained(tmp_path)
    load, unsaved = loading.load, [new]

    def load_after_a_save(*args):
        if unsaved:
            unsaved.pop().save_pretrained(tmp_path)
        return load(*args)

    if not has_fcntl:
        monkeypatch.setitem(sys.modules, "fcntl", None)
    monkeypatch.setattr(loading, "load", load_after_a_save)
    loaded = hc.Classifier.from_pretrained(tmp_path)
    assert (loaded.classes, fingerprint(loaded.model)) == (new.classes, fingerprint(new.model))
