"""Delta, Iceberg and Hudi tables, whose Parquet files also hold rows that were since changed or deleted."""

from collections.abc import Iterable
from pathlib import Path

# For each kind of table, the glob that finds its own records in its folder, and how to get its current rows.
_KINDS = {
    "a Delta": ("_delta_log", "deltalake.DeltaTable(path).to_pyarrow_table()"),
    "an Iceberg": ("metadata/*.metadata.json*", "PyIceberg's table.scan().to_arrow()"),
    "a Hudi": (".hoodie", "a snapshot query in Spark or hudi-rs"),
}


def refuse_versioned_tables(files: Iterable[Path]) -> None:
    """Refuse Parquet files that lie, at any depth, in the folder of such a table."""
    parents = {file.parent for file in files if ".parquet" in file.suffixes}
    for folder in sorted(
        {above for parent in parents for above in (parent.resolve(), *parent.resolve().parents)}
    ):
        for kind, (records, reader) in _KINDS.items():
            if any(folder.glob(records)):
                raise ValueError(
                    f"{str(folder)!r} is {kind} table, whose Parquet files also hold rows that were since "
                    f"changed or deleted. Get its current rows with {reader}, and pass them to BanditLog or "
                    "save them as a Parquet file elsewhere."
                )
