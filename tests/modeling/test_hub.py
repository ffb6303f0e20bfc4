"""Pushing and pulling through the real client, against a Hub on loopback."""

import json
import re
import socket
import sys
import tomllib
import warnings

import evaluate
import kinds
import loopback_hub
import peft
import pytest
import tiny
import torch
import transformers
from huggingface_hub import ModelCard, constants

import hf_concepts as hc
from hf_concepts import cli
from hf_concepts.explainer import checkpoints

FILES = {"config.json", "model.safetensors", "README.md"}
TEXTS = tiny.reviews(6, seed=5)[0]


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with loopback_hub.serving(monkeypatch, tmp_path / "home") as server:
        yield server


@pytest.fixture
def public(explainer, hub, classifier_folder):
    """The explainer, with its classifier on the Hub as org/moods."""
    sha = hub.seed("org/moods", classifier_folder)
    explainer.classifier.origin.update(id="org/moods", revision=sha)
    explainer.model.config.source = explainer.classifier.source
    return explainer


@pytest.fixture
def run(monkeypatch, capsys):
    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["hf-concepts", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return command


def assert_same(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)
    assert first.concepts == second.concepts


def logits(explainer):
    return explainer.classifier.activations(TEXTS).logits


def test_a_push_is_one_commit_that_every_loader_reads(public, hub, caplog):
    commit = public.push_to_hub("concepts", datasets="org/reviews")
    repo = hub.repos["me/concepts"]
    assert commit == f"{hub.url}/me/concepts/commit/{repo.refs['main']}"
    assert len(repo.commits) == 2 and set(repo.files()) == FILES | {"reliance.svg"}
    assert "words from your texts" in caplog.text
    with warnings.catch_warnings(action="error", category=UserWarning):
        loaded = hc.Explainer.from_pretrained("me/concepts")
    torch.testing.assert_close(logits(loaded), logits(public))
    assert_same(loaded.model, public.model)
    for loader in (hc.AutoConceptModel, transformers.AutoModel, hc.ClassifSAE):
        assert_same(loader.from_pretrained("me/concepts"), public.model)
    card = ModelCard(repo.files()["README.md"].decode())
    assert (card.data.base_model, card.data.datasets) == ("org/moods", ["org/reviews"])


def test_the_name_of_a_local_file_is_not_pushed(public, hub):
    public.model.config.scores["dataset"] = "file:layoffs.csv"
    public.push_to_hub("concepts")
    assert not any(b"layoffs" in data for data in hub.repos["me/concepts"].files().values())
    assert public.scores.dataset == "file:layoffs.csv"


@pytest.mark.parametrize("where", [{}, {"subfolder": "layers/2", "revision": "draft"}])
def test_the_snippet_of_a_pushed_card_runs(public, hub, where, capsys):
    public.push_to_hub("concepts", **where)
    files = hub.repos["me/concepts"].files(where.get("revision", "main"))
    card = next(data for path, data in files.items() if path.endswith("README.md")).decode()
    exec(re.search(r"```python\n(.*?)```", card, re.S)[1], {})
    assert public.concepts[0].name in capsys.readouterr().out


def test_subfolders_branches_and_pull_requests_keep_checkpoints_apart(public, hub):
    places = {
        "a": {"subfolder": "a"},
        "b": {"subfolder": "b/"},
        "branch": {"revision": "v2"},
        "pr": {"create_pr": True},
    }
    commits = {}
    for name, where in places.items():
        public.model.config.concepts[0]["name"] = name
        commits[name] = public.model.push_to_hub("me/layers", **where)
    assert commits["pr"].pr_revision == "refs/pr/1"
    assert set(hub.repos["me/layers"].files()) == {f"{folder}/{file}" for folder in "ab" for file in FILES}
    for name, where in (places | {"b": {"subfolder": "b"}, "pr": {"revision": "refs/pr/1"}}).items():
        assert hc.AutoConceptModel.from_pretrained("me/layers", **where).concepts[0].name == name
    with pytest.raises(OSError):
        hc.AutoConceptModel.from_pretrained("me/layers", subfolder="b", revision=commits["a"].oid)


def test_the_classifier_is_loaded_at_the_commit_it_was_fitted_on(public, hub):
    public.push_to_hub("me/concepts")
    hub.repos["org/moods"].commit("main", {"model.safetensors": b"retrained"})
    torch.testing.assert_close(logits(hc.Explainer.from_pretrained("me/concepts")), logits(public))


def test_a_private_repo_needs_the_token_and_then_loads_from_the_cache(public, hub, tmp_path, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    public.push_to_hub("me/secret", private=True, token=loopback_hub.TOKEN)
    with pytest.raises(OSError, match="token"):
        hc.Explainer.from_pretrained("me/secret")
    hc.Explainer.from_pretrained("me/secret", token=loopback_hub.READ_TOKEN, cache_dir=tmp_path / "own")
    assert {"models--me--secret", "models--org--moods"} <= {path.name for path in (tmp_path / "own").iterdir()}
    hub.requests.clear()
    loaded = hc.Explainer.from_pretrained("me/secret", local_files_only=True, cache_dir=tmp_path / "own")
    assert_same(loaded.model, public.model)
    assert not hub.requests


def test_pushes_that_would_expose_or_overwrite_are_refused(public, hub):
    public.model.push_to_hub("me/open", private=False)
    for repo_id, options, message in [
        ("me/open", {"private": True}, "exists and is public"),
        ("me/open", {}, "private=False"),
        ("me/open", {"private": None, "create_pr": True}, "private=False"),
        ("me/other", {"include": ["weights"]}, "Choose from 'adapter'"),
        ("org/moods", {"private": False}, "holds the classifier"),
        ("me/open", {"subfolder": "../up"}, "inside the repo"),
        ("a/b/c", {}, "not a repo id"),
    ]:
        with pytest.raises(ValueError, match=message):
            public.push_to_hub(repo_id, **options)
    assert [len(repo.commits) for repo in hub.repos.values()] == [2, 2]


@pytest.mark.parametrize(
    ("token", "fault", "message"),
    [
        (False, None, "hf auth login"),
        ("hf_wrong", None, "missing or not valid"),
        (loopback_hub.READ_TOKEN, None, "may not write"),
        (None, 400, "Storage is full"),
        (None, 503, "Try again later"),
        (None, "drop", "did not finish"),
    ],
)
def test_a_failed_push_says_why_and_changes_nothing(public, hub, token, fault, message):
    before, hub.commit_fault = public.model.config.to_dict(), fault
    with pytest.raises(OSError, match=message):
        public.push_to_hub("me/concepts", token=token)
    assert public.model.config.to_dict() == before
    assert "me/concepts" not in hub.repos or not hub.repos["me/concepts"].files()
    hub.commit_fault = None
    public.push_to_hub("me/concepts")
    assert set(hub.repos["me/concepts"].files()) > FILES


def test_a_hub_that_does_not_answer(public, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(ConnectionError, match="Check the connection"):
            public.push_to_hub("me/concepts")


def test_a_local_classifier_is_not_named_and_the_user_is_told(explainer, hub, classifier_folder, capsys):
    for pusher in (explainer.model, explainer):
        with pytest.warns(UserWarning, match="others cannot load it"):
            pusher.push_to_hub("me/concepts")
        files = hub.repos["me/concepts"].files()
        assert not any(classifier_folder.name.encode() in data for data in files.values())
    assert explainer.model.config.source["id"] == str(classifier_folder)
    card = ModelCard(files["README.md"].decode())
    assert card.data.base_model is None
    exec(re.search(r"```python\n(.*?)```", card.text, re.S)[1], {})
    assert "tensor" in capsys.readouterr().out
    with pytest.raises(ValueError, match="classifier="):
        hc.Explainer.from_pretrained("me/concepts")
    torch.testing.assert_close(
        logits(hc.Explainer.from_pretrained("me/concepts", classifier_folder)), logits(explainer)
    )


def test_a_pushed_classifier_is_named_by_the_next_push(explainer, hub):
    explainer.classifier.push_to_hub("moods", private=True)
    explainer.push_to_hub("me/concepts")
    assert hub.repos["me/moods"].private and len(hub.repos["me/moods"].commits) == 2
    loaded = hc.Explainer.from_pretrained("me/concepts")
    assert loaded.classifier.origin["id"] == "me/moods"
    torch.testing.assert_close(logits(loaded), logits(explainer))


def test_a_classifier_is_pushed_with_its_card_and_the_guards_of_any_push(classifier, hub, tmp_path):
    classifier.card = "# Moods\n"
    classifier.push_to_hub("me/moods", private=False)
    classifier.save_pretrained(tmp_path / "saved")
    assert hub.repos["me/moods"].files()["README.md"] == (tmp_path / "saved/README.md").read_bytes() == b"# Moods\n"
    with pytest.raises(ValueError, match="exists and is public"):
        classifier.push_to_hub("me/moods")
    with pytest.raises(OSError, match="hf auth login"):
        classifier.push_to_hub("me/moods", private=False, token="hf_wrong")
    assert len(hub.repos["me/moods"].commits) == 2


def adapted(base):
    network = transformers.AutoModelForSequenceClassification.from_pretrained(base)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = peft.get_peft_model(network, peft.LoraConfig(task_type="SEQ_CLS", r=2, init_lora_weights=False))
    classifier = hc.Classifier(network.eval(), tiny.tokenizer())
    config = hc.ClassifSAEConfig(hidden_size=32, n_concepts=4, source=classifier.source)
    return hc.Explainer(hc.ClassifSAE(config), classifier)


def test_an_adapter_goes_along_if_its_base_is_on_the_hub(public, hub, tmp_path):
    explainer = adapted("org/moods")
    assert not torch.allclose(logits(explainer), logits(public))
    explainer.classifier.save_pretrained(tmp_path / "adapter")
    explainer.save_pretrained(tmp_path / "saved")
    checkpoints.push_saved(str(tmp_path / "saved"), "me/tuned", subfolder="one", revision="draft")
    files = hub.repos["me/tuned"].files("draft")
    assert not any(str(tmp_path).encode() in data for data in files.values())
    assert ModelCard(files["one/README.md"].decode()).data.base_model == "org/moods"
    loaded = hc.Explainer.from_pretrained("me/tuned", subfolder="one", revision="draft")
    torch.testing.assert_close(logits(loaded), logits(explainer))
    with pytest.warns(UserWarning, match="others cannot load it"):
        loaded.model.push_to_hub("me/bare")
    assert "bundled" not in hc.AutoConceptModel.from_pretrained("me/bare").config.source


def test_an_adapter_of_a_local_base_stays_here(hub, classifier_folder, tmp_path):
    explainer = adapted(classifier_folder)
    explainer.save_pretrained(tmp_path / "saved")
    loaded = hc.Explainer.from_pretrained(tmp_path / "saved")
    torch.testing.assert_close(logits(loaded), logits(explainer))
    with pytest.warns(UserWarning, match="others cannot load it"):
        loaded.push_to_hub("me/tuned")
    files = hub.repos["me/tuned"].files()
    assert set(files) == FILES and not any(classifier_folder.name.encode() in data for data in files.values())


def test_the_push_command_uploads_the_checkpoint_and_not_the_report(explainer, hub, classifier_folder, tmp_path, run):
    out = tmp_path / "out"
    explainer.save_pretrained(out, examples=2)
    (out / "report.html").write_text("private texts")
    (out / "findings.json").write_text("private texts")
    status, printed, said = run("push", out, "concepts", "--dataset", "org/reviews", "--json")
    repo = hub.repos["me/concepts"]
    assert status == 0 and json.loads(printed)["commit"].endswith(repo.refs["main"]) and "not on the Hub" in said
    assert repo.private and set(repo.files()) == FILES | {"reliance.svg"}
    assert b"org/reviews" in repo.files()["README.md"] and b"Example texts" not in repo.files()["README.md"]

    hub.seed("org/moods", classifier_folder)
    (out / "README.md").write_text("Mine")
    arguments = ["--classifier", "org/moods", "--card", out / "README.md", "--create-pr"]
    assert run("push", out, "concepts", *arguments)[:2] == (0, f"{hub.url}/me/concepts/discussions/1\n")
    assert repo.files("refs/pr/1")["README.md"] == b"Mine"
    assert json.loads(repo.files("refs/pr/1")["config.json"])["source"]["id"] == "org/moods"

    hub.commit_fault, before = "drop", {path: path.read_bytes() for path in out.iterdir()}
    status, _, said = run("push", out, "concepts")
    assert status == 1 and "Error: The push to me/concepts did not finish" in said
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_one_command_publishes_two_spaces_that_evaluate_loads(hub, run, tmp_path):
    status, printed, _ = run("publish-metrics", "--json")
    assert status == 0 and list(json.loads(printed)) == ["conceptsim", "sentencesim"]
    assert not any(repo.private for repo in hub.repos.values())
    inputs = {"activations": [[1, 0], [1, 0], [0, 1]], "embeddings": [[1, 0], [3, 4], [0, 1]]}
    for name in ("conceptsim", "sentencesim"):
        files = hub.repos[f"spaces/me/{name}"].files()
        assert {"app.py", "hf_concepts/scoring/similarity.py", f"hf_concepts/_spaces/{name}/{name}.py"} < set(files)
        assert f"spaces/me/{name}".encode() in files["README.md"]
        needs = [line for line in files["requirements.txt"].decode().splitlines() if not line.startswith("#")]
        assert set(tomllib.loads(files["pyproject.toml"].decode())["project"]["dependencies"]) < set(needs)
        assert not any(re.match(r"hf.concepts|pytest", line) for line in needs)
        config = evaluate.utils.file_utils.DownloadConfig(cache_dir=tmp_path / "scripts")
        from_space = evaluate.load(f"me/{name}", download_config=config)
        assert from_space.compute(**inputs) == evaluate.load(name).compute(**inputs)


def test_a_pushed_adapter_holds_no_local_path(hub, classifier_folder):
    explainer = adapted(classifier_folder)
    with pytest.warns(UserWarning, match="base_model="):
        explainer.classifier.push_to_hub("me/adapter")
    assert not any(classifier_folder.name.encode() in data for data in hub.repos["me/adapter"].files().values())
    with pytest.raises(ValueError, match="base_model="):
        hc.Classifier.from_pretrained("me/adapter")
    loaded = hc.Classifier.from_pretrained("me/adapter", base_model=classifier_folder)
    torch.testing.assert_close(loaded.activations(TEXTS).logits, logits(explainer))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_encoder_with_a_head_is_pushed_with_no_local_path(hub, classifier_folder):
    classifier = kinds.logistic(classifier_folder)[0]
    model = hc.fit(classifier.activations(kinds.TEXTS), "kmeans", n_concepts=2)
    hc.Explainer(model, classifier).push_to_hub("me/concepts")
    classifier.push_to_hub("me/headed")
    for repo in hub.repos.values():
        assert not [name for name, data in repo.files().items() if classifier_folder.name.encode() in data]


def test_a_push_replaces_only_its_own_kind_and_all_of_that(public, hub):
    public.push_to_hub("me/concepts")
    adapted("org/moods").classifier.push_to_hub("me/tuned")
    for pusher, repo_id in [(public.classifier, "me/concepts"), (public, "me/tuned")]:
        with pytest.raises(FileExistsError, match="would destroy"):
            pusher.push_to_hub(repo_id)
        assert len(hub.repos[repo_id].commits) == 2
    public.classifier.push_to_hub("me/tuned")
    assert "adapter_config.json" not in hub.repos["me/tuned"].files()


@pytest.mark.parametrize("options", [{"local_files_only": True}, {}])
def test_a_bundled_adapter_loads_offline(public, hub, monkeypatch, options):
    explainer = adapted("org/moods")
    explainer.push_to_hub("me/tuned")
    hc.Explainer.from_pretrained("me/tuned")
    hub.requests.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", not options)
    torch.testing.assert_close(logits(hc.Explainer.from_pretrained("me/tuned", **options)), logits(explainer))
    assert not hub.requests


def holders(repo, *words):
    return [name for name, data in repo.files().items() if any(word.encode() in data for word in words)]


def test_a_new_repo_is_private_unless_asked(public, hub, run, tmp_path):
    public.save_pretrained(tmp_path / "saved")
    for name, pusher in {"explainer": public, "model": public.model, "classifier": public.classifier}.items():
        pusher.push_to_hub(f"me/{name}")
        pusher.push_to_hub(f"me/open-{name}", private=False)
    assert run("push", tmp_path / "saved", "me/open-command", "--public")[0] == 0
    status, _, said = run("push", tmp_path / "saved", "me/open-command")
    assert status == 1 and "--public" in said
    assert [name for name, repo in hub.repos.items() if repo.private] == ["me/explainer", "me/model", "me/classifier"]
    with pytest.raises(TypeError, match="not pushed by itself"):
        public.model.config.push_to_hub("me/config")


@pytest.mark.filterwarnings("ignore:The classifier is not on the Hub")
@pytest.mark.parametrize("merge", [False, True])
def test_an_unpublished_vocabulary_is_left_out_and_comes_back_from_the_classifier(explainer, hub, merge, tmp_path):
    explainer = explainer.merge([0, 1]) if merge else explainer
    stored = " soup\0"
    with pytest.warns(UserWarning, match="vocabulary is left out"):
        explainer.push_to_hub("me/open", private=False)
    explainer.push_to_hub("me/asked", private=False, include="vocabulary")
    explainer.push_to_hub("me/closed")
    assert [name for name, repo in hub.repos.items() if holders(repo, stored)] == ["me/asked", "me/closed"]

    assert_same(hc.Explainer.from_pretrained("me/open", explainer.classifier).model, explainer.model)
    bare = hc.AutoConceptModel.from_pretrained("me/open")
    with bare.attach(explainer.classifier) as trace:
        explainer.classifier.model(**tiny.tokenizer()(TEXTS[0], return_tensors="pt"))
    with pytest.raises(ValueError, match="without their tokenizer's vocabulary"):
        trace.reasons.sum()
    assert_same(hc.Explainer(bare, explainer.classifier).model, explainer.model)
    (other := tiny.tokenizer()).add_tokens(["zebra"])
    with pytest.raises(ValueError, match="not the one that they were fitted with"):
        hc.Explainer.from_pretrained("me/open", hc.Classifier(explainer.classifier.model, other))


def test_a_vocabulary_is_published_only_if_anyone_can_download_that_very_one(public, hub):
    stored = " soup\0"
    public.push_to_hub("me/same", private=False)
    hub.repos["org/moods"].private = True
    with pytest.warns(UserWarning, match="vocabulary is left out"):
        public.push_to_hub("me/hidden", private=False)
    assert_same(hc.Explainer.from_pretrained("me/hidden").model, public.model)
    hub.repos["org/moods"].private = False
    public.model.span_finder.vocabulary[-1] += 1
    with pytest.warns(UserWarning, match="vocabulary is left out"):
        public.push_to_hub("me/changed", private=False)
    assert [name for name, repo in hub.repos.items() if holders(repo, stored)] == ["me/same"]


def test_an_unpublished_adapter_goes_public_only_by_name(public, hub, run, tmp_path):
    explainer = adapted("org/moods")
    with pytest.warns(UserWarning, match="others cannot load it"):
        explainer.push_to_hub("me/open", private=False)
    assert set(hub.repos["me/open"].files()) == FILES
    explainer.save_pretrained(tmp_path / "saved")
    assert run("push", tmp_path / "saved", "me/command", "--public")[0] == 0
    assert set(hub.repos["me/command"].files()) == FILES
    assert run("push", tmp_path / "saved", "me/asked", "--public", "--include", "adapter")[0] == 0
    torch.testing.assert_close(logits(hc.Explainer.from_pretrained("me/asked")), logits(explainer))


def test_a_public_push_masks_what_a_stored_checkpoint_took_from_single_texts(public, hub):
    config, secrets = public.model.config, ["jdoe1984x", "99120045", "jo@x.org", "marjorie"]
    config.format_version = 2
    config.concepts[0] |= {"name": "acct-99120045, soup", "keywords": [*secrets[:3], "soup"]}
    config.concepts[0]["keyword_weights"] = [1.0, 0.9, 0.8, 0.7]
    config.concepts[1] |= {"name": "ask marjorie", "by_example": True}
    config.concepts[2] |= {"name": "5 stars", "named_by": "user"}
    for row in config.scores["per_concept"]:
        row["name"] = config.concepts[row["index"]]["name"]
    public.push_to_hub("me/open", private=False)
    assert holders(hub.repos["me/open"], *secrets) == []
    concepts = hc.AutoConceptModel.from_pretrained("me/open").concepts
    assert concepts.names[:3] == ["acct-<number>, soup", "concept 1", "5 stars"]
    assert (concepts[0].keywords, concepts[0].keyword_weights) == (["soup"], [0.7])
    assert public.concepts[1].name == "ask marjorie"


def test_a_push_keeps_what_a_person_wrote_in_the_readme(public, hub):
    public.push_to_hub("me/concepts", license="mit")
    repo = hub.repos["me/concepts"]
    repo.commit("main", {"README.md": repo.files()["README.md"] + b"\nAsk the data team.\n"})
    public.rename({0: "my own name"})
    public.push_to_hub("me/concepts")
    card = ModelCard(repo.files()["README.md"].decode())
    assert card.data.license == "mit" and card.text.count("# Concepts of") == 1
    assert "my own name" in card.text and "Ask the data team." in card.text


def test_a_repair_pushed_over_its_original_keeps_its_card_and_drops_its_exports(hub, classifier_folder, tmp_path):
    hub.seed("me/guard", classifier_folder)
    own = b"---\nlicense: cc-by-nc-4.0\n---\nWritten by hand.\n"
    exports = {"pytorch_model.bin", "model.onnx", "onnx/model_int8.onnx", "coreml/a/b/weight.bin"}
    others = {"LICENSE", "older/model.onnx", "onnx/export.py"}
    hub.repos["me/guard"].commit("main", {"README.md": own} | dict.fromkeys(exports | others, b"old"))
    with warnings.catch_warnings(action="ignore"):
        fixed = hc.repair("me/guard", tiny.reviews(120)[0], ignore=["very"], n_examples=50, method="head")
    fixed.save_pretrained(tmp_path / "new")
    card = ModelCard.load(tmp_path / "new/README.md")
    assert (card.data.license, card.data.base_model) == ("cc-by-nc-4.0", "me/guard")
    assert (tmp_path / "new/LICENSE").read_bytes() == b"old"

    fixed.push_to_hub("me/guard", private=False)
    files = hub.repos["me/guard"].files()
    assert (exports | others) & set(files) == others
    card = ModelCard(files["README.md"].decode())
    assert (card.data.license, card.data.base_model) == ("cc-by-nc-4.0", None)
    assert "Written by hand." in card.text and "repaired" in card.data.tags
