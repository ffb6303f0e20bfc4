"""Reasons in clauses: what a clause is about, and which way it points. docs/reasons.md has the method."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import combinations

import torch
import torch.nn.functional as F
from scipy.cluster import hierarchy
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_mutual_info_score
from torch import Tensor, nn

from ...data.activations import Activations, Clauses
from ...data.task import Task
from ...network.autocast import without_autocast
from ..clusters import cluster, decision_groups, refine, share_out, typical_margin
from ..whitening import half_whitened
from .families import families

SHARPNESS = 8.0  # cosines are multiplied by this before concepts compete for a clause
NO_SUBJECT = 0.15  # the cosine at which "none of these" competes with them
MARGIN = 3.5  # logits are scaled so that the median clause is decided by this much, however saturated they are
SHARED_BELOW = 0.12  # classes share subjects if the subject tells less than this share of the class
BALANCED = 0.5  # and if the rarest direction is at least this common, beside the mean
# The numbers of concepts that are tried, and the mean stability that each takes: a long list is hard to read.
COUNTS = {30: 0.7, 40: 0.7, 60: 0.82, 90: 0.82, 140: 0.82}

_RUNS, _TRIAL_RUNS = 12, 5  # clusterings for a fit, and for trying a number of concepts
_RESAMPLED = 0.8  # the share of the clauses that each sees
_SOFTNESS, _SAME = 20.0, 0.99  # of two centres with that cosine, the later stays dead
_MAX_CLAUSES, _FEWEST_AXES, _LEADING_AXES = 20_000, 128, 64
_GRAIN_RUNS, _GRAIN_CONCEPTS = 2, 20  # for trying a grain
_TEXTS_PER_CONCEPT = 30  # the least, for a number of concepts above the first


def n_axes(n_concepts: int, fewest: int = _FEWEST_AXES) -> int:
    """The dimensions that subjects are told apart in, where the states are wide enough."""
    return min(256, max(fewest, 4 * n_concepts // 3))


class SubjectReader(nn.Module):
    """With p a clause's verdict when read alone, and s its subject, a unit vector:

        aⱼ = Σ over concept j's classes c of  p_c · softmax(SHARPNESS · s · centres)ⱼ

    where the softmax runs over the concepts of class c and "none of these". So aⱼ is the chance that the clause
    is concept j's. The subject is the pooled state, less what the verdict and the clause's length predict of it.
    """

    projection: Tensor
    offset: Tensor
    centres: Tensor
    classes: Tensor
    verdict_scale: Tensor
    verdict_bias: Tensor
    shares_subjects = False  # set by `learn`: whether each subject got a concept in each direction

    def __init__(self, width: int, n_outputs: int, task: Task, n_concepts: int, axes: int) -> None:
        super().__init__()
        self.task, axes = task, min(width, axes)
        n_verdicts = task.n_classes(n_outputs) + task.is_multi_label
        shapes = {
            "projection": (axes, width + n_outputs + n_verdicts + 3),
            "offset": (axes,),
            "centres": (n_concepts, axes),
            "classes": (n_concepts, n_verdicts),
            "verdict_scale": (1,),
            "verdict_bias": (n_verdicts,),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    @without_autocast()
    def forward(self, clauses: Clauses) -> Tensor:
        """Activations `[m, n_concepts]`, in float32 on the CPU."""
        projection, offset, centres, classes = (
            tensor.float().cpu() for tensor in (self.projection, self.offset, self.centres, self.classes)
        )
        verdicts = self.verdicts(clauses.logits)
        subjects = F.normalize(F.linear(self.inputs(clauses), projection, offset))
        claims = (SHARPNESS * (subjects @ centres.T - NO_SUBJECT)).exp()
        return claims * ((verdicts / (1 + claims @ classes)) @ classes.T)

    def verdicts(self, logits: Tensor) -> Tensor:
        """Softened probabilities `[m, classes]`. A multi-label head gets "no label" as a first class."""
        logits, bias = self.task.centre(logits) * self.verdict_scale.float().cpu(), self.verdict_bias.float().cpu()
        if not self.task.is_multi_label:
            return (self.task.centred.class_logits(logits) + bias).softmax(1)
        given = (logits + bias[1:]).sigmoid()
        return torch.cat([(1 - given).prod(1, keepdim=True), given], 1)

    def inputs(self, clauses: Clauses) -> Tensor:
        """The pooled direction, and after it what the subject must not depend on."""
        tokens = clauses.sizes.float().clamp(min=1)
        # Words that a tokenizer cuts into pieces look alike, whatever they mean.
        whole = clauses.n_pieces / tokens
        form = torch.stack([tokens.log(), tokens.rsqrt(), whole.clamp(max=1)], 1)
        return torch.cat([F.normalize(clauses.pooled), clauses.logits, self.verdicts(clauses.logits), form], 1)

    @torch.no_grad()
    def learn(self, data: Activations, generator: torch.Generator, n_runs: int = _RUNS) -> list[float]:
        """Fit to the clauses of `data`. Returns each concept's overlap with its match in the other runs."""
        points, groups, logits = self.learn_space(data)
        count = min(len(self.centres), len(points))  # with fewer distinct clauses, the other concepts stay dead
        found = _concepts(points, groups, logits, _are_shared(data, points, groups), count, _Runs(n_runs, generator))
        twins = (found.centres @ found.centres.T > _SAME) & (found.classes @ found.classes.T > 0)
        self.centres[:count], self.classes[:count] = found.centres, found.classes * ~twins.tril(-1).any(1, keepdim=True)
        self.shares_subjects = found.is_shared
        return found.stability.tolist() + [0.0] * (len(self.centres) - count)

    @torch.no_grad()
    def learn_space(self, data: Activations) -> tuple[Tensor, Tensor, Tensor]:
        """Fit the verdicts and the projection. Returns the distinct clauses' subjects, classes and log verdicts."""
        assert data.clauses is not None
        first = {(text.casefold(), *row): i for i, (text, row) in enumerate(_keyed(data.clauses))}
        clauses = data.clauses.chosen(torch.tensor(list(first.values())[:_MAX_CLAUSES], dtype=torch.long))
        if len(clauses) < 2:
            raise ValueError("The texts all say the same, so there is nothing to find. Pass more varied texts.")
        self.verdict_scale.fill_(MARGIN / typical_margin(self.task, clauses.logits))
        self._balance(clauses.logits, decision_groups(self.task, data.logits))
        inputs, width = self.inputs(clauses), clauses.pooled.shape[1]
        verdicts = self.verdicts(clauses.logits)
        groups = self._groups(verdicts)
        if _has_words(data):  # a family is one point, so no clustering can cut it up
            family = families(clauses.texts, inputs[:, :width])
            inputs = _averaged(inputs, zip(groups.tolist(), family.tolist(), strict=True))
            projection, centre = _word_axes(inputs, width, len(self.offset))
        else:
            projection, centre = _subject_axes(inputs[:, :width], inputs[:, width:], len(self.offset)), inputs.mean(0)
        self.projection.copy_(projection)
        self.offset.copy_(-projection @ centre)
        points = F.normalize((inputs - centre) @ projection.T)
        # One wording in many contexts weighs more, as a footer should, and is still one thing.
        said = zip(groups.tolist(), map(str.casefold, clauses.texts), clauses.sizes.tolist(), strict=True)
        return F.normalize(_averaged(points, said)), groups, verdicts.clamp(min=1e-6).log()

    def _groups(self, verdicts: Tensor) -> Tensor:
        return (
            decision_groups(self.task.centred, verdicts[:, 1:] - 0.5)
            if self.task.is_multi_label
            else verdicts.argmax(1)
        )

    def _balance(self, logits: Tensor, of_texts: Tensor) -> None:
        """Favour a class that whole texts get and clauses alone seldom do, until it has a third of its share."""
        wanted = of_texts.bincount(minlength=len(self.verdict_bias)) / len(of_texts) / 3
        for _ in range(100):
            shares = self._groups(self.verdicts(logits)).bincount(minlength=len(wanted)) / len(logits)
            if not (starved := shares < wanted).any():
                break
            self.verdict_bias += 0.2 * starved.to(self.verdict_bias)


def _averaged(values: Tensor, keys: Iterable[Hashable]) -> Tensor:
    """Each row replaced by the mean of the rows that have its key."""
    known: dict[Hashable, int] = {}
    same = torch.tensor([known.setdefault(key, len(known)) for key in keys])
    sums = values.new_zeros(len(known), values.shape[1]).index_add(0, same, values)
    return (sums / same.bincount()[:, None])[same]


def _keyed(clauses: Clauses) -> list[tuple[str, list[float]]]:
    """A clause of a pair is another clause beside another text, which its logits tell."""
    return list(zip(clauses.texts, clauses.logits[:, :2].round(decimals=2).tolist(), strict=True))


def _subject_axes(states: Tensor, others: Tensor, count: int) -> Tensor:
    """The map `[count, d + others]` to the leading, half-whitened components of what `others` leave of `states`."""
    states, others = states - states.mean(0), (others - others.mean(0)).double()
    spread = others.std(0).clamp(min=1e-6)
    scaled = others / spread
    gram = scaled.T @ scaled + 1e-3 * len(scaled) * torch.eye(len(spread))
    weights = (torch.linalg.solve(gram, (scaled.T.float() @ states).double()) / spread[:, None]).float()
    axes = half_whitened(states - others.float() @ weights, count)
    axes = F.pad(axes, (0, 0, 0, count - len(axes)))
    return torch.cat([axes, -axes @ weights.T], 1)


def _word_axes(inputs: Tensor, width: int, count: int) -> tuple[Tensor, Tensor]:
    """The same map for words, and their centre. Nothing is regressed out, since a word is its own verdict."""
    distinct = inputs.unique(dim=0)
    centre = distinct.mean(0)
    # Few families span few axes. Whitening any more would blow up what sets a family's members apart.
    axes = half_whitened((inputs - centre)[:, :width], max(1, min(count, len(distinct) - 1)))
    return F.pad(axes, (0, inputs.shape[1] - width, 0, count - len(axes))), centre


def _blank_reader(data: Activations, count: int) -> SubjectReader:
    assert data.clauses is not None
    return SubjectReader(data.clauses.pooled.shape[1], data.logits.shape[1], data.task, count, n_axes(count))


def trial_reader(data: Activations) -> SubjectReader:
    """A quick fit, to see what kind of concepts the spans of `data` give. No option and no seed changes it."""
    reader = _blank_reader(data, max(_GRAIN_CONCEPTS, len(decision_groups(data.task, data.logits).unique())))
    reader.learn(data, torch.Generator().manual_seed(0), _GRAIN_RUNS)
    return reader


def choose_count(data: Activations, least: int) -> int:
    """The largest number of concepts, from `least` up, at which they still come back from run to run."""
    if len(data) < _TEXTS_PER_CONCEPT * min(COUNTS):
        return least
    runs = _Runs(_TRIAL_RUNS, torch.Generator().manual_seed(0))  # it belongs to the data, not to a fit's seed
    points, groups, logits = _blank_reader(data, max(least, *COUNTS)).learn_space(data)
    best, shared = least, _are_shared(data, points, groups)
    for count in (count for count in COUNTS if least < count <= min(len(points), len(data)) / _TEXTS_PER_CONCEPT):
        subjects = F.normalize(points[:, : n_axes(count)])
        stability = _concepts(subjects, groups, logits, shared, count, runs).stability.mean()
        if stability < COUNTS[count] - 0.05:
            break
        best = count if stability >= COUNTS[count] else best
    return best


@dataclass(frozen=True)
class _Runs:
    count: int
    generator: torch.Generator

    def shuffled(self, rows: Tensor) -> Tensor:
        return rows[torch.randperm(len(rows), generator=self.generator)]


@dataclass(frozen=True)
class _Found:
    centres: Tensor  # [concepts, axes]
    classes: Tensor  # [concepts, verdicts]
    stability: Tensor
    is_shared: bool = False


def _has_words(data: Activations) -> bool:
    return data.clauses is not None and data.clauses.finder is not None and data.clauses.finder.settings.grain == "word"


def _are_shared(data: Activations, points: Tensor, groups: Tensor) -> bool:
    """Whether the classes speak of the same subjects, as "service" is both praised and blamed."""
    if _has_words(data):
        return False  # one word cannot be both a subject and what is said of it
    points, groups = points[:4000, :_LEADING_AXES], groups[:4000]
    count = min(max(20, 5 * len(groups.unique())), 100, len(points))
    clusters = (points @ cluster(F.normalize(points), count).T).argmax(1)
    return bool(adjusted_mutual_info_score(groups.numpy(), clusters.numpy(), average_method="min") < SHARED_BELOW)


def _concepts(points: Tensor, groups: Tensor, logits: Tensor, shared: bool, count: int, runs: _Runs) -> _Found:
    """Subjects that every class shares or, where they do not or one is rare, each class's own."""
    if shared and (n_present := len(groups.unique())) > 1 and count >= 4:
        directions = _directions(groups, logits, min(n_present, max(2, count // 10)))
        if (sizes := directions.T[groups].sum(0)).min() >= BALANCED * sizes.mean():
            return _shared(points, groups, directions, count, runs)
    parts = []
    for group, share in enumerate(share_out(groups.bincount(), count).tolist()):
        if share:
            centres, stability = _subjects(points[groups == group], share, runs)
            parts.append((centres, F.one_hot(torch.tensor([group] * share), logits.shape[1]).float(), stability))
    centres, classes, stability = map(torch.cat, zip(*parts, strict=True))
    return _Found(centres, classes, stability)


def _directions(groups: Tensor, logits: Tensor, count: int) -> Tensor:
    """`[count, classes]`: classes that rise together, as one star and two do, are one direction."""
    present = groups.unique()
    together = hierarchy.linkage(F.normalize((logits - logits.mean(0))[:, present].T).numpy(), "ward")
    direction = torch.from_numpy(hierarchy.cut_tree(together, count)[:, 0]).long()
    return torch.zeros(count, logits.shape[1]).index_put_((direction, present), torch.tensor(1.0))


def _shared(points: Tensor, groups: Tensor, directions: Tensor, count: int, runs: _Runs) -> _Found:
    """Each subject in each direction."""
    n_directions = len(directions)
    centres, stability = _subjects(points, math.ceil(count / n_directions), runs)
    sizes = F.one_hot((points @ centres.T).argmax(1), len(centres)).float().T @ directions.T[groups]
    kept = sizes.flatten().argsort(descending=True, stable=True)[:count].sort().values
    subject, direction = kept // n_directions, kept % n_directions
    own = centres[subject]
    for index in direction.unique():  # what is praised in a subject is not quite what is blamed
        own[direction == index] = refine(points[directions[index, groups] > 0], own[direction == index], 3)
    return _Found(own, directions[direction], stability[subject], is_shared=True)


def _subjects(points: Tensor, count: int, runs: _Runs) -> tuple[Tensor, Tensor]:
    """What several clusterings agree on, largest cluster first, and how well each comes back from one to the next."""
    size = max(min(len(points), 2 * count), min(int(_RESAMPLED * len(points)), max(5000, 100 * count)))
    found = [cluster(runs.shuffled(points)[:size], count) for _ in range(runs.count)]
    agreed = cluster(runs.shuffled(torch.cat(found)), count)
    for _ in range(6 * runs.count):  # soft assignments have far fewer resting places than hard ones
        agreed = F.normalize((_SOFTNESS * points @ agreed.T).softmax(1).T @ points + 1e-6 * agreed)
    agreed = refine(points, agreed, 5)
    ours = (points @ agreed.T).argmax(1)
    theirs = [_renumbered((points @ centres.T).argmax(1), ours, count) for centres in found]
    # Run against run, since each has had a say in what they agree on.
    stability = torch.stack([_overlaps(*two, count).diagonal() for two in combinations(theirs, 2)]).mean(0)
    order = ours.bincount(minlength=count).argsort(descending=True, stable=True)
    return agreed[order], stability[order]


def _renumbered(clusters: Tensor, like: Tensor, count: int) -> Tensor:
    return torch.from_numpy(linear_sum_assignment(_overlaps(clusters, like, count).numpy(), maximize=True)[1])[clusters]


def _overlaps(first: Tensor, second: Tensor, count: int) -> Tensor:
    """Dice's coefficient between the clusters of two assignments, `[count, count]`."""
    both = (first * count + second).bincount(minlength=count**2).view(count, count)
    return 2 * both / (both.sum(1, keepdim=True) + both.sum(0)).clamp(min=1)
