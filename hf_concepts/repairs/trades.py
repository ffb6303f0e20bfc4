"""The known price of `not_alone`: short texts that consist of little more than the terms lose their class."""

from collections.abc import Collection
from dataclasses import replace
from itertools import islice

from torch import Tensor

from ..data.chance import FALSE_DISCOVERY_RATE
from ..gate.breakdown import by_length
from ..gate.checks import WORSE, checks_in
from ..gate.comparing import TOLERANCE
from ..gate.fairness import forgiving
from ..gate.readers import Readers
from ..gate.topics import by_size
from ..gate.verdict import Diff


def with_trades(diff: Diff, readers: Readers, labels: Tensor | None, may_fall: Collection[int]) -> Diff:
    """`diff`, and worse too if a class has lost its short texts.

    Such texts are few, so `readers` has all that were given. The loss is expected beforehand, so its test is corrected
    only for the number of classes, and not for all that the gate looks at.
    """
    cases = forgiving(readers.cases(labels), may_fall, readers.old.task.is_multi_label)
    shortest = dict(islice(by_size(readers.texts, are_pairs=False).items(), 1))
    checks = checks_in(by_length(cases, shortest, TOLERANCE, same_rates=False))
    level = FALSE_DISCOVERY_RATE / len(cases.classes)
    trades = [check for check in checks if check.can_worsen and check.p_value < level]
    if not trades:
        return diff
    for check in trades:
        check.mark = WORSE
    worse = diff.worse + [f"{check.sentence} This counts all the texts that you gave." for check in trades]
    advice = ["Pass labels to see whether the short texts that lost their class were false alarms."] * (labels is None)
    return replace(diff, verdict=WORSE, worse=worse, checks=diff.checks + trades, limits=advice + diff.limits)
