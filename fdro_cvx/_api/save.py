"""Save a result, whole or as a rule without its log's contexts."""

import os

import xarray as xr

from .._core.checks import flag
from .._saved.netcdf import write


def save(result: xr.Dataset, path: str | os.PathLike[str], *, rule_only: bool = False) -> None:
    """Write a result to a netCDF file. If that fails, any file already there is left whole.

    The file holds only numbers and text, so opening one runs no code. A whole fit lists every distinct
    context of its log, which with continuous columns is every person's.

    Parameters
    ----------
    result
        Any result of this package.
    path
        The file, usually ending in ``.nc``.
    rule_only
        Keep a fit's rule, its sets and its overall figures, and leave out the log's contexts and the text
        of warnings. A ``Table`` keeps its keys. Such a file acts, exports and is evaluated like the
        whole fit, but gives no report and no plot of the population.

    Examples
    --------
    >>> import fdro_cvx as fd, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder) / "result.nc"
    ...     fd.save(fd.worst_case([0, 1], fd.KLBall(0)), path)
    ...     fd.load(path).value.item()
    0.5
    """
    if not isinstance(result, xr.Dataset):
        raise TypeError(
            f"save takes a result and then a path, but its first argument is a {type(result).__name__}."
        )
    if flag(rule_only, "rule_only"):
        from .._policies.rule_only import without_contexts

        result = without_contexts(result)
    write(result, path)
