"""What every use of a log's folds or levels asks of its store."""

from .._core.pieces import added
from .._data.codes import numbered
from .._data.log import Levels, LogData
from .._data.store import MemoryStore


def _units(piece: MemoryStore) -> list[int]:
    """The number of clusters, and of their parts in different folds."""
    rows = piece.rows
    return [rows.units, len(numbered(rows.cluster, rows.fold)[1])]


def clusters_span_folds(log: LogData) -> bool:
    """Whether some cluster has rows in several folds."""
    if "cluster" not in log.roles.single:
        return False
    clusters, parts = log.store.pieces(whole_clusters=True).reduce(_units, added)
    return parts > clusters


def modelled_log(log: LogData, levels: Levels) -> LogData:
    """The log whose models go with the rows in levels. It is the user's, which may have fitted them already.

    Only a log that lists a sample's contexts will not do, since it has another sample once it is in levels.
    """
    return log if levels.log.store.lists_contexts else levels.log
