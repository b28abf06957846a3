"""Run the examples of the README and the docs, each page in an empty folder.

Python blocks share one namespace. A text block straight after one must be what it printed.
In a console block, each line that starts with `$ fdro` is run.
"""

import contextlib
import io
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import matplotlib

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


def run_commands(block: str) -> None:
    for line in block.replace("\\\n", " ").splitlines():
        if line.startswith("$ fdro"):
            command = [Path(sys.executable).with_name("fdro"), *shlex.split(line)[2:]]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode:
                sys.exit(f"{line}\nfailed with:\n{done.stderr}")


def run_page(page: Path) -> None:
    namespace: dict[str, object] = {"__name__": "__main__"}
    for language, block, expected in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "console":
            run_commands(block)
            continue
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(block, str(page), "exec"), namespace)
        if expected and printed.getvalue().split() != expected.split():
            sys.exit(f"{page} shows\n{expected}\nbut its example prints\n{printed.getvalue()}")


if __name__ == "__main__":
    matplotlib.use("agg")
    pages = [Path(name).resolve() for name in sys.argv[1:]] or [
        ROOT / "README.md",
        *sorted(ROOT.glob("docs/*.md")),
    ]
    for page in pages:
        start = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            run_page(page)
        print(f"{page.name}: its examples ran in {time.perf_counter() - start:.0f} s")
