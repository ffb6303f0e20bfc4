"""Scoring a concept model on texts that it was not fitted on."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from ..classifier.classifier import Classifier
from ..data.activations import Activations
from ..data.arrays import Array
from ..data.brief import SafeFrame
from ..data.duplicates import row_groups
from ..data.intervals import effective_counts, share_interval
from ..data.task import is_labelled
from ..data.things import Table, known_things
from ..modeling.model import ConceptModel
from ..modeling.reading import Reading, check_states
from ..modeling.scaling import Code, TailLike, bind_tail
from ..modeling.storage.headline import HEADLINE
from ..modeling.thresholds import members
from ..network.frames import caveat
from .ablation import Effects, ablate, random_split
from .evaluation import COLUMNS, EFFECTS, GLOBAL_EFFECTS, Evaluation
from .listed import listed_scores
from .match import matches
from .similarity import Encoder, concept_sim, embed, encoder_name, pair_sums, sentence_sim, unit_rows

_RESAMPLES = 200
_SAME_SPACE = 0.9  # a mean cosine; that between the embeddings of unrelated encoders is about 0


def score(
    model: ConceptModel,
    activations: Activations,
    tail: TailLike | None = None,
    encoder: Encoder | None = None,
    *,
    context: bool = True,
    seed: int = 0,
    truth: Table | None = None,
) -> Evaluation:
    """Score `model` on `activations`, which should be held out from its fit. A poor fit warns.

    Args:
        tail: The `Classifier`, or a function from states `[n, d]` to logits.
        encoder: The sentence encoder behind ConceptSim: a name, a `SentenceTransformer`, a function of a
            list of texts, or ready embeddings. None means all-MiniLM-L6-v2, and False skips those scores.
        context: Run later blocks with each text's real context. False runs the state as a sequence of
            one token, as the paper's tables do; `identity_recovery` then shows what that alone costs.
        seed: For the control and the intervals.
        truth: A table with a row for each text, of things known about it: a Boolean column is one thing, and any
            other is one for each value. It adds `match`, and the control's is that of the class probabilities.
            With `truth`, `tail` may be left out, and the scores that need it are then None.
    """
    check_states(model, activations)
    found = None if truth is None else _matches(model, activations, tail, truth)
    if found is not None and tail is None:
        names = {"name": model.concepts.names, "label": [concept.label for concept in model.concepts]}
        unmeasured = dict.fromkeys(HEADLINE)
        frame = SafeFrame(names).rename_axis("index").reindex(columns=list(COLUMNS))
        return Evaluation(unmeasured, unmeasured, frame, len(activations)).with_matches(found)
    bound = bind_tail(tail, activations, context)
    embeddings = embeddings_for(activations, encoder, tail.device if isinstance(tail, Classifier) else None)
    if embeddings is not None and _are_the_states(embeddings, activations.hidden):
        warnings.warn(
            "The sentence encoder also gives the classifier its states, so ConceptSim would be too high, and is left "
            "out. Name another as `encoder`, such as 'sentence-transformers/all-mpnet-base-v2'.",
            stacklevel=2,
        )
        embeddings = None
    codes = [
        Code.of(model, activations.hidden),
        random_split(activations, model.config.n_concepts, seed),
    ]
    effects = ablate(codes, activations, bound, expect_exact=context)
    ours, control = (_measure(*pair, activations, embeddings) for pair in zip(codes, effects, strict=True))
    spread = _intervals(effects[0], ours.member, embeddings, row_groups(activations), seed)
    names = SafeFrame([(c.name, c.label) for c in model.concepts], columns=["name", "label"])
    evaluation = Evaluation(
        summary=ours.summary,
        control=control.summary,
        per_concept=pd.concat([names, ours.per_concept], axis=1).rename_axis("index")[list(COLUMNS)],
        n_texts=len(activations),
        intervals={name: bounds for name, bounds in spread.items() if ours.summary[name] is not None},
        sentencesim=ours.sentencesim,
        control_sentencesim=control.sentencesim,
        encoder=None if embeddings is None else encoder_name(encoder),
    )
    if model.of_spans is not None and isinstance(tail, Classifier) and activations.texts is not None:
        evaluation = evaluation.with_listed(*listed_scores(Reading(model, activations, tail), seed))
    if not model.is_defined:  # a user's few concepts are not meant to cover the decision
        if evaluation.n_edited:
            problems = _listed_problems(evaluation)
        else:
            problems = _problems(ours.summary, control.summary, spread, model.config.n_concepts, activations)
        evaluation = replace(evaluation, problems=problems)
    for problem in evaluation.problems:
        warnings.warn(problem, stacklevel=2)
    return evaluation if found is None else evaluation.with_matches(found)


def _matches(model: ConceptModel, data: Activations, tail: Any, truth: Any) -> pd.DataFrame:
    things, state = known_things(truth, len(data)), model.encode_all(data.hidden)
    can_read = Reading(model, data).is_read or (isinstance(tail, Classifier) and data.texts is not None)
    if blind := model.of_spans is not None and not can_read:
        warnings.warn("Without the texts and tail=classifier, `match` is that of the sentence state.", stacklevel=3)
    codes = state if blind else torch.from_numpy(Reading(model, data, tail).codes)
    found = matches(
        things, {"match": codes, "state_match": state, "probabilities": data.task.probabilities(data.logits.double())}
    )
    return found.assign(concept=[model.concepts[index].name for index in found["concept"]])


def embeddings_for(data: Activations, encoder: Any, device: Any = None) -> Array | None:
    """Unit embeddings of the texts, for any `encoder` that `score` takes."""
    if isinstance(encoder, np.ndarray | Tensor | list):
        return unit_rows(encoder, len(data))
    return None if encoder is False or data.texts is None else embed(data.texts, encoder, device)


def _are_the_states(embeddings: Array, hidden: Tensor) -> bool:
    """Whether each text's embedding points where its state does. Either may be cut to fewer dimensions."""
    width = min(embeddings.shape[1], hidden.shape[1])
    ours, theirs = torch.tensor(embeddings[:256, :width]).float(), hidden[:256, :width].float().cpu()
    return bool(torch.cosine_similarity(ours, theirs).mean() > _SAME_SPACE)


@dataclass(frozen=True)
class _Measured:
    summary: dict[str, Any]
    per_concept: pd.DataFrame
    member: Array
    sentencesim: list[float | None] | None


def _measure(code: Code, effects: Effects, data: Activations, embeddings: Array | None) -> _Measured:
    values = code.values.numpy()
    member, breaks = members(values)
    similarity = {} if embeddings is None else concept_sim(values, embeddings)
    frame = _per_concept(code, effects, data)
    frame["conceptsim"] = np.array(similarity.get("per_concept", [None] * len(frame)), dtype=float)
    frame["n_members"], frame["threshold"] = member.sum(0), np.array(breaks, dtype=float)
    mean = sum(chunk.double().sum(0) for chunk in data.hidden.split(4096)) / len(data)
    variance = sum(float((chunk - mean).square().sum()) for chunk in data.hidden.split(4096))
    averaged = [*EFFECTS, *GLOBAL_EFFECTS, "activation_rate"]
    means = frame.loc[frame["alive"], averaged].mean()
    summary = {
        "recovery_accuracy": float(effects.recovered.double().mean()),
        **{name: None if np.isnan(value) else float(value) for name, value in means.items()},
        "conceptsim": similarity.get("conceptsim"),
        "std_conceptsim": similarity.get("std_conceptsim"),
        "concepts_per_text": len(effects.pair_row) / len(data),
        "variance_explained": 1 - float(effects.squared_error.sum()) / variance if variance else None,
        "coverage": float(member.any(1).mean()),
        "n_alive": int(frame["alive"].sum()),
        "identity_recovery": float(effects.intact.double().mean()),
    }
    return _Measured(summary, frame, member, None if embeddings is None else sentence_sim(values, embeddings))


def _per_concept(code: Code, effects: Effects, data: Activations) -> pd.DataFrame:
    """Each effect over the texts where a concept is active, and (global) over all. 0/0 leaves NaN."""

    def total(values: Tensor) -> Tensor:
        return torch.zeros(code.values.shape[1], dtype=torch.float64).index_add_(
            0, effects.pair_concept, values.double()
        )

    active = code.active.sum(0)
    labelled = torch.zeros(len(data), dtype=torch.bool) if data.labels is None else is_labelled(data.labels)
    sums = [total(effects.flip), total(effects.live_flip), total(effects.tvd), total(effects.gain).abs()]
    among = [(active, len(data))] * 3 + [(total(labelled[effects.pair_row]), labelled.sum())]
    columns = {"alive": active > 0, "activation_rate": active.double() / len(data)}
    for name, value, (conditional, everywhere) in zip(EFFECTS, sums, among, strict=True):
        columns |= {name: value / conditional, f"global_{name}": value / everywhere}
    frame = pd.DataFrame({name: column.numpy() for name, column in columns.items()})
    if caveat(data.source):  # an edit of such a state says nothing of the classifier
        frame[[*EFFECTS, *GLOBAL_EFFECTS]] = np.nan
    return frame


def _intervals(
    effects: Effects, member: Array, embeddings: Array | None, groups: Array, seed: int
) -> dict[str, list[float]]:
    """95% intervals, by a percentile bootstrap over the distinct texts with each concept's break held fixed."""
    n, n_concepts, rng = groups.max() + 1, member.shape[1], np.random.default_rng(seed)
    rows, concepts = effects.pair_row.numpy(), effects.pair_concept.numpy()
    flips = {"flip_rate": effects.flip.numpy(), "live_flip_rate": effects.live_flip.numpy()}
    members = sparse.csc_array(member, dtype=np.float64)
    copies = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups))))) @ members
    twins = copies.multiply(copies) - copies  # each text's pairs with its own repeats, by concept
    draws: dict[str, list[float]] = {"flip_rate": [], "live_flip_rate": [], "conceptsim": []}
    for _ in range(_RESAMPLES):
        drawn = np.bincount(rng.integers(n, size=n), minlength=n)
        times = drawn[groups]
        active = np.bincount(concepts, times[rows], n_concepts)
        for name, flipped in flips.items():
            if active.any():
                counts = np.bincount(concepts, times[rows] * flipped, n_concepts)
                draws[name].append((counts[active > 0] / active[active > 0]).mean())
        if embeddings is not None:
            # A text that is drawn twice is not paired with itself.
            totals, pairs = pair_sums(sparse.csc_array(members.multiply(times[:, None])), embeddings)
            extra = (twins.T @ (drawn**2 - drawn)).sum()
            if pairs.any():
                draws["conceptsim"].append((totals.sum() - extra) / (pairs.sum() - extra))
    found = {name: np.quantile(values, [0.025, 0.975]).tolist() for name, values in draws.items() if values}
    return {"recovery_accuracy": share_interval(*effective_counts(effects.recovered, groups))} | found


def _listed_problems(scores: Evaluation) -> list[str]:
    """The state's scores judge only an estimate of concepts that are read from spans, so they raise none."""
    ours, control = scores.summary["span_effect"], scores.control["span_effect"]
    if scores.beats_chance:
        return []
    return [
        f"Deleting a text's leading concept does not clearly do more than deleting random words ({ours:.3f} against "
        f"{control:.3f}), so the list may miss what the classifier uses. Use more texts, or try another `grain`."
    ]


def _problems(
    ours: dict[str, Any],
    control: dict[str, Any],
    spread: dict[str, list[float]],
    n_concepts: int,
    data: Activations,
) -> list[str]:
    problems = []
    commonest = float(data.task.groups(data.logits).bincount().max()) / len(data)
    recovery = ours["recovery_accuracy"]
    if ours["n_alive"] < 0.8 * n_concepts:
        problems.append(
            f"Only {ours['n_alive']} of {n_concepts} concepts are active on the scored texts. Ask for fewer "
            "concepts, or fit on more texts."
        )
    if recovery < 0.9 or (commonest < 1 and recovery <= commonest):
        problems.append(
            f"The concepts recover {recovery:.0%} of the decisions, and always giving the commonest recovers "
            f"{commonest:.0%}: they miss much of what the classifier uses. Try a later layer, more "
            "concepts or more texts."
        )
    if (ours["variance_explained"] or 0) < 0:
        problems.append(
            "The concepts rebuild the states worse than their mean does, so removing one is a large, unnatural "
            "edit. Use method='classifsae' with its default preset, or fit on more texts."
        )
    if (
        "conceptsim" in spread
        and control["conceptsim"] is not None
        and spread["conceptsim"][0] <= control["conceptsim"]
    ):
        problems.append(
            f"The concepts are not clearly more coherent than a random split of each class (ConceptSim "
            f"{ours['conceptsim']:.3f} against {control['conceptsim']:.3f}), so do not read much into their names. "
            "Use more texts, or try an earlier layer."
        )
    return problems
