"""The main job, bfloat16, `device_map` and a soft prompt on an accelerator, and the fits' times beside the paper's.

    python benchmarks/devices.py AG_NEWS
    python benchmarks/devices.py AG_NEWS --encoder google-bert/bert-base-uncased --decoder EleutherAI/pythia-410m

AG_NEWS is a file or a Hub id of labelled texts. tests/device_job.py runs this with tiny models on an emulated device.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import hf_concepts as hc

# Table 1 of the ClassifSAE paper: seconds to fit on AG News, on an NVIDIA A100.
PUBLISHED = {
    "BERT (110M)": {"classifsae": 154, "conceptshap": 550, "hiconcept": 656},
    "Pythia (410M)": {"classifsae": 173, "conceptshap": 1154, "hiconcept": 1570},
    "Mistral-Instruct (7B)": {"classifsae": 841, "conceptshap": 1733, "hiconcept": 2992},
    "Llama-Instruct (8B)": {"classifsae": 848, "conceptshap": 2738, "hiconcept": 5027},
}
SCHEDULES = {"classifsae": {"preset": "paper"}, "conceptshap": {"steps": 93_700}, "hiconcept": {"steps": 93_700}}


def run(encoder: Any, decoder: Any, texts: list[str], labels: Any, device: Any, steps: int | None) -> dict[str, Any]:
    """Seconds for each part. `steps` cuts every schedule short, and then the times compare with nothing."""
    seconds: dict[str, float] = {}
    short = {} if steps is None else {"steps": steps}
    tuning = {"device": device} | ({} if steps is None else {"max_steps": steps})

    def timed(name: str, job: Callable[[], Any]) -> Any:
        start, result = time.perf_counter(), job()  # every job ends by bringing its result to the CPU
        seconds[name] = round(time.perf_counter() - start, 2)
        return result

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "classifier"
        timed("tune", lambda: hc.tune(encoder, texts, labels, **tuning)).save_pretrained(folder)
        explainer = timed("discover", lambda: hc.discover(folder, texts, labels, device=device, encoder=False, **short))
        assert explainer.classifier.device.type == torch.device(device).type
        timed("explain with words", lambda: explainer.explain(texts[0], words=True))
        timed("report", lambda: explainer.report(Path(scratch) / "report.html"))
        data, kept = explainer.held_out, {}
        ways = {"bfloat16": {"device": device, "dtype": "bfloat16"}, "device_map": {"device_map": "auto"}}
        for name, options in ways.items():
            other = hc.Classifier.from_pretrained(folder, **options)
            logits = timed(f"read with {name}", lambda other=other: other.activations(data.texts).logits)
            kept[name] = float(data.task.agree(logits, data.logits).float().mean())
    prompted = timed("soft prompt", lambda: hc.tune_prompt(decoder, texts, labels, **tuning))
    for role, classifier in {"encoder": explainer.classifier.at(-2), "decoder": prompted}.items():
        states = timed(f"read the {role}", lambda classifier=classifier: classifier.activations(texts))
        for method, options in SCHEDULES.items():
            timed(f"{method} on the {role}", lambda: hc.fit(states, method, classifier, **options | short))  # noqa: B023
    return {"texts": len(texts), "steps": steps, "seconds": seconds, "decisions_kept": kept, "published": PUBLISHED}


if __name__ == "__main__":
    from timing import record

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--encoder", default="google-bert/bert-base-uncased")
    parser.add_argument("--decoder", default="EleutherAI/pythia-410m")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--steps", type=int, help="cut every schedule to this many steps")
    args = parser.parse_args()
    table = hc.load_texts(args.data)
    found = run(args.encoder, args.decoder, list(table["text"]), table["label"], args.device, args.steps)
    name = torch.cuda.get_device_name(args.device) if args.device.startswith("cuda") else args.device
    record("devices", {"device": name, "encoder": args.encoder, "decoder": args.decoder} | found)
