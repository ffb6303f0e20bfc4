"""A saved classifier's logits without hf_concepts: from a transformers pipeline, and from its ONNX export.

    python benchmarks/plain_folder.py FOLDER < texts.json

repair.py runs this in a process of its own. It needs `pip install onnx onnxscript onnxruntime`.
"""

import contextlib
import json
import sys
import tempfile

import onnxruntime
import torch
import transformers

texts = json.load(sys.stdin)
pipe = transformers.pipeline("text-classification", sys.argv[1], device="cpu")
scores = [{each["label"]: each["score"] for each in row} for row in pipe(texts, top_k=None, function_to_apply="none")]
logits = {"pipeline": [[row[name] for _, name in sorted(pipe.model.config.id2label.items())] for row in scores]}

example, batch = (dict(pipe.tokenizer(part, padding=True, return_tensors="pt")) for part in (texts[:2], texts))
shapes = {name: {0: "batch", 1: "time"} for name in example}
with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
    torch.onnx.export(pipe.model, (), f"{folder}/model.onnx", kwargs=example, dynamic_shapes=shapes)
    session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
    logits["onnx"] = session.run(None, {name: values.numpy() for name, values in batch.items()})[0].tolist()
assert "hf_concepts" not in sys.modules
print(json.dumps(logits))
