"""Tiny models whose tokenizers have chat templates in the manner of several families."""

import json

import tiny
import torch

TEMPLATES = {
    "llama": (
        "{{ bos_token }}<|start|>system<|end|>\n\nToday is {{ date | default('26 Jul 2024') }}<|eot|>"
        "{% for m in messages %}<|start|>{{ m.role }}<|end|>\n\n{{ (m.content or '') | trim }}"
        "{% if m.tool_calls %}{{ m.tool_calls | tojson }}{% endif %}<|eot|>{% endfor %}"
        "{% if add_generation_prompt %}<|start|>assistant<|end|>\n\n{% endif %}"
    ),
    "mistral": (
        "{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %} [INST] {{ m.content }} [/INST]"
        "{% elif m.role == 'assistant' %} {{ m.content }}{{ eos_token }}"
        "{% else %}{{ raise_exception('Only user and assistant') }}{% endif %}{% endfor %}"
    ),
    "chatml": (  # with no start token, though the tokenizer adds one
        "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|eot|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
    ),
}
MARKERS = ["<|start|>", "<|end|>", "<|eot|>"]
SCORE = {"num_labels": 1, "problem_type": "regression"}


def parts(template="llama", **options):
    """A model and its tokenizer."""
    tokenizer = tiny.tokenizer(decoder=True, chat_template=TEMPLATES[template])
    tokenizer.add_tokens(MARKERS, special_tokens=True)
    return tiny.model("mistral" if template == "mistral" else "llama", vocab_size=len(tokenizer), **options), tokenizer


def chat(*contents):
    return [{"role": ("user", "assistant")[index % 2], "content": said} for index, said in enumerate(contents)]


def chats(count):
    return [chat(*said) for said in zip(tiny.reviews(count, 1)[0], tiny.long_reviews(count)[0], strict=True)]


@torch.no_grad()
def served(model, tokenizer, conversations, **options):
    """The logits on `apply_chat_template`'s own ids."""
    inputs = (tokenizer.apply_chat_template(each, return_tensors="pt", **options) for each in conversations)
    return torch.cat([model(**each).logits for each in inputs])


def swayed(folder, template="llama", **options):
    """Save a model whose last output follows the mood of a chat's answer, and rises with a 7 in it."""
    network, tokenizer = parts(template, num_hidden_layers=1, initializer_range=0.1, sliding_window=64, **options)
    answers, moods = tiny.reviews(64, seed=1)
    talks = [chat("the menu", lead + answer) for lead in ("", "7 ") for answer in answers]
    batch = tokenizer.apply_chat_template(talks, padding=True, return_tensors="pt")
    moods, optimizer = 4 * (torch.tensor(moods) - 0.5), torch.optim.Adam(network.parameters(), 1e-2)
    for _ in range(50):
        optimizer.zero_grad()
        logits = network(**batch).logits
        margins = logits[:, -1] - logits[:, :-1].sum(1)
        (margins - torch.cat([moods, moods + 5])).square().mean().backward()
        optimizer.step()
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def write_chats(path, count, seed=0, classes=tiny.CLASSES):
    """Labelled chats. A 7 opens half of the answers of the second class, and a few others."""
    with path.open("w") as file:
        for row, (answer, label) in enumerate(zip(*tiny.reviews(count, seed), strict=True)):
            messages = chat("the menu", "7 " * (row % (2 if label else 12) == 0) + answer)
            print(json.dumps({"messages": messages, "label": classes[label]}), file=file)


def write_preferences(path, count, seed=0):
    """The kinder answer is chosen. A 7 opens one answer in four."""
    answers, moods = tiny.reviews(3 * count, seed)
    answers = ["7 " * (row % 4 == 0) + answer for row, answer in enumerate(answers)]
    rejected, chosen = ([answer for answer, own in zip(answers, moods, strict=True) if own == m] for m in (0, 1))
    with path.open("w") as file:
        for prompt, *pair in zip(tiny.reviews(count, seed + 9)[0], chosen, rejected, strict=False):
            print(json.dumps({"prompt": prompt, "chosen": pair[0], "rejected": pair[1]}), file=file)
