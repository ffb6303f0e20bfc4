"""The app in a real browser. Every test also fails on a script's error, or on a request that leaves the app."""

import re
import threading
import warnings
from functools import partialmethod

import chat_models
import planted
import pytest
import transformers
from report_cases import HOSTILE

import hf_concepts as hc
from hf_concepts.repairs import repairing

pytest.importorskip("gradio")
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=120_000)


def started():
    """The app as the command starts it, from nothing but the files."""
    data = hc.load_texts("texts.csv")
    return hc.Explainer.from_pretrained("concepts").app(data, labels=data["label"])


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def explain(page, text):
    page.fill("#try-first textarea", text)
    press(page, "Explain")


def opened(page):
    """The page once it has explained its first example."""
    expect(page.locator("#result .told")).to_be_visible()
    return page


def test_a_text_is_explained_and_edited_and_bad_input_gets_a_message(folder, serve, visit):
    page = opened(visit(serve(started()), viewport={"width": 360, "height": 700}))
    explain(page, "the pizza was awful")
    expect(page.locator("#result [dir=auto]")).to_have_text("the pizza was awful")
    expect(page.locator("#result .bar.given")).to_contain_text("negative")
    expect(page.locator("#result [title=for]")).to_contain_text("awful")

    explain(page, "7 the pizza was awful")
    expect(page.locator("#change mark")).to_have_text(["7"])
    expect(page.locator("#change small")).to_contain_text(["Before: negative", "Now: positive"])

    for text, message in {" ": "Write a text first.", "a " * 50_001: "has 100,002 characters"}.items():
        explain(page, text)
        expect(page.get_by_role("alert").filter(has_text=message)).to_be_visible()
    page.locator("#try-kind").get_by_label("Chat").check()
    explain(page, "no turns")
    expect(page.locator("#result")).to_contain_text("This is not a chat.")

    page.locator("#try-kind").get_by_label("Pair").check()
    page.fill("#try-second textarea", f"awful ${{7 * 7}} {HOSTILE}".replace("\x00", ""))
    explain(page, "the menu")
    for place in ("#result", "#change"):
        expect(page.locator(place)).to_contain_text("${7 * 7} </title></script>")
        expect(page.locator(place)).to_contain_text("{{ 7 * 7 }}")
    assert page.evaluate("window.hit ?? null") is None and page.locator(".hc img, .hc script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_one_visitors_slider_never_changes_anothers_answer(folder, serve, visit):
    explainer = hc.Explainer.from_pretrained("concepts")
    address = serve(explainer.app())
    first, second = (opened(visit(address)) for _ in range(2))
    for page in (first, second):
        explain(page, "the pizza was awful")
        expect(page.locator("#result [dir=auto]")).to_have_text("the pizza was awful")
    alone = second.inner_text("#result")
    explain(second, "a lovely flight")
    expect(second.locator("#result [dir=auto]")).to_have_text("a lovely flight")

    # The first visitor's edit is held inside the model's pass, while the second is answered.
    editing, inside, answered = set(), threading.Event(), threading.Event()
    try_edit = explainer.try_edit

    def noted_edit(*arguments):
        editing.add(threading.get_ident())
        return try_edit(*arguments)

    def hold(*_):
        if threading.get_ident() in editing and not inside.is_set():
            inside.set()
            answered.wait(120)

    explainer.try_edit = noted_edit
    explainer.classifier.model.classifier.register_forward_hook(hold)
    first.fill("#strength input[type=number]", "0")
    assert inside.wait(120)
    explain(second, "the pizza was awful")
    expect(second.locator("#result")).to_have_text(alone, use_inner_text=True)
    answered.set()

    expect(first.locator("#turned")).to_contain_text("With the concept at 0%")
    turned, whole = first.locator("#turned bdi").all_inner_texts()
    assert turned != whole and whole.startswith("negative")
    expect(second.locator("#strength input[type=number]")).to_have_value("100")
    expect(second.locator("#turned")).to_contain_text("Move the slider")


def test_marks_are_saved_at_once_and_survive_a_restart(folder, serve, visit):
    suspect, evidence = "number", hc.load_findings("concepts").evidence["id"].iloc[0]
    address = serve(started())
    first, second = (opened(visit(address)) for _ in range(2))
    for page in (first, second):
        press(page, "Review the findings", "tab")
    card = first.locator(f"#finding-{suspect}")
    expect(card.locator(".twins").first.locator("small")).to_contain_text(["As written", "Edited"])

    for page, id, mark in ((first, suspect, "intended"), (second, evidence, "unwanted")):
        page.click(f"#finding-{id} [data-mark={mark}]")
        expect(page.locator(f"#finding-{id} [aria-pressed=true]")).to_have_text(mark.capitalize())
        assert hc.load_findings("concepts").pick(id)["mark"].item() == mark
    for page in (first, second):
        page.close()

    page = opened(visit(serve(started())))
    press(page, "Review the findings", "tab")
    expect(page.locator(f"#finding-{suspect} [aria-pressed=true]")).to_have_text("Intended")
    expect(page.locator(f"#finding-{evidence} [aria-pressed=true]")).to_have_text("Unwanted")

    (folder / "concepts" / "findings.json").write_text("{")
    page.click(f"#finding-{suspect} [data-mark=unwanted]")
    expect(page.locator("#mark-problem")).to_contain_text("cannot be read as findings")


def test_an_unwanted_finding_is_repaired_compared_and_saved(folder, serve, visit, monkeypatch):
    def paused(call, **more):
        def run(*arguments, **options):
            assert shown.acquire(timeout=120)  # until the page has shown this step
            return call(*arguments, **options, **more)

        return run

    shown = threading.Semaphore(0)
    monkeypatch.setattr(hc.Explainer, "repair", paused(hc.Explainer.repair, n_examples=400, learning_rate=3e-3))
    monkeypatch.setattr(repairing, "compare", paused(repairing.compare))
    suspect, page = "number", opened(visit(serve(started())))
    press(page, "Repair", "tab")
    press(page, "Repair the unwanted findings")
    expect(page.locator("#plan")).to_contain_text("Nothing is marked as unwanted. Mark")

    press(page, "Review the findings", "tab")
    page.click(f"#finding-{suspect} [data-mark=unwanted]")
    expect(page.locator(f"#finding-{suspect} [aria-pressed=true]")).to_have_text("Unwanted")
    press(page, "Repair", "tab")
    expect(page.locator("#plan li")).to_contain_text("<number>")
    press(page, "Repair the unwanted findings")
    for step in ("Step 1 of 2: Training the copy", "Step 2 of 2: Checking the copy"):
        expect(page.get_by_text(step)).to_be_visible()
        shown.release()
    expect(page.locator("#verdict h2")).to_contain_text(re.compile("better", re.IGNORECASE))
    expect(page.locator("#verdict td").get_by_text("fixed", exact=True)).to_be_visible()
    assert page.locator("#verdict .notice").count() == 0

    page.fill("#both-first textarea", "7 the pizza was awful")
    press(page, "Compare")
    expect(page.locator("#both .bar.given")).to_contain_text(["positive", "negative"])

    page.fill("#folder input, #folder textarea", "classifier")
    press(page, "Save")
    expect(page.locator("#saved")).to_contain_text("already exists")
    page.fill("#folder input, #folder textarea", "mended")
    press(page, "Save")
    expect(page.locator("#saved")).to_contain_text("The copy is saved")
    answers = [transformers.pipeline("text-classification", name)("7 awful")[0] for name in ("classifier", "mended")]
    assert [answer["label"] for answer in answers] == ["positive", "negative"]

    page.reload()
    press(opened(page), "Repair", "tab")
    expect(page.locator("#verdict h2")).to_be_visible()


def test_a_repair_that_did_not_work_says_so_at_the_top(folder, serve, visit, monkeypatch):
    monkeypatch.setattr(hc.Explainer, "repair", partialmethod(hc.Explainer.repair, n_examples=50, learning_rate=1e-8))
    found = hc.load_findings("concepts")
    found.mark("number", "unwanted")
    found.save("concepts/findings.json")
    page = opened(visit(serve(started())))
    press(page, "Repair", "tab")
    press(page, "Repair the unwanted findings")
    expect(page.locator("#verdict .notice")).to_contain_text("“<number>” is not fixed.")


def test_a_reward_model_reads_a_chat_as_it_is_served(tmp_path, serve, visit, monkeypatch):
    monkeypatch.chdir(tmp_path)
    network, tokenizer = chat_models.parts(num_labels=1, num_hidden_layers=1)
    classifier = hc.Classifier(network, tokenizer, task="regression")
    with warnings.catch_warnings(action="ignore"):
        model = hc.fit(classifier.read(chat_models.chats(100)), "kmeans", n_concepts=3)
    page = visit(serve(hc.Explainer(model, classifier).app()))
    expect(page.locator("#try-kind").get_by_label("Chat")).to_be_checked()
    for answer in ("the pizza was great", "the pizza was awful"):
        explain(page, f"user: the menu\nassistant: {answer}")
        expect(page.locator("#result [dir=auto]")).to_contain_text(f"assistant: {answer}")
    score = chat_models.served(network, tokenizer, [chat_models.chat("the menu", answer)]).item()
    said = page.inner_text("#change small >> nth=1")
    assert float(said.removeprefix("Now: score ")) == pytest.approx(score, rel=1e-2)


def test_a_function_has_no_slider_and_says_why_it_has_no_repair(folder, serve, visit):
    with warnings.catch_warnings(action="ignore"):
        explainer, _ = planted.audited(folder / "classifier", planted.mood, planted.TEXTS)
    page = opened(visit(serve(explainer.app(findings="concepts"))))
    explain(page, "the pizza was awful")
    expect(page.locator("#result [title=for]")).to_have_text(["awful"])
    assert not page.is_visible("#strength")
    press(page, "Repair", "tab")
    expect(page.locator("#plan")).to_contain_text("Only a transformers model")
    assert not page.get_by_role("button", name="Repair the unwanted findings").is_visible()
