"""How far the population of a target lies from the source's."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logit, logsumexp

from ..._core.arrays import Floats, Integers
from ..._data.encoding import as_numbers
from ..._data.rows import Rows, in_folds
from ..._rewards.fitted import predicted_moments
from .divergence import Divergence, Estimate, Largest, divergence, quantile_bins, side_of_majority, variance
from .mean_shift import MeanShift, MeanShifts
from .samples import Samples

FOLDS = 3
_MOST_BINS = 30
# The first and the last bin of a column are each divided into at most so many.
_MOST_TAIL_BINS = 5
# An estimate is clear if it is so many standard errors above zero.
_CLEAR_ERRORS = 1.5
# Counts are trusted where the smaller side can expect this many rows.
_RARE_ROWS = 3
_MOST_RARE_SHARE = 0.1
_LEAST_ROWS_TO_FIT = 30


def _smaller_side(samples: Samples) -> float:
    """The effective number of rows of the source or the target, whichever has fewer."""
    return min(samples.source.effective_rows(), samples.target.effective_rows())


def _rare_pooled(samples: Samples, code: Integers) -> tuple[Integers, float]:
    """Each row's code once all rare codes are pooled into one, and the share of the rows that have a rare code."""
    share = np.bincount(code, samples.balanced)
    rare = share * _smaller_side(samples) < _RARE_ROWS
    return np.where(rare[code], len(share), code), float(share[rare].sum())


def _bins(samples: Samples) -> int:
    """How many quantile bins the rows have room for."""
    return int(np.clip(_smaller_side(samples) // 10, 2, _MOST_BINS))


def _binned(samples: Samples, values: Floats) -> Divergence:
    """The divergence of a number that every row has, from its quantile bins."""
    return divergence(samples.source, samples.target, quantile_bins(values, samples.balanced, _bins(samples)))


def _finely_binned(samples: Samples, values: Floats) -> Divergence:
    """The divergence of a number from bins of its tails, or of all but the value that most rows have.

    It is 0 unless it is clear, since the largest of several noisy estimates would see shifts that are not there.
    """
    mass = samples.balanced
    group = side_of_majority(values, mass)
    most = _MOST_BINS
    if group is None:
        bins = _bins(samples)
        code = quantile_bins(values, mass, bins)
        group = np.where(code == 0, 0, np.where(code >= bins - 1, 2, 1))
        most = _MOST_TAIL_BINS
    room = np.clip(np.bincount(group, mass) * _smaller_side(samples) // 20, 1, most).astype(np.int64)
    code = quantile_bins(values, mass, room[group], group) + (most + 1) * group
    found = divergence(samples.source, samples.target, code)
    return found if found.value > _CLEAR_ERRORS * np.sqrt(found.variance) else Divergence(0.0, 0.0)


def _mean_moved(samples: Samples, values: Floats) -> MeanShift:
    """The move of a number's mean, in whichever direction it went. A gap counts as the median."""
    values = np.where(np.isnan(values), np.nanmedian(values), values)
    cell = np.zeros(len(values), dtype=np.int64)
    move = MeanShifts(samples.source, samples.target, values, cell, 1).mean(np.ones(1))
    return replace(move, root=abs(move.root))


def column_shifts(samples: Samples) -> list[Estimate]:
    """The divergence of each column on its own."""
    contexts = samples.contexts
    context = samples.both("context")
    found: list[Estimate] = []
    continuous = contexts.continuous()
    for name, column in contexts.columns.items():
        if name in continuous:
            values = as_numbers(name, column)[context]
            found.append(
                Largest(*(measure(samples, values) for measure in (_binned, _finely_binned, _mean_moved)))
            )
        else:
            code = pd.factorize(column, use_na_sentinel=False)[0][context]
            found.append(divergence(samples.source, samples.target, _rare_pooled(samples, code)[0]))
    return found


def folded(samples: Samples) -> tuple[Samples, Integers]:
    """The samples in folds, with the fold of the source's rows and then the target's."""
    random = np.random.default_rng(0)
    source, target = (in_folds(rows, FOLDS, random) for rows in (samples.source, samples.target))
    samples = replace(samples, source=source, target=target)
    return samples, samples.both("fold")


def _classified(samples: Samples) -> list[Divergence]:
    """Two estimates of the divergence from a classifier's cross-fitted log odds of a row being in the target.

    The first is from the bins of that score, and the second is the Donsker-Varadhan bound at it.
    """
    samples, fold = folded(samples)
    source = samples.source
    target = samples.target
    context = samples.both("context")
    count = np.concatenate([source.counts, target.counts])
    is_target = np.arange(len(fold)) >= len(source)
    weight = None if source.weight is None and target.weight is None else samples.both("mass") / count
    rows = Rows(context, np.zeros(len(fold), dtype=np.int64), is_target.astype(float), None, count, weight)
    score = np.zeros(len(fold))
    for held in (fold == number for number in np.unique(fold)):
        if len(train := rows.take(~held)):
            chance = predicted_moments(train, samples.contexts, context[held], 1)[0][:, 0]
            prior = np.average(train.reward, weights=train.mass)
            score[held] = logit(np.clip(chance, 1e-9, 1 - 1e-9)) - logit(np.clip(prior, 1e-9, 1 - 1e-9))
    source_mass = source.mass.sum()
    target_mass = target.mass.sum()
    mean = target.mass @ score[is_target] / target_mass
    normaliser = logsumexp(score[~is_target], b=source.mass / source_mass)
    noise = variance(target, (score[is_target] - mean) / target_mass)
    noise += variance(source, np.expm1(score[~is_target] - normaliser) / source_mass)
    return [_binned(samples, score), Divergence(float(mean - normaliser), noise)]


def context_shift(samples: Samples, columns: list[Estimate]) -> tuple[list[Estimate], str]:
    """Estimates of the contexts' divergence, and the name of their method. Where there are several, each runs low."""
    if samples.contexts.continuous():
        found = columns
    else:
        pooled, rare = _rare_pooled(samples, context := samples.both("context"))
        if rare <= _MOST_RARE_SHARE:
            return [divergence(samples.source, samples.target, context)], "counts"
        found = [*columns, divergence(samples.source, samples.target, pooled)]
    if _smaller_side(samples) < _LEAST_ROWS_TO_FIT:
        return found, "counts"
    return [*found, *_classified(samples)], "model"
