"""Logs and tables from files."""

import codecs
from collections.abc import Iterable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ..._base.checks import column_names, whole_number
from ..._base.progress import progress
from ..frames import candidates, find_columns, tidy
from ..log import BanditLog
from ..roles import QUANTITIES, Roles
from ..sources import Source
from .delimited import Delimited
from .files import File
from .formats import FORMATS, Workbook
from .formats import as_text as spelled
from .tables import Options, Table
from .text import Notation, Texts, notations, quantity, typed


def _open(
    path: str | PathLike[str], sep: str | None, decimal: str | None, encoding: str, skiprows: int, sheet: Any
) -> Table:
    sep = "\t" if sep in ("\\t", "tab") else sep
    if sep is not None and not (isinstance(sep, str) and len(sep.encode()) == 1 and sep not in '"\r\n'):
        raise ValueError(f"sep must be one character, such as ';' or '\\t', not {sep!r}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    try:
        "".encode(codecs.lookup(encoding).name)
    except (LookupError, TypeError):
        raise ValueError(f"encoding must be a name such as 'utf-8' or 'cp1252', not {encoding!r}.") from None
    options = Options(sep, decimal, encoding, whole_number(skiprows, "skiprows"), sheet)
    file = File(path)
    if file.suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise ValueError(f"{file.suffix} files cannot be read. Save {file.name!r} as .xlsx or .csv.")
    reader = FORMATS.get(file.suffix, Delimited)
    for name, unfit in (
        ("sheet", sheet is not None and reader is not Workbook),
        ("skiprows", skiprows and not reader.is_text),
    ):
        if unfit:
            raise ValueError(f"{name} (--{name}) does not apply to {file.name!r}. Leave it out.")
    return reader(file, options)


def column_texts(table: Table, frame: pd.DataFrame) -> dict[str, tuple[Texts, Notation]]:
    """Each column's text, and how its numbers are written."""
    texts = [Texts.of(frame[name]) for name in frame]
    decimal = table.options.decimal
    if decimal or table.doubt is None:
        found = [Notation(decimal or ".", stated=bool(decimal))] * len(texts)
    else:
        found = notations(texts, table.doubt)
    return dict(zip(frame, zip(texts, found, strict=True), strict=True))


def named_columns(table: Table, places: Mapping[str, int]) -> pd.DataFrame:
    frame = table.read(sorted(set(places.values())))
    return pd.DataFrame({name: frame[place] for name, place in places.items()}, frame.index, copy=False)


def _typed_leniently(texts: Texts, notation: Notation) -> pd.Series:
    """A column that nobody asked to be numbers stays text if its numbers are ambiguous."""
    try:
        return typed(texts, notation)
    except ValueError:
        return texts.column


def _load(table: Table, place: int, labels: bool) -> pd.Series:
    frame = named_columns(table, {tidy(table.header[place]): place})
    if not table.is_text:
        return frame.iloc[:, 0]
    ((texts, notation),) = column_texts(table, frame).values()
    return typed(texts, notation, labels=True) if labels else _typed_leniently(texts, notation)


def _names_many(path: Any) -> bool:
    """Whether this is a folder or a glob. A file's own name may hold the signs of a glob."""
    if not isinstance(path, str | PathLike):
        return False
    found = Path(path).expanduser()
    return found.is_dir() or (not found.exists() and any(sign in str(found) for sign in "*?["))


def _log_frame(table: Table, roles: Roles, places: Mapping[str, int], marked: set[str]) -> pd.DataFrame:
    frame = named_columns(table, places)
    if not table.is_text:
        return frame
    role_of = {name: role for role, name in roles.single.items()}
    columns = {}
    for name, (texts, notation) in column_texts(table, frame).items():
        role = role_of.get(name)
        if role in QUANTITIES:
            columns[name] = quantity(texts, notation, words=role == "reward")
        else:
            labels = name in marked or name not in roles.context
            columns[name] = typed(texts, notation, labels=labels, gap_words=role != "action")
    return pd.DataFrame(columns, frame.index, copy=False)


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
    optional = {"propensity": propensity, "count": count, "weight": weight, "cluster": cluster}
    roles = Roles.of(context, categorical, action=action, reward=reward, **optional)
    settings: dict[str, Any] = {
        "context": roles.context,
        "action_cost": action_cost,
        "higher_is_better": higher_is_better,
        "drop_missing": drop_missing,
        **roles.single,
    }
    if _names_many(path):
        from ..._dask.folder import Folder

        options = {"sep": sep, "decimal": decimal, "encoding": encoding, "skiprows": skiprows, "sheet": sheet}
        return BanditLog(Folder(path, partial(_open, **options)), categorical=roles.categorical, **settings)  # type: ignore[arg-type]
    with progress("Reading the log"):
        table = _open(path, sep, decimal, encoding, skiprows, sheet)
        places, marked = roles.find(table.header, header_hint(table, roles.names))
        log = BanditLog(_log_frame(table, roles, places, marked), categorical=marked, **settings)
    log._roles, log._source = roles, Source(table.header, log._own(places), partial(_load, table))
    log._notes[:0] = table.notes
    return log


def header_hint(table: Table, names: list[str]) -> str:
    return "" if all(candidates(table.header, name) for name in names) else table.hint(names)


def read_table(
    path: str | PathLike[str],
    *,
    columns: Iterable[str] | None = None,
    categorical: Iterable[str] = (),
    as_text: bool = False,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    skiprows: int = 0,
    sheet: str | int | None = None,
) -> pd.DataFrame:
    """Every row of a file but the blank ones, in order, with the options of `read_log`.

    ``columns`` (default: all) come under the names asked for. ``categorical`` ones keep every
    spelling that tells labels apart. With ``as_text``, names and values are as they were written,
    and a gap is "". The rows are the same whichever columns are read, and in whichever form.
    """
    with progress("Reading the table"):
        table = _open(path, sep, decimal, encoding, skiprows, sheet)
        labels = column_names(categorical, "categorical")
        wanted = [] if columns is None else list(column_names(columns, "columns"))
        found = find_columns(table.header, [*wanted, *labels], header_hint(table, [*wanted, *labels]))
        if columns is None:
            names = table.header if as_text else [tidy(name) for name in table.header]
            places = list(range(len(names)))
        else:
            names, places = wanted, [found[name] for name in wanted]
        # Names may repeat, or be empty, so they are put on last.
        keys = wanted or [str(place) for place in places]
        frame = named_columns(table, dict(zip(keys, places, strict=True)))
        if as_text and not table.is_text:
            frame = spelled(frame)
        elif table.is_text and not as_text:
            marked = {found[name] for name in labels}
            convert = _typed_leniently if columns is None else typed
            for place, (key, (texts, notation)) in zip(
                places, column_texts(table, frame).items(), strict=True
            ):
                as_labels = place in marked
                frame[key] = (
                    typed(texts, notation, labels=True, gap_words=False)
                    if as_labels
                    else convert(texts, notation)
                )
    return frame.set_axis(names, axis=1).reset_index(drop=True)
