"""Tiny models whose tokenizers have chat templates in the manner of several families."""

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
