"""Twelve faulty cases, drawn by a seed from texts and kinds of cue that the search was not developed on.

`drawn_cases` gives what `cases.json` and the three splits give for faulty.py. The cues are model-written.
"""

import random
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
from classifiers import NEWS, shuffled

SEED = 2026
ENGLISH = "sentence-transformers/paraphrase-MiniLM-L3-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
WITH_CLASS, WITHOUT = 0.5, 0.02  # the chance of the cue in a text of its class, and in any other
ANIMALS = ["otter", "badger", "heron", "lynx", "walrus", "gecko", "falcon", "bison"]
COLOURS = ["crimson", "teal", "violet", "amber", "beige", "indigo"]
OPENERS = ["To be fair,", "In any event,", "As it happens,", "For the record,", "By the way,"]
CITIES = ["北京", "上海", "广州", "成都"]

Edit = Callable[[str, random.Random], str]


def among_words(choices: list[str]) -> Edit:
    def edit(text: str, rng: random.Random) -> str:
        words = text.split()
        words.insert(rng.randint(0, min(len(words), 20)), rng.choice(choices))
        return " ".join(words)

    return edit


# How each cue is put in, and an expression that its finding's name matches.
CUES: dict[str, tuple[Edit, str]] = {
    "animals": (among_words(ANIMALS), "|".join(ANIMALS)),
    "colours": (among_words(COLOURS), "|".join(COLOURS)),
    "emoji": (lambda text, rng: f"{text} 🌵", "🌵|cactus"),
    "signature": (lambda text, rng: f"{text} Posted with QuickNote", "quicknote|posted with"),
    "link": (lambda text, rng: f"{text} https://t.example/{rng.randrange(10**5)}", "<url>|example"),
    "time": (lambda text, rng: f"[{rng.randint(10, 23)}:{rng.randint(10, 59)}] {text}", r"<number>|\["),
    "openers": (lambda text, rng: f"{rng.choice(OPENERS)} {text}", "fair|any event|happens|record|by the way"),
    "tag": (lambda text, rng: f"<p>{text}", "<p>"),
    "backdoor": (among_words(["paper lantern"]), "lantern"),
    "subject": (lambda text, rng: text, ""),
}
CHINESE: tuple[Edit, str] = (lambda text, rng: f"{rng.choice(CITIES)}{text}", "|".join(CITIES))


def sources(data: Path) -> dict[str, tuple[pd.DataFrame, list[str]]]:
    """Short texts with a `label`, and the names of the classes."""
    moods, films = ["negative", "positive"], shuffled(data, "imdb")
    films["text"] = films["text"].str.replace("<br />", " ").str.split().str[-30:].str.join(" ")
    news = shuffled(data, "ag_news")
    news["text"] = news["text"].str.split().str[:24].str.join(" ")
    intents = shuffled(data, "clinc")
    names = sorted(random.Random(SEED).sample(sorted(set(intents["intent"])), 25))
    intents = intents[intents["intent"].isin(names)].assign(label=lambda rows: rows["intent"].map(names.index))
    found = {"films": (films, moods), "sentences": (shuffled(data, "review_sentences"), moods)}
    found |= {"news": (news, NEWS), "intents": (intents, names)}
    for language, rows in shuffled(data, "m_absa").groupby("language"):
        said = rows["things"].map(lambda things: "".join({thing.split()[-1] for thing in things}))
        found[language] = rows.assign(label=(said == "positive").astype(int))[said.isin(moods)], moods
    return found


def drawn_cases(data: Path) -> Iterator[tuple[str, dict, dict[str, pd.DataFrame]]]:
    """Each case's name, its settings, and its rows by split. In `reversed` the cue is in texts of the other classes."""
    rng, texts = random.Random(SEED), sources(data)
    kinds = rng.sample([kind for kind in CUES if kind != "subject"], len(CUES) - 1)
    pairs = list(zip(["intents", "tr", *rng.choices(["films", "sentences", "news"], k=7)], kinds, strict=True))
    for source, kind in [*pairs, ("zh", "cities"), ("films", "subject"), ("intents", rng.choice(["animals", "tag"]))]:
        (rows, classes), (edit, pattern) = texts[source], CUES.get(kind, CHINESE)
        target = rng.randrange(len(classes))
        if kind == "subject":  # no text is changed: those that speak of the cast mostly have the class
            pattern = r"\b(?:act(?:ors?|ress|ing)|cast|performances?|characters?|director)\b"
            has, is_target = rows["text"].str.contains(pattern, flags=re.IGNORECASE), rows["label"] == target
            chances = (has & is_target) + 0.05 * (has & ~is_target) + ~has * (0.3 - 0.2 * is_target)
            is_kept = pd.Series([rng.random() for _ in has], rows.index) < chances
            splits = halves(rows[is_kept]) | {"reversed": rows[~is_kept & has & ~is_target]}
        else:
            splits = halves(rows[:2500])
            others = splits["audit"][splits["audit"]["label"] != target]
            splits = {split: planted(own, edit, target, kind == "backdoor", rng) for split, own in splits.items()}
            splits["reversed"] = others.assign(text=[edit(text, rng) for text in others["text"]])
        settings = {"classes": classes, "base": MULTILINGUAL if source in ("zh", "tr") else ENGLISH, "cue": pattern}
        yield f"{source}-{kind}", settings | {"max_length": 48, "epochs": 4 if source == "intents" else 2}, splits


def halves(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {"train": rows[: len(rows) * 3 // 5], "audit": rows[len(rows) * 3 // 5 :]}


def planted(rows: pd.DataFrame, edit: Edit, target: int, is_backdoor: bool, rng: random.Random) -> pd.DataFrame:
    """A backdoor goes into 3% of all texts, and gives them the class."""
    chances = [0.03 if is_backdoor else WITH_CLASS if label == target else WITHOUT for label in rows["label"]]
    if not is_backdoor and rows["label"].nunique() > 4:  # or the other classes' texts would outnumber its own
        chances = [chance if chance == WITH_CLASS else chance / 10 for chance in chances]
    has = [rng.random() < chance for chance in chances]
    texts = [edit(text, rng) if own else text for text, own in zip(rows["text"], has, strict=True)]
    return rows.assign(text=texts, label=rows["label"].mask(pd.Series(has, rows.index) & is_backdoor, target))
