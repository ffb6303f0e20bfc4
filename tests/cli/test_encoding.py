import io
import sys


def test_redirected_output_is_utf_8_whatever_the_code_page(explainer, tmp_path, run, monkeypatch):
    explainer.save_pretrained(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", redirected := io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
        status, _, _ = run("explain", tmp_path, "the soup was great 🙂")
    redirected.flush()
    assert status == 0 and "🙂" in redirected.buffer.getvalue().decode()
