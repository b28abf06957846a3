"""The commands and their help. Each imports its work when it runs, so that ``--help`` is instant."""

import atexit
import gc
from pathlib import Path
from typing import Annotated

import typer

from .._core.version import __version__
from .options import (
    ClassOptions,
    FileOptions,
    Forward,
    Json,
    LearningShiftOptions,
    LiveOptions,
    LogOptions,
    OutputOptions,
    Policy,
    ShiftOptions,
    option,
    with_groups,
)
from .process import FAILED_CHECK, Commands, run

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_FALLBACK = "The action for rows with a label or a gap that the policy never saw."

app = typer.Typer(
    cls=Commands,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fdro {__version__}")
        raise typer.Exit


@app.callback()
def fdro(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Evaluate and learn policies that hold up when the population and the rewards shift."""


@app.command()
def demo(seed: Annotated[int, option("For the simulated log.", "N")] = 0, json: Json = False) -> None:
    """Learn, certify and test a robust policy on a simulation."""
    from .demo import run_demo

    if not run_demo(seed, json):
        raise typer.Exit(FAILED_CHECK)


@app.command()
@with_groups
def evaluate(
    log: LogOptions,
    shift: ShiftOptions,
    policy: Policy,
    output: OutputOptions,
    confidence: Annotated[
        float | None, option("Add an interval at this level, such as 0.95.", "LEVEL")
    ] = None,
) -> None:
    """Find a policy's worst-case value."""
    from .commands import run_evaluate

    if not run_evaluate(log, shift, policy, output, confidence):
        raise typer.Exit(FAILED_CHECK)


@app.command()
@with_groups
def learn(
    log: LogOptions,
    shift: LearningShiftOptions,
    learning: ClassOptions,
    output: OutputOptions,
    folds: Annotated[int, option("The folds for the held-out value, or 0 to skip it.", "N")] = 5,
    by: Annotated[
        str | None,
        option("A column of sites. No radii are then needed: a backtest is the guarantee.", "COLUMN"),
    ] = None,
    forward: Forward = False,
    rule_only: Annotated[bool, option("Leave the log's contexts out of --out.", None, "--rule-only")] = False,
) -> None:
    """Learn the policy with the best worst-case value."""
    from .commands import run_learn

    if not run_learn(log, shift, learning, output, folds, by, forward, rule_only):
        raise typer.Exit(FAILED_CHECK)


@app.command()
@with_groups
def backtest(
    log: LogOptions,
    by: Annotated[str, option("The column of sites or periods.", "COLUMN")],
    shift: LearningShiftOptions,
    learning: ClassOptions,
    output: OutputOptions,
    policy: Annotated[
        str | None,
        option("An action's label or a saved fit. Left out, a class is learned without each site.", "POLICY"),
    ] = None,
    confidence: Annotated[float, option("The level of the bounds.", "LEVEL")] = 0.9,
    forward: Forward = False,
) -> None:
    """Bound a policy's value and gain at a new site, from past sites."""
    from .commands import run_backtest

    if not run_backtest(log, shift, learning, output, policy, by=by, confidence=confidence, forward=forward):
        raise typer.Exit(FAILED_CHECK)


@app.command()
@with_groups
def verify(
    log: LogOptions,
    shift: ShiftOptions,
    policy: Policy,
    baseline: Annotated[
        str | None, option("Also check the gain over this policy, given like --policy.", "POLICY")
    ] = None,
    tolerance: Annotated[float, option("The largest gap, over the range of the rewards.", "GAP")] = 1e-6,
    json: Json = False,
) -> None:
    """Check a policy's value, primal against dual. Exits 1 if it fails."""
    from .commands import run_verify

    if not run_verify(log, shift, policy, baseline, tolerance, json):
        raise typer.Exit(FAILED_CHECK)


@app.command()
@with_groups
def predict(
    fit: Annotated[Path, typer.Argument(metavar="FIT", help="A fit saved by 'fdro learn --out'.")],
    rows: Annotated[Path, typer.Argument(metavar="ROWS", help="A file with the policy's columns.")],
    file: FileOptions,
    seed: Annotated[int | None, option("Also draw an action for each row, with its propensity.", "N")] = None,
    fallback: Annotated[str | None, option(_FALLBACK, "ACTION")] = None,
    out: Annotated[Path | None, option("Write here, and not to standard output.", "FILE")] = None,
) -> None:
    """Write the rows as CSV, with each action's probability."""
    from .predict import run_predict

    run_predict(fit, rows, file, seed, fallback, out)


@app.command()
def export(
    fit: Annotated[Path, typer.Argument(metavar="FIT", help="A fit saved by 'fdro learn --out'.")],
    dialect: Annotated[
        str | None, option("The database, such as postgres, duckdb or sqlite.", "NAME")
    ] = None,
    action: Annotated[
        str | None, option("Give this action's probability, and not the action.", "LABEL")
    ] = None,
    draw: Annotated[
        str | None, option("A column of uniform numbers in [0, 1), for a randomised policy.", "COLUMN")
    ] = None,
    fallback: Annotated[str | None, option(f"{_FALLBACK} By default NULL.", "ACTION")] = None,
    rule_only: Annotated[
        bool, option("In place of SQL, save the fit without the log's contexts.", None, "--rule-only")
    ] = False,
    out: Annotated[Path | None, option("Write here, and not to standard output.", "FILE")] = None,
) -> None:
    """Write a policy as one SQL expression."""
    from .export import run_export

    run_export(fit, out, rule_only, dialect=dialect, action=action, draw=draw, fallback=fallback)


@app.command()
@with_groups
def monitor(
    fit: Annotated[Path, typer.Argument(metavar="FIT", help="A fit saved by 'fdro learn --out'.")],
    live: LiveOptions,
    by: Annotated[str, option("The column of periods, such as weeks.", "COLUMN")],
    guarantee: Annotated[
        float | None, option("The value that each period should earn. By default the fit's.", "X")
    ] = None,
    confidence: Annotated[float, option("The chance of never seeing a false alarm.", "LEVEL")] = 0.95,
    out: Annotated[Path | None, option("Save the result as netCDF.", "FILE")] = None,
    report: Annotated[Path | None, option("Write a self-contained HTML report.", "FILE")] = None,
    json: Json = False,
) -> None:
    """Watch a live policy. Exits 1 if the latest period has an alarm."""
    from .monitor import run_monitor

    if run_monitor(fit, live, out, report, json, by=by, guarantee=guarantee, confidence=confidence):
        raise typer.Exit(FAILED_CHECK)


@app.command()
@with_groups
def calibrate(
    log: LogOptions,
    target: Annotated[
        Path | None, option("A second log, or contexts alone for the context radius only.", "FILE")
    ] = None,
    by: Annotated[
        str | None, option("Instead, compare the sites or periods in this column.", "COLUMN")
    ] = None,
    policy: Annotated[str | None, option("Weigh the rewards by this policy's decisions.", "POLICY")] = None,
    confidence: Annotated[float, option("The level of the safe radii.", "LEVEL")] = 0.95,
    json: Json = False,
) -> None:
    """Estimate both radii from a shift that has happened."""
    from .calibrate import run_calibrate

    run_calibrate(log, target, by, policy, confidence, json)


def _reduce_garbage_collection() -> None:
    """Collect garbage rarely, and not at exit: each time, Python scans the libraries' half a million objects."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def main() -> None:
    """Run the command line."""
    _reduce_garbage_collection()
    run(app)
