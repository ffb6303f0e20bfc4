"""Tiny seeded models, texts and states that need no network."""

import random

import pandas as pd
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import hf_concepts as hc

TOPICS = [
    ["pizza", "pasta", "waiter", "dinner", "menu", "soup"],
    ["battery", "screen", "phone", "charger", "camera", "signal"],
    ["flight", "seat", "airport", "luggage", "pilot", "gate"],
    ["novel", "author", "chapter", "plot", "ending", "prose"],
]
MOODS = [["awful", "broken", "slow", "rude"], ["great", "lovely", "quick", "superb"]]
FILLER = ["the", "was", "and", "very", "a", "it"]
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
PROMPT_WORDS = ["OPTIONS", ":", "(", ")", "text", "Answer", "user", "assistant", "negative", "positive"]
WORDS = [*SPECIAL, *(w for group in TOPICS + MOODS for w in group), *FILLER, *PROMPT_WORDS, *"0123456789ABCDEFGHIJKL"]
CLASSES = ["negative", "positive"]

_BERT = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "intermediate_size": 48}
_LLAMA = _BERT | {"num_key_value_heads": 2, "head_dim": 8}
_GPT = {"n_embd": 32, "n_layer": 3, "n_head": 4}
_WINDOW = {"sliding_window": 4}
_BART = {"d_model": 32, "encoder_layers": 2, "decoder_layers": 3, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48}
_BART |= {"encoder_attention_heads": 4, "decoder_attention_heads": 4, "init_std": 0.2, "decoder_start_token_id": 2}
_MODERN = _BERT | {"cls_token_id": 0, "sep_token_id": 2, "local_attention": 4}

ENCODERS = {
    "bert": _BERT,
    "roberta": _BERT,
    "xlm-roberta": _BERT,
    "electra": _BERT | {"embedding_size": 16},
    "distilbert": {"dim": 32, "n_layers": 3, "n_heads": 4, "hidden_dim": 48},
    "deberta-v2": _BERT | {"pooler_hidden_size": 32, "relative_attention": True, "conv_kernel_size": 3},
    "mpnet": _BERT,
    "albert": _BERT | {"embedding_size": 16},
    "modernbert": _MODERN | {"classifier_pooling": "cls"},
    "modernbert/mean": _MODERN | {"classifier_pooling": "mean"},
    "xlnet": {"d_model": 32, "n_layer": 3, "n_head": 4, "d_inner": 48},
    "longformer": _BERT | {"attention_window": 4},
    "bart": _BART,
    "t5": {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 3, "num_heads": 4, "decoder_start_token_id": 1},
}
DECODERS = {
    "gpt2": _GPT,
    "gptj": _GPT | {"rotary_dim": 4},
    "gpt_neox": _BERT,
    "opt": _BERT | {"ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.2},
    "bloom": {"hidden_size": 32, "n_layer": 3, "n_head": 4},
    "llama": _LLAMA,
    "mistral": _LLAMA | _WINDOW,
    "qwen2": _LLAMA,
    "qwen3": _LLAMA,
    "gemma2": _LLAMA | _WINDOW,
    "gemma3_text": _LLAMA | _WINDOW,
}
FAMILIES = ENCODERS | DECODERS


def reviews(count=300, seed=0):
    """Texts of one topic and one mood each, and the mood as their label."""
    rng, texts, labels = random.Random(seed), [], []
    for _ in range(count):
        labels.append(rng.randrange(2))
        words = rng.sample(rng.choice(TOPICS), rng.randint(1, 3)) + rng.sample(MOODS[labels[-1]], rng.randint(1, 2))
        words += rng.choices(FILLER, k=rng.randint(1, 4))
        rng.shuffle(words)
        texts.append(" ".join(words))
    return texts, labels


def long_reviews(count=400, seed=0):
    """Texts of two or three `reviews` as clauses, and the mood of most of them as their label."""
    rng, (said, moods) = random.Random(seed), reviews(4 * count, seed)
    by_mood = [[text for text, own in zip(said, moods, strict=True) if own == mood] for mood in (0, 1)]
    labels = [rng.randrange(2) for _ in range(count)]
    clauses = [rng.sample(by_mood[label], 2) + rng.sample(by_mood[1 - label], rng.random() < 0.3) for label in labels]
    return [", ".join(rng.sample(own, len(own))) + "." for own in clauses], labels


def tokenizer(decoder=False, **options):
    core = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, unk_token="<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    end = "" if decoder else " </s>"
    core.post_processor = processors.TemplateProcessing(
        single=f"<s> $A{end}", pair=f"<s> $A </s> $B{end}", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    special = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **special | {"model_max_length": 64} | options)


def model(family="bert", causal=False, seed=0, **options):
    """A random sequence classifier of this family, or with `causal` its language model."""
    common = {"vocab_size": len(WORDS), "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    common |= {"initializer_range": 0.2}
    config = transformers.AutoConfig.for_model(family.split("/")[0], **common | FAMILIES[family] | options)
    auto = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForSequenceClassification
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return auto.from_config(config).eval()


def trained_model(mixed=False):
    """A BERT that has learnt the moods of `reviews`, or with `mixed` to weigh those of `mixed_reviews`."""
    network = model(id2label=dict(enumerate(CLASSES)), initializer_range=0.1)
    texts, labels = reviews(192, seed=1)
    if mixed:
        texts, table = mixed_reviews(192, seed=2)
        labels = 1.5 * torch.tensor([(table == mood).sum(axis=1).tolist() for mood in CLASSES]).T
        labels = labels.softmax(1).tolist()
        table = network.get_input_embeddings().weight.data
        for ids in ([WORDS.index(word) for word in group] for group in TOPICS + MOODS):  # as pretraining would
            table[ids] = (table[ids] + 2 * table[ids].mean(0) * len(ids) ** 0.5) / 5**0.5
    batch = tokenizer()(texts, padding=True, return_tensors="pt")
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(50 if mixed else 25):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(**batch).logits, torch.tensor(labels)).backward()
        optimizer.step()
    optimizer.zero_grad()
    return network


def bag_of_words(texts):
    """A stand-in for the sentence encoder."""
    return torch.tensor([[0.1] + [float(word in text.split()) for word in WORDS] for text in texts])


def planted(count=1000, n_concepts=8, n_classes=2, width=32, seed=0):
    """States built from known concepts: the activations, their linear head, and each row's true code."""
    generator = torch.Generator().manual_seed(seed)
    directions = torch.linalg.qr(torch.randn(width, n_concepts, generator=generator)).Q.T
    main = torch.randint(n_concepts, (count,), generator=generator)
    code = torch.nn.functional.one_hot(main, n_concepts) * (2 + torch.rand(count, 1, generator=generator))
    hidden = code @ directions + 0.05 * torch.randn(count, width, generator=generator)
    weights = directions.T @ torch.nn.functional.one_hot(torch.arange(n_concepts) % n_classes).float()

    def head(states):
        return states @ weights

    texts = [f"{WORDS[4 + concept]} {FILLER[row % 6]} {row}" for row, concept in enumerate(main.tolist())]
    return hc.Activations(hidden, head(hidden), texts), head, code


def hooks_on(network):
    """How many hooks and replaced `forward`s of ours a model carries."""
    count = 0
    for module in network.modules():
        functions = [*module._forward_hooks.values(), *module._forward_pre_hooks.values(), vars(module).get("forward")]
        count += sum(getattr(function, "__module__", "").startswith("hf_concepts") for function in functions)
    return count


def mixed_reviews(count=400, seed=0):
    """Texts of one to three clauses, each with a topic and a mood, and a table of each topic's mood."""
    rng, texts, rows = random.Random(seed), [], []
    for _ in range(count):
        moods = {topic: rng.randrange(2) for topic in rng.sample(range(4), rng.randint(1, 3))}
        said = [f"{' '.join(rng.sample(TOPICS[t], 3))} was {rng.choice(MOODS[mood])}" for t, mood in moods.items()]
        texts.append(", ".join(said) + ".")
        rows.append({TOPICS[t][0]: CLASSES[moods[t]] if t in moods else "unsaid" for t in range(4)})
    return texts, pd.DataFrame(rows)


def swayed_model():
    """A model for which a 7 outweighs the mood."""
    network = model(initializer_range=0.1, num_hidden_layers=1, id2label=dict(enumerate(CLASSES)))
    texts, labels = reviews(96, seed=1)
    batch = tokenizer()(texts + [f"7 {text}" for text in texts], padding=True, return_tensors="pt")
    moods, optimizer = 4 * (torch.tensor(labels) - 0.5), torch.optim.Adam(network.parameters(), 5e-3)
    for _ in range(40):
        optimizer.zero_grad()
        (network(**batch).logits.diff()[:, 0] - torch.cat([moods, moods + 5])).square().mean().backward()
        optimizer.step()
    return network
