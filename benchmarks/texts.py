"""Whether cutting and editing a text take time in proportion to its length, on the texts that are worst for each.

    python benchmarks/texts.py

Each figure is the time for 400,000 characters over that for 100,000, so 4 is linear.
"""

from functools import partial

from timing import record, seconds

from hf_concepts.text.clauses import clauses
from hf_concepts.text.edits import deleted
from hf_concepts.text.words import words

UNITS = [
    "It was good, but slow. ",
    "word ",
    " ",
    ".",
    ", ",
    "a",
    "服务很好",
    "<a ",
    "http://",
    "a-",
    "but ",
    "\u0301",
    "1,",
]


def work(text):
    for spans in (words(text), clauses(text)):
        deleted(text, spans[::2])
        deleted(text, spans[1::2])


def growth(unit):
    small, large = (min(seconds(partial(work, unit * (n // len(unit)))) for _ in range(3)) for n in (100_000, 400_000))
    return round(large / small, 1)


if __name__ == "__main__":
    record("texts", {unit: growth(unit) for unit in UNITS})
