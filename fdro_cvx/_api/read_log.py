"""A log from a file, or from a folder of files."""

from collections.abc import Iterable, Mapping
from functools import partial
from os import PathLike
from typing import Any

from .._data.build import Reader
from .._data.reading.folder import is_folder_or_glob
from .._data.reading.read import read_file
from .._data.reading.tables import ReadOptions
from .log import BanditLog


def read_log(
    path: str | PathLike[str],
    *,
    context: Iterable[str],
    action: str,
    reward: str,
    propensity: str | None = None,
    count: str | None = None,
    weight: str | None = None,
    cluster: str | None = None,
    action_cost: Mapping[Any, float] | None = None,
    higher_is_better: bool = True,
    categorical: Iterable[str] = (),
    drop_missing: bool = False,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    skiprows: int = 0,
    sheet: str | int | None = None,
) -> BanditLog:
    """Read a log from a CSV, TSV, Parquet, JSON Lines or xlsx file.

    The header is the first row that holds the named columns. Where a file has two readings, such as a
    lone reward of ``1,200`` or date of ``01/02/2024``, the error names the row and the remedy.
    Rows are numbered as in a spreadsheet, from 1 at the top of the file.

    Parameters
    ----------
    path : str or path
        The extension gives the format, and may be followed by .gz, .bz2, .xz, .zst or .zip.
        An unknown extension is read as CSV. A folder or a glob, such as ``"logs/*.parquet"``, is
        read in partitions by Dask, which comes with the extra ``[dask]``.
    context, action, reward, propensity, count, weight, cluster
        The columns, as in `BanditLog`.
    action_cost, higher_is_better, categorical, drop_missing
        As in `BanditLog`.
    sep : str, optional
        The separator. By default a comma, semicolon, tab or bar, whichever the header has.
    decimal : {".", ","}, optional
        The decimal mark; the other may then set thousands apart. By default, the one that the
        numbers show.
    encoding : str
        The text encoding, such as "cp1252". It is never guessed.
    skiprows : int
        The number of rows at the top to pass over before the header is looked for.
    sheet : str or int, optional
        The sheet of a workbook, by name or by position from 0. By default the first that has the
        named columns.

    Returns
    -------
    BanditLog

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import fdro_cvx as fd
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "offers.csv")
    ...     _ = path.write_text("Postcode;Offer;Spend\\n02134;None;0\\n02134;Coupon;12,5\\n")
    ...     fd.read_log(path, context=["postcode"], action="offer", reward="spend")
    BanditLog of 2 rows
      context  'postcode' (1 distinct)
      action   'offer': 'Coupon', 'None'
      reward   'spend', from 0 to 12.5, higher is better
      Read postcode as labels (1).
    """
    options = ReadOptions.of(sep, decimal, encoding, skiprows, sheet)
    if is_folder_or_glob(path):
        from .._dask.build import read_folder as read
    else:
        read = read_file
    return BanditLog(
        Reader(partial(read, path, options)),
        context=context,
        action=action,
        reward=reward,
        propensity=propensity,
        count=count,
        weight=weight,
        cluster=cluster,
        action_cost=action_cost,
        higher_is_better=higher_is_better,
        categorical=categorical,
        drop_missing=drop_missing,
    )
