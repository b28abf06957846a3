"""The command ``fdro export``."""

import sys
from pathlib import Path

from .._api.save import save
from .._saved.netcdf import load
from .._saved.writing import replacing
from .arguments import check_outputs
from .terminal import say, tell


def run_export(fit: Path, out: Path | None, rule_only: bool, **sql_options: str | None) -> None:
    """Write a fit's SQL to a file or to standard output, or else save its rule alone."""
    check_outputs([out], [fit])
    if rule_only:
        if given := [name for name, value in sql_options.items() if value is not None]:
            raise ValueError(f"--{given[0]} is for SQL, and --rule-only writes a fit. Leave one of them out.")
        if out is None:
            raise ValueError("--rule-only writes a netCDF file, so it needs --out.")
        save(load(fit), out, rule_only=True)
        tell("note", f"Saved the rule to {out}.")
        return
    if out is not None and out.suffix.lower() == ".nc":
        raise ValueError(f"export writes SQL, so --out cannot be named {out.name!r} without --rule-only.")

    from ..interop._sql.export import to_sql

    sql = to_sql(load(fit), **sql_options)
    # Bytes, so that neither the locale nor the system's line ends change a label.
    content = f"{sql}\n".encode()
    if out is not None:
        with replacing(out) as draft:
            draft.write_bytes(content)
    elif sys.stdout.isatty():
        say(sql.split("\n"))
    else:
        sys.stdout.buffer.write(content)
