"""The radius of a KL ball in plain words."""

import math

from .break_even import Parting

_GROUP = 0.2


def _grown(share: float, radius: float) -> float:
    """How far a share can grow within the radius."""
    from scipy.optimize import brentq
    from scipy.special import rel_entr

    def excess(moved: float) -> float:
        return rel_entr(moved, share) + rel_entr(1 - moved, 1 - share) - radius

    return brentq(excess, share, 1, xtol=1e-15) if excess(1) > 0 else 1.0


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _rounded(share: float, start: float) -> str:
    """A share with just the digits that tell it from ``start``, from nothing and from all."""
    room = 100 * max(min(abs(share - start) / 2, share / 10, 1 - share), 1e-6)
    digits = max(0, -math.floor(math.log10(room)))
    figure = round(100 * share, digits)
    return f"{'almost' if start < share < figure / 100 else 'about'} {figure:.{digits}f}%"


def radius_in_words(radius: float) -> str:
    """What a context radius allows, as a clause.

    >>> radius_in_words(0.1)
    'at 0.1, a group of 20% could grow to almost 40%'
    """
    if math.isnan(radius):
        return "the context radius is unknown"
    if radius == 0:
        return "at 0, the population stays as it is"
    if math.isinf(radius):
        return "at an infinite radius, any group could become the whole population"
    if radius >= -math.log(_GROUP):
        return f"at {radius:.3g}, a group of {_percent(math.exp(-radius))} could become the whole population"
    grown = _rounded(_grown(_GROUP, radius), _GROUP)
    return f"at {radius:.3g}, a group of {_percent(_GROUP)} could grow to {grown}"


def _decimals(difference: float) -> int:
    """The number of decimals that shows two digits of a difference."""
    return max(0, 1 - math.floor(math.log10(abs(difference) or 1.0)))


def worsening_in_words(reward: str, nominal: float, worst: float) -> str:
    """What a shift does to the mean of the ``reward``, as a clause.

    >>> worsening_in_words("spend", 0.8012, 0.3871)
    'mean spend could fall from 0.80 to 0.39'
    """
    if math.isclose(nominal, worst, rel_tol=1e-6):
        return f"mean {reward} stays at {nominal:,.{_decimals(nominal / 10)}f}"
    digits = _decimals(min(abs(nominal - worst), abs(nominal) or math.inf))
    verb = "fall" if worst < nominal else "rise"
    return f"mean {reward} could {verb} from {nominal:,.{digits}f} to {worst:,.{digits}f}"


def break_even_in_words(radius: float, baseline: str = "the baseline") -> str:
    """What a break-even radius means, as a sentence."""
    if radius == 0:
        return f"The policy is not sure to beat {baseline} even if the population stays as it is."
    if math.isinf(radius):
        return f"No shift of the population makes the policy lose to {baseline}."
    return f"The policy beats {baseline} up to a context radius of {radius:.3g}: {radius_in_words(radius)}."


def parting_in_words(parting: Parting, reward: str) -> str:
    """What a break-even effect radius means in the units of the ``reward``, as a sentence."""
    if parting.radius == 0:
        return "With no shift at all it gains nothing, so the effect radius is 0."
    if math.isinf(parting.radius):
        return "With the population unchanged, no shift among the logged rewards erases the gain."
    lead = abs(parting.added[0] - parting.given_up[0])
    digits = _decimals(lead)
    new, new_after, old, old_after = (f"{mean:,.{digits}f}" for mean in parting.added + parting.given_up)
    return (
        f"With the population unchanged, the gain lasts until the actions move apart by {lead:,.{digits}f} in mean "
        f"{reward}, at an effect radius of {parting.radius:.3g}: the actions that the policy adds would go "
        f"from {new} to {new_after}, and those that it replaces from {old} to {old_after}."
    )
