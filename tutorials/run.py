"""Check that each tutorial's notebook matches its script, and execute it afresh.

python tutorials/run.py            # check and run all, and change no file
python tutorials/run.py --write    # rebuild the notebooks from the scripts
python tutorials/run.py 02 05      # only the tutorials whose names start so
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import jupytext
import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode

FOLDER = Path(__file__).parent
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def sources(notebook: NotebookNode) -> list[tuple[str, str]]:
    return [(cell.cell_type, cell.source) for cell in notebook.cells]


def pair_faults(notebook: NotebookNode, path: Path) -> list[str]:
    """What keeps the saved notebook from being an executed copy of the script."""
    saved = nbformat.read(path, as_version=4) if path.exists() else None
    if saved is None or sources(saved) != sources(notebook):
        return [f"{path.name} is missing or differs from its script; refresh it with --write"]
    if any(cell.cell_type == "code" and cell.execution_count is None for cell in saved.cells):
        return [f"{path.name} was saved without its outputs; refresh it with --write"]
    return []


def execute(notebook: NotebookNode) -> list[str]:
    """Run the notebook in an empty folder, and return its error or its uncaught warnings."""
    with tempfile.TemporaryDirectory() as folder:
        # With no folders to search, the kernel is this interpreter and not one that the user registered.
        manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        if os.name == "posix":
            manager.transport, manager.ip = "ipc", str(Path(folder, "kernel"))
        client = NotebookClient(notebook, km=manager, timeout=300, record_timing=False, coalesce_streams=True)
        # An inherited backend, such as Agg, would leave the notebook without figures.
        environment = {**os.environ, "MPLBACKEND": "module://matplotlib_inline.backend_inline"}
        try:
            client.execute(cwd=folder, env=environment, cleanup_kc=True)
        except CellExecutionError as error:
            return [str(error)]
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [output.text for output in outputs if output.get("name") == "stderr" and "Warning" in output.text]


def is_lasting(output: NotebookNode) -> bool:
    """False for logging and progress bars, which describe one machine's run."""
    if output.output_type == "display_data":
        return "image/png" in output.data
    return output.get("name") != "stderr"


def write(notebook: NotebookNode, path: Path) -> None:
    """Save the notebook so that the same results give the same bytes."""
    notebook.metadata = nbformat.from_dict(METADATA)
    for number, cell in enumerate(notebook.cells):
        cell.id, cell.metadata = f"cell-{number}", {}
        if cell.cell_type == "code":
            cell.outputs = list(filter(is_lasting, cell.outputs))
    nbformat.write(notebook, path)


def run(script: Path, refresh: bool) -> bool:
    """Check or refresh one pair, print the outcome, and say whether it passed."""
    notebook, path, start = jupytext.read(script), script.with_suffix(".ipynb"), time.perf_counter()
    faults = [] if refresh else pair_faults(notebook, path)
    faults += execute(notebook)
    if refresh and not faults:
        write(notebook, path)
    print(f"{script.stem:28}{time.perf_counter() - start:6.1f} s  {'FAILED' if faults else 'ok'}", flush=True)
    for fault in faults:
        print(fault, file=sys.stderr)
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="the starts of tutorials' names; by default all")
    parser.add_argument("--write", action="store_true", help="save the executed notebooks")
    arguments = parser.parse_args()

    scripts = sorted(FOLDER.glob("[0-9]*.py"))
    for name in arguments.names:
        if not any(script.name.startswith(name) for script in scripts):
            parser.error(f"no tutorial starts with {name!r}")
    for path in FOLDER.glob("*.ipynb"):
        if path.with_suffix(".py") not in scripts:
            sys.exit(f"{path.name} has no script")
    chosen = [script for script in scripts if script.name.startswith(tuple(arguments.names) or "")]
    passed = [run(script, arguments.write) for script in chosen]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
