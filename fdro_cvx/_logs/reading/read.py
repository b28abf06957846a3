"""Read a log, or a plain table, from a file."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import pandas as pd

from ..._base.checks import column_names
from ..._base.progress import progress
from ..build import Reader, checked_log
from ..data import LogData
from ..frames import find_columns, tidy
from ..log import BanditLog
from ..roles import Roles
from ..sources import Source
from .folder import is_folder_or_glob
from .formats import open_table
from .parsers import column_parsers
from .tables import ReadOptions, Table
from .text import Parser, infer_type, infer_type_or_keep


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

    Where a file has two readings, such as a reward of ``1,200``, the error names the row and the
    option that settles it. Rows are numbered as in a spreadsheet, from 1 at the top of the file.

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
        The number of rows above the header.
    sheet : str or int, optional
        The sheet of a workbook, by name or by position from 0. By default the first.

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
    """
    options = ReadOptions.of(sep, decimal, encoding, skiprows, sheet)
    if is_folder_or_glob(path):
        from ..._dask.build import read_folder as read
    else:
        read = _read_file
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


def _read_file(path: str | PathLike[str], options: ReadOptions, roles: Roles, drop_missing: bool) -> LogData:
    """The log in one file. Its notes begin with those of the file's reader."""
    with progress("Reading the log"):
        table = open_table(path, options)
        places, marked = roles.find(table.header, table.hint(roles.names))
        frame = table.parse(table.read(places), column_parsers(roles, marked))
        source = Source(table.header, roles.rebuilt(places), partial(_unused_column, table))
        log = checked_log(frame, roles, marked, drop_missing, source)
    return replace(log, notes=(*table.notes, *log.notes))


def _unused_column(table: Table, place: int, labels: bool) -> pd.Series:
    """Read a column that has no role in the log, when a later call asks for it."""
    name = tidy(table.header[place])
    parser: Parser = partial(infer_type, labels=True) if labels else infer_type_or_keep
    return table.parse(table.read({name: place}), {name: parser})[name]


def written_columns(table: Table) -> pd.DataFrame:
    """Read a whole table as text, with its names and values as they were written. A missing value is ""."""
    # Names in a header may repeat, or be empty, so they are put on last.
    frame = table.read({str(place): place for place in range(len(table.header))})
    return table.as_written(frame).set_axis(table.header, axis=1)


def parsed_columns(table: Table, columns: Iterable[str] | None, categorical: Iterable[str]) -> pd.DataFrame:
    """Read columns as the numbers, dates or labels that they hold, under the names asked for.

    None stands for all columns. ``categorical`` ones keep every spelling that tells labels apart.
    """
    labels = column_names(categorical, "categorical")
    wanted = () if columns is None else column_names(columns, "columns")
    found = find_columns(table.header, [*wanted, *labels], table.hint([*wanted, *labels]))
    by_content: Parser
    if columns is None:
        names = [tidy(name) for name in table.header]
        places = {str(place): place for place in range(len(names))}
        by_content = infer_type_or_keep
    else:
        names = list(wanted)
        places = {name: found[name] for name in wanted}
        by_content = infer_type
    marked = {found[name] for name in labels}
    as_labels: Parser = partial(infer_type, labels=True, gap_words=False)
    parsers = {name: as_labels if place in marked else by_content for name, place in places.items()}
    return table.parse(table.read(places), parsers).set_axis(names, axis=1)


def read_table(
    path: str | PathLike[str],
    *,
    columns: Iterable[str] | None = None,
    categorical: Iterable[str] = (),
    as_text: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Read every row of a file but the blank ones, in order, with the ``options`` of `read_log`.

    ``columns`` (default: all) are parsed, and ``categorical`` ones are labels. With ``as_text``, the
    whole table comes as it was written instead. The rows are the same either way, numbered from 0.
    """
    with progress("Reading the table"):
        table = open_table(path, ReadOptions.of(**options))
        frame = written_columns(table) if as_text else parsed_columns(table, columns, categorical)
    return frame.reset_index(drop=True)
