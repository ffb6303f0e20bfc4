"""The few words that carry each text's decision, and what the real classifier says without them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..charts.style import percent
from ..classifier.classifier import Classifier
from ..classifier.gradients import word_gradients
from ..classifier.rewriting import Rewriter, is_readable
from ..classifier.tokens import unread_spans
from ..data.counts import whole_number
from ..network.anatomy import UnsupportedModelError, borrowed
from ..text.chats import Chat
from ..text.display import plain, signed
from ..text.edits import deleted
from ..text.markdown import markdown_signs
from ..text.pairs import Span, Text, alone, joined, open_parts, turn_at
from .search import NOTICED, Gradient, Search

MAX_CALLS = 15  # texts that a classifier with no gradient is sent for each text, itself among them
_FEWEST_CALLS = 6
QUOTED = 4  # pieces of evidence that a sentence names


class Answer(NamedTuple):
    """What the classifier says of a text: its decision, and the probability of the label explained, or the score."""

    decision: str
    value: float


@dataclass(frozen=True, kw_only=True)
class Mark:
    """A span, with the answer `without` it where that was measured.

    One that speaks against the decision and is outweighed has its `clause`, and the answer on that `alone`.
    """

    start: int
    end: int
    text: str
    without: Answer | None
    clause: str | None = None
    alone: Answer | None = None


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What real edits of one text showed.

    Attributes:
        label: The class explained. The decision is that the text has it, or that it has not.
        pivot: The average score or its threshold, for a regression head.
        threshold: That of the classifier, if it has one.
        marks, counter: The evidence, the strongest first, and what speaks against the decision.
        answer, without: The answers on the text, and once all of `marks` are deleted.
        enough: The answer on `marks` by themselves, where no deletion was found that changes the decision.
        empty: The answer on no words, where none was found and that gets the same decision.
        changes: Whether deleting `marks` changes the decision.
        cut_short: Whether the calls ran out while fewer words might have done.
        unformatted: The answer without the text's markdown, where that makes a difference.
        is_markdown: Whether that alone changes the decision. `marks` are then its signs.
    """

    text: Text
    label: str
    pivot: float | None
    threshold: float | dict[str, float] | None
    marks: list[Mark]
    counter: list[Mark]
    unread: list[Span]
    answer: Answer
    without: Answer
    enough: Answer | None
    empty: Answer | None
    changes: bool
    cut_short: bool
    unformatted: Answer | None
    is_markdown: bool

    def settled(self, class_at: Callable[[Mark], str | None]) -> "Evidence":
        """Less the outweighed marks whose concept is of the decision's own class: two faint signs give no side."""
        kept = [mark for mark in self.counter if mark.alone is None or class_at(mark) != self.answer.decision]
        return replace(self, counter=kept)

    def amount(self, answer: Answer) -> str:
        return percent(round(answer.value, 5)) if self.pivot is None else f"{answer.value:.3g}"

    def told(self, answer: Answer) -> str:
        """As in "attack (97.0%)" and "benign (attack: 4.0%)"; a score as it is."""
        if self.pivot is not None:
            return self.amount(answer)
        about = "" if answer.decision == self.label else f"{plain(self.label)}: "
        return f"{plain(answer.decision)} ({about}{self.amount(answer)})"

    @property
    def heading(self) -> str:
        """The answer on the text, with what it is set against."""
        if self.pivot is not None:
            mark = "average" if self.threshold is None else "threshold"
            return f"Score {self.amount(self.answer)} (the {mark} is {self.pivot:.3g})"
        cuts = self.threshold if isinstance(self.threshold, dict) else {}
        shown = {self.label: cuts[self.label]} if self.label in cuts else cuts
        listed = " and ".join(f"{100 * cut:.4g}% for {plain(name)}" for name, cut in list(shown.items())[:QUOTED])
        return self.told(self.answer) + (f", at a threshold of {listed}" if listed else "")

    def outcome(self, answer: Answer) -> str:
        """What an edit gives, as in "it is benign (attack: 4.0%)" and "the score is 0.4 (-1.7)"."""
        if self.pivot is None:
            return f"it is {self.told(answer)}"
        return f"the score is {self.amount(answer)} ({signed(answer.value - self.answer.value, is_score=True)})"

    def quoted(self, mark: Mark) -> str:
        """With its turn in a chat where several are open, and with its side in a pair if both have these words."""
        said, whole, own = f'"{plain(mark.text, 60)}"', joined(self.text), open_parts(self.text)
        if isinstance(self.text, Chat):
            turn = turn_at(self.text, mark.start)
            return said + f" in turn {turn + 1} ({plain(self.text.turns[turn].role, 20)})" * (len(own) > 1)
        side = "second" if turn_at(self.text, mark.start) else "first"
        is_on_both = len(own) > 1 and all(mark.text.casefold() in whole[low:high].casefold() for low, high in own)
        return said + f" in the {side} text" * is_on_both

    def listed(self, marks: Sequence[Mark]) -> list[str]:
        return [said + f" ({count} times)" * (count > 1) for said, count in Counter(map(self.quoted, marks)).items()]

    @property
    def sentence(self) -> str:
        """The finding, as in 'Without "prompt" it is benign (attack: 4.0%).'"""
        said = [] if self.is_markdown else self._of_words()
        if self.unformatted is not None:
            said.append(f"Without its markdown {self.outcome(self.unformatted)}.")
        return " ".join(said)

    def _of_words(self) -> list[str]:
        named = self.listed(self.marks)
        named = named if len(named) <= QUOTED else [*named[: QUOTED - 1], f"{len(named) - QUOTED + 1} more"]
        words = " and ".join(filter(None, [", ".join(named[:-1]), *named[-1:]]))
        if self.changes or (self.marks and self.pivot is not None):
            doubt = ["Fewer words may do: the search used up max_calls."] if self.cut_short else []
            return [f"Without {words} {self.outcome(self.without)}.", *doubt]
        if self.pivot is not None:
            return ["No few words were found that account for the score."]
        said = ["No deletion was found that changes the decision."]
        if self.enough is not None:
            said.append(f"With only {words} it is still {self.told(self.enough)}.")
        if self.empty is not None:
            said.append(f"An empty text is {self.told(self.empty)} too.")
        return said


def find_evidence(
    reader: Classifier | Rewriter, texts: Sequence[Text], label: int | None = None, max_calls: int = MAX_CALLS
) -> list[Evidence]:
    """Each text's evidence. The searches run side by side and share their batches.

    Args:
        reader: The classifier, or a `Rewriter` of it that knows some answers already.
        label: The class to explain; by default each text's likeliest.
    """
    rewriter = reader if isinstance(reader, Rewriter) else Rewriter(reader)
    searches = searched(rewriter, texts, label, affordable(rewriter.classifier, len(texts), max_calls))
    return [evidence_of(search, rewriter.classifier.classes) for search in searches]


def affordable(classifier: Classifier, n_texts: int, max_calls: int) -> int:
    """The calls for each text, within what is left of a function's `max_texts`."""
    share = max(_FEWEST_CALLS, classifier.texts_left / max(n_texts, 1))
    return int(min(whole_number("max_calls", max_calls, _FEWEST_CALLS), share))


def searched(rewriter: Rewriter, texts: Sequence[Text], label: int | None, max_calls: int) -> list[Search]:
    classifier = rewriter.classifier
    unread = [unread_spans(classifier.runner, text) for text in texts]

    def run(by_gradient: bool) -> list[Search]:
        searches = [
            Search(text, classifier.task, label, own, max_calls) for text, own in zip(texts, unread, strict=True)
        ]
        if classifier.runner.frame.fan > 1 or classifier.runner.rounding is not None:  # no gradient's pass tells these
            for search, logits in zip(searches, rewriter.logits(texts), strict=True):
                search.lead(logits)
        _run(rewriter, {search: search.run(by_gradient) for search in searches})
        return searches

    with borrowed(classifier.model):
        try:
            return run(classifier._is_differentiable)
        except UnsupportedModelError:
            return run(False)


def _run(rewriter: Rewriter, running: dict[Search, Any]) -> None:
    """Answer the requests of all the searches together, until none has any."""
    runner, answers = rewriter.classifier.runner, dict[Search, Any].fromkeys(running)
    while answers:
        requests = {}
        for search, answer in answers.items():
            try:
                requests[search] = running[search].send(answer)
            except StopIteration:
                continue
        asking = [search for search, request in requests.items() if isinstance(request, Gradient)]
        texts = [requests[search].text if is_readable(runner, requests[search].text) else "." for search in asking]
        labels, leads = [search.label for search in asking], [search.lead for search in asking]
        used = word_gradients(runner, rewriter.classifier.site, texts, labels, leads) if asking else []
        answers = dict(zip(asking, used, strict=True))
        reading = {search: request for search, request in requests.items() if search not in answers}
        logits = rewriter.logits([text for request in reading.values() for text in request])
        answers |= zip(reading, logits.split([len(request) for request in reading.values()]), strict=False)


def _sign(text: Text, span: Span) -> Mark:
    said = joined(text)[slice(*span)].rstrip()
    return Mark(start=span[0], end=span[0] + len(said), text=said, without=None)


def evidence_of(search: Search, classes: list[str]) -> Evidence:
    text, task, label = search.text, search.task, classes[search.label]

    def answer(read: Text) -> Answer:
        given = task.membership(search.seen[read][None])[0]
        if task.is_multi_label:
            return Answer(label if given[search.label] else f"not {label}", search.value(read))
        return Answer(classes[int(given.nonzero())], search.value(read))

    def mark(span: Span, clause: Span | None = None) -> Mark:
        edited, whole = deleted(text, [span]), joined(text)
        shown = {"clause": whole[slice(*clause)], "alone": answer(alone(text, clause))} if clause else dict[str, Any]()
        is_measured = edited in search.seen and (search.enough is None or span in dict(search.counter))
        without = answer(edited) if is_measured else None
        return Mark(start=span[0], end=span[1], text=whole[slice(*span)], without=without, **shown)

    marks, edited = [mark(span) for span in search.spans(search.chosen)], search.without(search.chosen)
    unformatted, is_markdown = None, False
    if search.unformatted is not None:
        is_markdown = not search.holds(search.unformatted)
        if is_markdown or abs(search.value(search.unformatted) - search.value(text)) > search.scaled(NOTICED):
            unformatted = answer(search.unformatted)
        if is_markdown:
            marks, edited = [_sign(text, span) for span in markdown_signs(text)], search.unformatted
    if all(own.without for own in marks):
        marks.sort(key=lambda own: float(search.lead(search.seen[deleted(text, [(own.start, own.end)])])))
    changes = not search.holds(edited)
    return Evidence(
        text=text,
        label=label,
        pivot=task.pivot if task.is_score else None,
        threshold=task.threshold(classes),
        marks=marks,
        counter=[mark(*own) for own in search.counter],
        unread=search.unread,
        answer=answer(text),
        without=answer(edited),
        enough=None if search.enough is None else answer(search.enough),
        empty=answer(search.blank)
        if not changes and search.blank in search.seen and search.holds(search.blank)
        else None,
        changes=changes,
        cut_short=search.cut_short,
        unformatted=unformatted,
        is_markdown=is_markdown,
    )
