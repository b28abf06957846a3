"""The tests in ``contract`` use only the public interface, so that a change of structure leaves them alone.

A test that needs a private name belongs in ``internals``. A hook that many tests of the contract need is a
fixture of ``conftest.py``.
"""

import ast
import re
from pathlib import Path

import pytest

import fdro_cvx as fd

PRIVATE = r"_[A-Za-z]\w*"


@pytest.fixture(scope="module")
def private_names():
    """A function that lists the private modules and attributes that a piece of source code names."""
    package = "\n".join(path.read_text("utf-8") for path in Path(fd.__file__).parent.rglob("*.py"))
    known = set(re.findall(rf"(?<![\"`])\b{PRIVATE}", package))

    def named(node):
        match node:
            case ast.Attribute(attr=path) | ast.alias(name=path) | ast.ImportFrom(module=str(path)):
                return re.findall(rf"\b{PRIVATE}", path)
            case ast.Constant(value=str(text)):
                # Text can be the target of a patch or a script, but a label may start with an underscore too.
                dotted = re.findall(rf"\b(?:fdro_cvx|fd)(?:\.\w+)*\.({PRIVATE})", text)
                return dotted or known.intersection(re.findall(rf"(?:^|\.)({PRIVATE})", text))
        return []

    return lambda source: [name for node in ast.walk(ast.parse(source)) for name in named(node)]


def test_the_tests_of_the_contract_name_nothing_private(private_names):
    folder = Path(__file__).parent / "contract"
    found = {str(path): private_names(path.read_text("utf-8")) for path in folder.rglob("*.py")}
    assert found
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import fdro_cvx._core.limits",
        "from fdro_cvx._core import limits",
        "from fdro_cvx.plots import _levels",
        "log._data.rows",
        "getattr(log, '_data')",
        "monkeypatch.setattr('fdro_cvx._core.limits.ROWS', 3)",
        "script = 'import sys, fdro_cvx._cli.app'",
    ],
)
def test_each_way_to_name_something_private_is_noticed(private_names, source):
    assert private_names(source)
