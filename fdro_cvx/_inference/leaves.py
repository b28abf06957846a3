"""What cross-validation adds about the policy of the whole log: how steady it is, and what each of its leaves gains."""

from typing import Any

import numpy as np

from .._core.arrays import Floats
from .._policies.rule import Rule
from .._rewards.layout import Layout
from .._worst_case.problem import NO_SHIFT
from .intervals.confidence import Intervals
from .intervals.estimator import Contrast, Estimate, Estimator

# Each leaf takes a pass over the rows, so only the largest are measured.
_MOST_LEAVES = 32


def stability(whole: Rule, rules: list[Rule], tables: Floats, layout: Layout) -> dict[str, Any]:
    """How far each fold's rule, with its table, agrees with the rule that was learned from the ``whole`` log."""
    shared = np.minimum(tables, whole.probabilities(layout.contexts)).sum(axis=2)
    figures: dict[str, Any] = {"fold_agreement": shared @ layout.context_probability}
    if whole.leaves(layout.contexts):
        figures["fold_same_splits"] = [rule.questions() == whole.questions() for rule in rules]
    return figures


def leaf_figures(
    rule: Rule, baseline: Contrast, estimator: Estimator, intervals: Intervals
) -> dict[str, Any]:
    """Each leaf's share, and its gain over the baseline with no shift. A rule without leaves has no figures.

    These rows chose the leaves, so the gains are optimistic. A leaf that was not measured has NaN.
    """
    layout = estimator.layout
    if not (leaves := rule.leaves(layout.contexts)):
        return {}
    change = (Contrast(rule.probabilities(layout.contexts)[None]) - baseline).tables
    share = np.array([layout.context_probability[leaf].sum() for leaf in leaves])
    estimates = [Estimate(np.nan, np.zeros(0))] * len(leaves)
    for place in np.argsort(-share, kind="stable")[: min(_MOST_LEAVES, np.count_nonzero(share))]:
        within = np.zeros(change.shape)
        within[:, leaves[place]] = change[:, leaves[place]]
        contrast = Contrast(within, is_difference=True)
        estimates[place] = estimator.estimate(contrast, NO_SHIFT, NO_SHIFT, intervals.confidence(contrast))
    gain, lower, upper = np.transpose([[each.value, each.lower, each.upper] for each in estimates]) / share
    return {
        "leaf_share": share,
        "leaf_advantage": gain,
        "leaf_advantage_lower": lower,
        "leaf_advantage_upper": upper,
    }
