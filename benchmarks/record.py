"""Record what every public call returns, and compare two records. A refactoring should change nothing.

    PYTHONPATH=old_checkout python benchmarks/record.py write before
    PYTHONPATH=. python benchmarks/record.py write after
    python benchmarks/record.py compare before after

A last argument, such as 'learn|dask/paired', is a regular expression that selects cases by name, and
``list`` prints the names. The cases are in ``recorded_calls.py``, and use only the public interface.

Two numbers agree if they are within 1e-9 of the larger one, or within 1e-12, which is rounding error
on these inputs. That holds for numbers inside text too. ``compare`` exits with 1 if anything was changed
or removed. Additions are listed apart, and do not count.
"""

import argparse
import contextlib
import difflib
import re
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

RELATIVE = 1e-9
ABSOLUTE = 1e-12
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")
SHOWN_LINES = 8


def entries(thing, path):
    """Flatten a result into pairs of a path and an array of numbers or of text."""
    import pandas as pd
    import xarray as xr

    if isinstance(thing, pd.DataFrame):
        thing = thing.to_xarray()
    if isinstance(thing, xr.DataArray):
        thing = thing.to_dataset(name=thing.name or "unnamed")
    if isinstance(thing, xr.Dataset):
        yield from entries(thing.attrs, f"{path}.attrs")
        for name, variable in thing.variables.items():
            role = "coordinate" if name in thing.coords else "variable"
            yield from entries(variable.values, f"{path}.{name}")
            yield from entries(f"{role} of {variable.dtype.kind} over {variable.dims}", f"{path}.{name}.form")
            yield from entries(variable.attrs, f"{path}.{name}.attrs")
    elif isinstance(thing, dict):
        for name, item in thing.items():
            yield from entries(item, f"{path}.{name}")
    elif isinstance(thing, list | tuple):
        yield path, np.array("\n".join(map(str, thing)))
    else:
        array = np.asarray(thing)
        yield path, array if array.dtype.kind in "biuf" else array.astype(str)


def run(case):
    """The entries of what a case returns or raises, and of its warnings. It runs in an empty folder."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        try:
            found = dict(entries(case(), "result"))
            found["error"] = np.array("")
        except Exception as error:
            found = {"error": np.array(f"{public_name(type(error))}: {error}".replace(folder, "."))}
    shown = [each for each in caught if issubclass(each.category, UserWarning | RuntimeWarning)]
    lines = [f"{public_name(each.category)}: {each.message}" for each in shown]
    return found | dict(entries(lines, "warnings"))


def public_name(kind):
    """The nearest class that a user can name, so that a private subclass may be renamed."""
    import fdro_cvx as fd

    return next(
        base.__name__
        for base in kind.__mro__
        if base.__name__ in fd.__all__ or not base.__module__.startswith("fdro_cvx")
    )


def selected_cases(pattern):
    from recorded_calls import CASES

    return {name: case for name, case in CASES.items() if re.search(pattern, name)}


def write(folder, pattern):
    import dask

    import fdro_cvx as fd

    cases = selected_cases(pattern)
    if not cases:
        sys.exit(f"No case matches {pattern!r}. The command 'list' prints their names.")
    print(f"Recording {len(cases)} cases of {Path(fd.__file__).parent}")
    for name, case in cases.items():
        start = time.process_time()
        with dask.config.set(scheduler="synchronous"):
            found = run(case)
        seconds = time.process_time() - start
        path = folder / f"{name}.npz"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, **found)
        if bool(found["error"].item()) != ("refused" in name):
            print(f"{name}: {found['error'].item() or 'was not refused'}")
        if seconds > 1:
            print(f"{name} took {seconds:.1f} CPU seconds")
    print(f"Done in {time.process_time():.0f} CPU seconds.")


def agree(old, new):
    """Where two arrays of numbers agree. NaN agrees with NaN, and an infinity with itself."""
    with np.errstate(invalid="ignore"):
        near = np.abs(old - new) <= np.maximum(RELATIVE * np.maximum(np.abs(old), np.abs(new)), ABSOLUTE)
    return (near & np.isfinite(old) & np.isfinite(new)) | (old == new) | (np.isnan(old) & np.isnan(new))


def text_difference(old, new):
    """The lines that differ, or nothing if only the last digits of numbers do."""
    old_parts = NUMBER.split(old)
    new_parts = NUMBER.split(new)
    same_words = old_parts[::2] == new_parts[::2]
    if same_words and agree(np.array(old_parts[1::2], float), np.array(new_parts[1::2], float)).all():
        return ""
    lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm=""))[2:]
    lines = [line for line in lines if not line.startswith("@@")]
    if len(lines) > SHOWN_LINES:
        lines[SHOWN_LINES:] = [f"and {len(lines) - SHOWN_LINES} more lines"]
    return "".join(f"\n      {line}" for line in lines) or "the line ends differ"


def difference(old, new):
    """How two entries differ, in words, or nothing if they agree."""
    if old.shape != new.shape:
        return f"the shape {old.shape} became {new.shape}"
    if (old.dtype.kind == "U") != (new.dtype.kind == "U"):
        return f"the type {old.dtype} became {new.dtype}"
    if old.dtype.kind == "U":
        return text_difference("\n".join(old.ravel()), "\n".join(new.ravel()))
    old = old.astype(float).ravel()
    new = new.astype(float).ravel()
    places = np.flatnonzero(~agree(old, new))
    if not len(places):
        return ""
    worst = places[np.argmax(np.abs(old[places] - new[places]))]
    return f"{len(places)} of {len(old)} differ, most where {old[worst]:.12g} became {new[worst]:.12g}"


def outermost(paths):
    """The paths that lie under no other, so that a variable is named without its attributes."""
    return sorted(path for path in paths if not any(path.startswith(f"{other}.") for other in paths))


def case_changes(old, new):
    """What was changed or removed between two records of one case."""
    if bool(old["error"].item()) != bool(new["error"].item()):
        return [f"error: {difference(old['error'], new['error'])}"]
    changes = [f"{path} was removed" for path in outermost(set(old) - set(new))]
    return changes + [
        f"{path}: {words}" for path in old if path in new and (words := difference(old[path], new[path]))
    ]


def recorded_names(folder, pattern):
    names = {path.relative_to(folder).as_posix().removesuffix(".npz") for path in folder.rglob("*.npz")}
    return {name for name in names if re.search(pattern, name)}


def compare(before, after, pattern):
    """Print the differences, and return whether nothing was changed or removed."""
    old_names = recorded_names(before, pattern)
    new_names = recorded_names(after, pattern)
    shared = sorted(old_names & new_names)
    if not shared:
        sys.exit(f"{before} and {after} share no case that matches {pattern!r}.")
    changed = 0
    additions = {}
    for name in shared:
        old = dict(np.load(before / f"{name}.npz"))
        new = dict(np.load(after / f"{name}.npz"))
        if changes := case_changes(old, new):
            changed += 1
            print(f"CHANGED {name}", *changes, sep="\n  ")
        if not old["error"].item():
            for path in outermost(set(new) - set(old)):
                additions.setdefault(path, []).append(name)
    for path, names in sorted(additions.items()):
        print(f"ADDED {path} in {len(names)} cases, such as {names[0]}")
    for folder, names in ((after, old_names - new_names), (before, new_names - old_names)):
        if names:
            print(f"MISSING from {folder}: {len(names)} cases, such as {min(names)}")
    print(f"{changed} of {len(shared)} cases changed, and {len(additions)} entries were added.")
    return not changed and old_names <= new_names


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, folders in {"write": ["folder"], "compare": ["before", "after"], "list": []}.items():
        command = commands.add_parser(name)
        for folder in folders:
            command.add_argument(folder, type=Path)
        command.add_argument("pattern", nargs="?", default="")
    given = parser.parse_args()
    if given.command == "write":
        write(given.folder, given.pattern)
    elif given.command == "list":
        print(*selected_cases(given.pattern), sep="\n")
    elif not compare(given.before, given.after, given.pattern):
        sys.exit(1)


if __name__ == "__main__":
    main()
