"""An intersection taken apart into one main set, and the groups and moments that modify it."""

from typing import NamedTuple

from .base import UncertaintySet
from .group_shift import GroupShift
from .moment import Moment
from .ratio import RatioBound


class Parts(NamedTuple):
    """``place`` and the keys of ``moments`` are places in the intersection. Groups alone have no main set's place."""

    main: UncertaintySet
    place: int | None
    groups: GroupShift | None
    moments: dict[int, Moment]


def parts_of(uncertainty_set: UncertaintySet) -> Parts | None:
    """The parts of a set, if it can be solved as its main set is. Any other intersection needs the primal.

    Groups turn each group into one atom, so the main set must treat atoms alike. Moments add to the
    exponent of a tilt, so its worst case must be one.
    """
    members = dict(enumerate(uncertainty_set._parts))
    groups = [part for part in members.values() if isinstance(part, GroupShift)]
    moments = {place: part for place, part in members.items() if isinstance(part, Moment)}
    places = [place for place, part in members.items() if not isinstance(part, GroupShift | Moment)]
    main = members[places[0]] if places else RatioBound()
    if (
        len(places) > 1
        or len(groups) > 1
        or (groups and not main._can_pool)
        or (moments and not main._is_tilt)
    ):
        return None
    return Parts(main, places[0] if places else None, groups[0] if groups else None, moments)
