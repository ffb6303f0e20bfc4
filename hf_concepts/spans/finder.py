"""From a pass's tokens to spans with states, with no text and no further pass. docs/reasons.md has the method."""

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
import xxhash
from torch import Tensor, nn

from ..classifier.passages import word_weight
from ..data.activations import Clauses
from ..network.autocast import without_autocast
from ..text.words import n_rough_pieces
from .spelling import SEPARATOR, Side, Spelling

GRAINS = ("clause", "word")
# Stored checkpoints were fitted with these, so none may change.
USE_POWER = 0.25  # of a token's use, in its weight within a span: more would lose the subject
STRONG, NEAR_TOP, MOST_WORDS = 1.6, 0.6, 4  # a word is a span at this use, beside the text's mean and its strongest
PLACES = 64  # from here on, tokens count as being in one place
CORE = 0.7  # of a lone clause's use, that its span holds


@dataclass(frozen=True)
class FinderSettings:
    """What a config keeps of a `SpanFinder`.

    Attributes:
        width, n_blocks: Of the blocks up to the site.
        n_bytes, frame: The size of the stored vocabulary, and the frame of its `Spelling`.
        grain: Whether a span is a "clause" or a "word".
        last_side: Whether only the second text of a pair has spans, as where it is scored against a query.
        all_emoji: That of its `Spelling`. A checkpoint that does not say was fitted without.
    """

    width: int
    n_blocks: int
    n_bytes: int
    frame: list[list[int]]
    grain: str
    last_side: bool
    all_emoji: bool = False


class Cut(NamedTuple):
    """A span's `tokens`. Its state is read from all of `context`, which is its clause or the span itself."""

    side: Side
    tokens: range
    context: range


class SpanFinder(nn.Module):
    """With x a token's states in the pass, how much the classifier uses it is  u = exp(use · x),  of mean 1 in a text.

    A span's state is the mean of x weighed by u, less what a token has by its place alone,
     and its logits, had it been read alone, are linear in that.
    """

    vocabulary: Tensor
    by_place: Tensor
    use: Tensor
    verdict: Tensor
    verdict_bias: Tensor

    def __init__(self, settings: FinderSettings, n_outputs: int) -> None:
        super().__init__()
        self.settings, size = settings, 2 * settings.width
        self.fitted_on: tuple[object, ...] = ()  # not stored: it saves a second fit in the same run
        self.register_buffer("vocabulary", torch.zeros(settings.n_bytes, dtype=torch.uint8))
        shapes = {
            "by_place": (PLACES, size),
            "use": (size,),
            "verdict": (n_outputs, size),
            "verdict_bias": (n_outputs,),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    @cached_property
    def spelling(self) -> Spelling:
        pieces = self.vocabulary.cpu().numpy().tobytes().decode(errors="replace").split(SEPARATOR)
        return Spelling(pieces, self.settings.frame, self.settings.all_emoji)

    @property
    def key(self) -> str:
        """What finders share that find the same spans."""
        settings = {name: value for name, value in vars(self.settings).items() if value or name != "all_emoji"}
        digest = xxhash.xxh3_128(json.dumps(settings, sort_keys=True).encode())
        for values in (self.by_place, self.use, self.verdict, self.verdict_bias):
            digest.update(values.float().cpu().numpy().tobytes())
        return digest.hexdigest()

    def forward(self, ids: list[list[int]], states: Tensor) -> Clauses:
        """The spans of a batch. Their `spans` count in tokens, and their `texts` are as the tokens spell them.

        Args:
            ids: Each input, without padding.
            states: As `Gathered.of_tokens` gives them, with any padding on the right.
        """
        return self.of_sides([self.spelling.sides(row) for row in ids], states)

    def of_sides(self, sides: list[list[Side]], states: Tensor) -> Clauses:
        """The same, for inputs that are spelt already."""
        with without_autocast():
            cuts, pooled = self.pool(sides, states)
            logits = F.linear(pooled, self.verdict.float().cpu(), self.verdict_bias.float().cpu())
        # The last block has traded most of the subject for the label.
        last = pooled[:, self.settings.width :] / max(2, self.settings.n_blocks)
        return Clauses(
            rows=torch.tensor([row for row, _ in cuts], dtype=torch.long),
            spans=torch.tensor([(c.tokens.start, c.tokens.stop) for _, c in cuts], dtype=torch.long).view(-1, 2),
            texts=["".join(cut.side.spelt(cut.tokens)).strip() for _, cut in cuts],
            sizes=torch.tensor([float(len(cut.context)) for _, cut in cuts]),
            hidden=pooled[:, :0],
            pooled=pooled[:, : self.settings.width] - last,
            logits=logits,
            n_pieces=torch.tensor([float(n_rough_pieces("".join(c.side.spelt(c.context)))) for _, c in cuts]),
        )

    def pool(self, sides: list[list[Side]], states: Tensor) -> tuple[list[tuple[int, Cut]], Tensor]:
        """Each span with its row, and their states `[m, 2 × width]` on the CPU."""
        logs = (states @ self.use.to(states)).cpu()
        states = states - self.by_place.to(states)[torch.arange(states.shape[1]).clamp(max=PLACES - 1)]
        cuts, pooled = [], [states.new_zeros(0, states.shape[2])]
        for row, own in enumerate(sides):
            own = own[-1:] if self.settings.last_side else own
            if not (tokens := [token for side in own for token in side.tokens]):
                continue
            use = (logs[row] - logs[row, tokens].logsumexp(0)).clamp(-30, 0).exp() * len(tokens)
            found = (_words if self.settings.grain == "word" else _clauses)(own, use.tolist())
            weights = torch.zeros(len(found), len(use))
            for place, (side, _, context) in enumerate(found):
                words = pairwise(["", *(piece.strip().lower() for piece in side.spelt(context))])
                weights[place, context.start : context.stop] = torch.tensor([word_weight(*two) for two in words])
            pooled.append(F.normalize(weights * use**USE_POWER, p=1).to(states) @ states[row])
            cuts += [(row, cut) for cut in found]
        return cuts, torch.cat(pooled).cpu()


def _clauses(sides: list[Side], use: list[float]) -> list[Cut]:
    """Every clause. One that is all of its side has only its `_core` for a span."""
    return [
        Cut(side, clause if len(side.clauses) > 1 else _core(side, use) or clause, clause)
        for side in sides
        for clause in side.clauses
    ]


def _core(side: Side, use: list[float]) -> range | None:
    """The shortest run of words, short of all, that holds most of the use."""
    shares = [max(use[word.start : word.stop]) ** 2 for word in side.words]
    first, last, left = 0, len(shares), sum(shares)
    if last < 2:
        return None
    while True:
        lightest = first if shares[first] < shares[last - 1] else last - 1
        left -= shares[lightest]
        if last - first < len(shares) and left < CORE * sum(shares):
            return range(side.words[first].start, side.words[last - 1].stop)
        first, last = (first + 1, last) if lightest == first else (first, last - 1)
        if last - first == 1:
            return side.words[first]


def _words(sides: list[Side], use: list[float]) -> list[Cut]:
    """The strongest word, and a few more that are nearly as strong."""
    words = [(max(use[word.start : word.stop]), Cut(side, word, word)) for side in sides for word in side.words]
    ranked = sorted(words, key=lambda word: -word[0])[:MOST_WORDS]
    kept = ranked[:1] + [word for word in ranked[1:] if word[0] >= max(STRONG, NEAR_TOP * ranked[0][0])]
    return sorted((cut for _, cut in kept), key=lambda cut: cut.tokens.start)


def key_of(finder: SpanFinder | None) -> str | None:
    return None if finder is None else finder.key


def checked_settings(values: dict[str, Any]) -> FinderSettings:
    """The settings in a config, which may be a stranger's."""
    try:
        settings = FinderSettings(**values)
        sizes = [
            settings.width,
            settings.n_blocks - 1,
            settings.n_bytes,
            *(token for part in settings.frame for token in part),
        ]
        if settings.grain in GRAINS and len(settings.frame) >= 2 and all(type(n) is int and n >= 0 for n in sizes):
            return settings
    except TypeError:
        pass
    raise ValueError(f"finder is {values!r:.100}, which no fit wrote. Save or download the checkpoint again.")
