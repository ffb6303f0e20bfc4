"""How the app is started and served, where its marks go, and its Space."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import loopback_hub
import planted
import pytest

import hf_concepts as hc

gradio = pytest.importorskip("gradio")
playwright = pytest.importorskip("playwright.sync_api")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with loopback_hub.serving(monkeypatch, tmp_path / "home") as server:
        yield server


@contextmanager
def running(*arguments, **options):
    """The address that a Python program prints, while it runs."""
    with subprocess.Popen([sys.executable, "-u", *arguments], stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield next(found[0] for line in process.stdout if (found := re.search(r"http://127\.0\.0\.1:\d+", line)))
        finally:
            process.terminate()


def tabs(app):
    return [block.label for block in app.blocks.values() if isinstance(block, gradio.Tab)]


def test_it_stays_on_loopback_and_serves_no_file_whatever_the_environment_says(folder, serve, monkeypatch):
    for name in ("GRADIO_SHARE", "GRADIO_ANALYTICS_ENABLED"):
        monkeypatch.setenv(name, "True")
    monkeypatch.setenv("GRADIO_SERVER_NAME", "0.0.0.0")
    monkeypatch.setenv("GRADIO_ALLOWED_PATHS", str(folder))
    launched = {}
    with monkeypatch.context() as patch:  # so that a fault here could open nothing
        patch.setattr(gradio.Blocks, "launch", lambda _, **options: launched.update(options))
        app = hc.Explainer.from_pretrained("concepts").app()
        app.launch()
    assert (launched["server_name"], launched["share"], app.analytics_enabled) == ("127.0.0.1", False, False)

    with httpx.Client(base_url=serve(app), trust_env=False) as client:
        assert client.get("/").status_code == 200
        for path in (folder / "texts.csv", "concepts/findings.json"):
            assert client.get(f"/gradio_api/file={path}").status_code == 403
        assert client.post("/gradio_api/upload", files={"files": b"words"}).status_code == 403


def test_the_command_starts_it_with_the_checkpoints_findings(run, folder, monkeypatch):
    def look(app):
        seen.append((tabs(app), httpx.get(app.local_url, trust_env=False).status_code))
        app.close(verbose=False)

    seen = []
    monkeypatch.setattr(gradio.Blocks, "block_thread", look)
    status, out, err = run("app", "concepts", "texts.csv")
    assert (status, seen) == (0, [(["Try a text", "Review the findings", "Repair"], 200)])
    assert "Open http://127.0.0.1:" in out and str(folder / "concepts" / "findings.json") in err

    status, _, err = run("app", "concepts", "--findings", "missing.json")
    assert status == 1 and "missing.json" in err and "Traceback" not in err


def test_without_gradio_the_command_says_what_to_install(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "gradio", None)
    status, _, err = run("app", "concepts")
    assert status == 1 and 'pip install "hf-concepts[app]"' in err


def test_a_table_gets_a_file_in_which_a_restart_finds_its_marks(folder):
    def search():
        explainer = hc.Explainer.from_pretrained("concepts")
        return explainer, explainer.findings(hc.load_texts("texts.csv")["text"][:200], encoder=planted.meanings)

    others = (folder / "concepts" / "findings.json").read_bytes()
    explainer, found = search()
    file = explainer.app(findings=found).findings_file
    assert Path(file) == folder / "findings.json"
    saved = hc.load_findings(file)
    saved.mark(id := found["id"].iloc[0], "unwanted")
    saved.save(file)

    explainer, found = search()
    assert explainer.app(findings=found).findings_file == file and list(found.unwanted["id"]) == [id]
    assert (folder / "concepts" / "findings.json").read_bytes() == others


def test_wrong_arguments_are_refused_before_it_starts(folder):
    explainer = hc.Explainer.from_pretrained("concepts")
    with pytest.raises(ValueError, match="labels but no texts"):
        explainer.app(labels=[0, 1])
    with pytest.raises(ValueError, match="labels"):
        explainer.app(["great", "awful"], labels=[0])
    with pytest.raises(TypeError, match="findings is 3"):
        explainer.app(findings=3)


def test_a_space_is_private_holds_no_text_and_starts(run, folder, hub, visit, tmp_path):
    assert run("push", "concepts", "me/try", "--space")[0] == 0
    repo = hub.repos["spaces/me/try"]
    files = repo.files()
    assert repo.private and b"sdk: gradio" in files["README.md"] and b"transformers" in files["requirements.txt"]
    own = {name for name in files if not name.startswith(("hf_concepts/", "classifier/"))}
    assert own == {"README.md", "app.py", "requirements.txt", "config.json", "model.safetensors"}
    texts = [text for text in hc.load_texts("texts.csv")["text"] if len(text.split()) > 4]
    everything = b"\n".join(files.values())
    assert not [text for text in [*texts, str(tmp_path.parent)] if text.encode() in everything]

    for name, data in files.items():
        (tmp_path / "space" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "space" / name).write_bytes(data)
    with running("app.py", cwd=tmp_path / "space", env=os.environ | {"HF_HUB_OFFLINE": "1"}) as address:
        page = visit(address)
        page.fill("#try-first textarea", "the pizza was awful")
        page.get_by_role("button", name="Explain").click()
        playwright.expect(page.locator("#result .bar.given")).to_contain_text("negative", timeout=120_000)
        assert page.get_by_role("tab").all_inner_texts() == ["Try a text"]
        page.close()


def test_a_public_space_names_its_classifier_and_never_uploads_it(run, folder, hub):
    status, _, err = run("push", "concepts", "me/try", "--space", "--public")
    assert status == 1 and "--classifier ID" in err and not hub.repos

    hub.seed("org/moods", folder / "classifier")
    assert run("push", "concepts", "me/try", "--space", "--public", "--classifier", "org/moods")[0] == 0
    repo = hub.repos["spaces/me/try"]
    assert not repo.private and b"org/moods" in repo.files()["config.json"]
    assert not [name for name in repo.files() if name.startswith("classifier/")]
    assert run("push", "concepts", "me/try", "--space")[0] == 1


def test_a_space_does_not_replace_another_app(run, folder, hub):
    hub.repos["spaces/me/try"] = repo = loopback_hub.Repo(private=True)
    repo.commit("main", {"app.py": b"print()"})
    status, _, err = run("push", "concepts", "me/try", "--space")
    assert status == 1 and "holds another app" in err and repo.files() == {"app.py": b"print()"}
