"""Only the entry points know of the package's Dask half, and work in memory never loads it."""

import graphlib
import subprocess
import sys

import grimp
import pytest


@pytest.fixture(scope="module")
def imports():
    """What each module imports, inside functions and under TYPE_CHECKING too."""
    graph = grimp.build_graph("fdro_cvx", cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def test_no_module_imports_itself_through_others(imports):
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def test_only_the_entry_points_import_the_dask_half(imports):
    inside = {module for module in imports if module.startswith("fdro_cvx._dask")}
    entries = {module for module in imports.keys() - inside if imports[module] & inside}
    names = "_api.log", "_api.read_log", "_api.worst_case", "_cli.arguments"
    assert entries == {f"fdro_cvx.{name}" for name in names}


def test_work_in_memory_loads_none_of_the_dask_half(trial, tmp_path):
    trial.to_csv(tmp_path / "log.csv")
    script = """
import sys
import fdro_cvx as fd
import fdro_cvx._cli.commands

log = fd.read_log("log.csv", context=["sex"], action="sent", reward="voted")
shift = dict(context_set=fd.KLBall(0.1), reward_set=fd.KLBall(0.01))
fd.evaluate_policy(log, "mail", **shift, confidence=0.9)
fd.compare_policies(log, {"new": "mail"}, baseline="logging", **shift)
fd.worst_case([0, 1], fd.KLBall(0.1))
print([name for name in sys.modules if name.startswith("fdro_cvx._dask")])
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert run.stdout == "[]\n"
