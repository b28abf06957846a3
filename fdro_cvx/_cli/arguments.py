"""From the text of options to logs, sets and policies."""

import csv
import math
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

from .._api.log import BanditLog, log_data
from .._api.read_log import read_log
from .._core.checks import listed, number, suggestion, whole_number
from .._data.columns import match
from .._data.frames import candidates, find_columns
from .._data.reading.folder import find_files, is_folder_or_glob
from .._data.reading.read import read_table
from .._policies.given import is_logging, policy_table
from .._policies.rule import PolicyClass
from .._policies.softmax import Softmax
from .._policies.table import Table
from .._saved.netcdf import load
from .._saved.writing import writable
from .._sets.base import UncertaintySet
from .._sets.group_shift import GroupShift
from .._sets.kl import KLBall
from .._sets.moment import Moment
from .._sets.ratio import RatioBound
from .options import (
    ClassOptions,
    FileOptions,
    LearningShiftOptions,
    LogOptions,
    OutputOptions,
    PolicyClassName,
)
from .terminal import tell


def names(texts: list[str] | None) -> list[str]:
    """The comma-separated names in every use of a flag. One that holds a comma goes in double quotes."""
    found: list[str] = []
    for text in texts or []:
        given = [name.strip() for row in csv.reader([text], skipinitialspace=True) for name in row]
        found += [name for name in given if name and name not in found]
    return found


def context_columns(log: BanditLog, wanted: list[str], flag: str) -> list[str]:
    """The log's context columns that a ``flag`` names, as the log spells them."""
    try:
        places = find_columns(log.context, wanted)
    except ValueError as error:
        raise ValueError(f"{flag} must name columns of --context. {error}") from None
    return [log.context[places[name]] for name in wanted]


def _number(text: str, flag: str, form: str) -> float:
    """The number in a flag's text. ``form`` is an example of the flag's use, for the error."""
    try:
        return number(float(text), flag)
    except ValueError:
        raise ValueError(f"{flag} needs a number where it has {text!r}. Write {flag} {form}.") from None


def split(text: str, flag: str, form: str) -> tuple[str, str]:
    """A flag's text before and after its last equals sign."""
    left, sign, right = text.rpartition("=")
    if not sign:
        raise ValueError(f"{flag} {text!r} lacks an '='. Write {flag} {form}.")
    return left.strip(), right


def ends_of(text: str, flag: str, form: str) -> dict[str, float]:
    """``LOW:HIGH``, where either may be left out, or one number, as the keyword arguments of a ``Moment``."""
    if ":" not in text:
        return {"equals": _number(text, flag, form)}
    ends = zip(("lower", "upper"), text.split(":", 1), strict=True)
    return {side: _number(end, flag, form) for side, end in ends if end.strip()} or ends_of("", flag, form)


def by_action(texts: list[str] | None, flag: str, form: str) -> dict[str, str]:
    """The text for each action, from the texts ``ACTION=TEXT`` of a repeated flag."""
    pairs = [split(text, flag, form) for text in texts or []]
    if len(dict(pairs)) < len(pairs):
        raise ValueError(f"{flag} names an action twice: {listed(texts or [])}.")
    return dict(pairs)


def _costs(texts: list[str] | None, flag: str) -> dict[str, float]:
    """The cost of each action, from the texts ``ACTION=COST`` of a repeated flag."""
    form = "letter=0.5"
    return {action: _number(cost, flag, form) for action, cost in by_action(texts, flag, form).items()}


def file_options(options: FileOptions) -> dict[str, Any]:
    """The options on how a file is read, as keyword arguments of the readers."""
    return {field.name: getattr(options, field.name) for field in fields(FileOptions)}


def _simulated_rows(options: LogOptions, path: Path) -> Any:
    """A classification set as a log: one uniformly drawn class for each row, which earns 1 if it is right."""
    from ..datasets import ClassificationBandit

    context = names(options.context)
    classes = names(options.classes)
    frame = read_table(
        path, columns=context + classes, categorical=names(options.categorical), **file_options(options)
    )
    tell("note", "The log is simulated: each row gets one class at random, which earns 1 if it is right.")
    return ClassificationBandit(
        frame, context=context, label=classes if len(classes) > 1 else classes[0]
    ).sample()


def open_log(options: LogOptions, path: Path | None = None) -> BanditLog:
    """The log that the options name, or another with the same columns."""
    roles = {
        name: getattr(options, name)
        for name in ("action", "reward", "propensity", "count", "weight", "cluster")
    }
    shared: dict[str, Any] = {
        "context": names(options.context),
        "action_cost": _costs(options.action_cost, "--action-cost") or None,
        "higher_is_better": not options.lower_is_better,
        "categorical": names(options.categorical),
        "drop_missing": options.drop_missing,
    }
    if names(options.classes) and not any(roles.values()):
        simulated = _simulated_rows(options, path or options.log)
        shared["categorical"] = [name for name in shared["categorical"] if name not in names(options.classes)]
        return BanditLog(simulated, action="action", reward="reward", propensity="propensity", **shared)
    if names(options.classes) or not (options.action and options.reward):
        raise ValueError(
            "Name the log's columns with --action and --reward, or a classification set's with --classes alone."
        )
    return read_log(path or options.log, **shared, **roles, **file_options(options))


def _cluster(options: LogOptions) -> AbstractContextManager[None]:
    """The connection to the cluster that the options name, if they name one."""
    if options.scheduler is None and options.workers is None:
        return nullcontext()
    from .._dask.cluster import connected

    return connected(options.scheduler, options.workers)


@contextmanager
def opened(options: LogOptions) -> Iterator[BanditLog]:
    """Open the log and print its notes. Any cluster that it needs stays connected until the block ends.

    How the columns were understood is said at the end, so that bad input gets a single message.
    """
    with _cluster(options):
        log = open_log(options)
        for note in log_data(log).notes:
            tell("note", note)
        yield log
    if kinds := log._column_kinds():
        tell("note", kinds)


def _files_of(given: Path | str) -> list[Path]:
    """The files that an input names. Text may be an action's label, so only a path is taken for a folder or a glob."""
    if isinstance(given, Path) and is_folder_or_glob(given):
        return find_files(str(given))[1]
    return [Path(os.path.expanduser(given))]


def _is_same_file(first: Path, second: Path) -> bool:
    """Whether two paths lead to one file, also on a disk that ignores letter case."""
    if os.path.exists(first) and os.path.exists(second):
        return first.samefile(second)
    return first.resolve() == second.resolve()


def check_outputs(outputs: list[Path | None], inputs: list[Path | str]) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input."""
    if not any(outputs):
        return
    taken = [file for given in inputs for file in _files_of(given)]
    for path in filter(None, outputs):
        target = writable(path)
        if any(_is_same_file(target, file) for file in taken):
            raise ValueError(
                f"{str(path)!r} would be overwritten, but this command needs it. Choose another name."
            )
        taken.append(target)


def check_output_options(output: OutputOptions, inputs: list[Path | str]) -> None:
    """Refuse, before any work, what is wrong with the options on a result's output."""
    if output.population is not None:
        whole_number(output.population, "--population", least=1)
    check_outputs([output.out, output.report], [*inputs, output.baseline])


def _mean(text: str, log: BanditLog) -> Moment:
    """The bounds on a column's mean that one ``--mean`` sets."""
    name, bounds = split(text, "--mean", "age=40:45")
    (column,) = context_columns(log, [name], "--mean")
    if log_data(log).known_contexts.columns[column].dtype.kind not in "biuf":
        raise ValueError(f"--mean needs a numeric column, and {column!r} is not. Use --share for a level.")
    return Moment(column, name=f"mean of {column}", **ends_of(bounds, "--mean", "age=40:45"))


def _share(text: str, log: BanditLog) -> Moment:
    """The bounds on a level's share that one ``--share`` sets."""
    form = "sex=female=0.45:0.55"
    subject, limits = split(text, "--share", form)
    name, sign, level = subject.partition("=")
    if not sign:
        raise ValueError(f"--share {text!r} needs a column, a level and bounds. Write --share {form}.")
    (column,) = context_columns(log, [name.strip()], "--share")
    bounds = ends_of(limits, "--share", form)
    if not all(0 <= bound <= 1 for bound in bounds.values()):
        raise ValueError(
            f"--share {text!r} needs bounds from 0 to 1. If these are percentages, divide by 100."
        )
    levels = log_data(log).known_contexts.select([column], "--share")
    example = levels.levels()[1]
    known = levels.columns[column][example]
    if (place := match(known, [level.strip()])[0]) < 0:
        raise ValueError(f"Column {column!r} has no level {level!r}. {suggestion(level, known)}")

    def has_level(support: Any) -> Any:
        return match(known, support[column]) == place

    return Moment(has_level, name=f"share of {column}={level.strip()}", **bounds)


def _ball(radius: float | None, flag: str) -> KLBall:
    """The ball of a flag's radius. One that was left out allows no shift."""
    return KLBall(number(0.0 if radius is None else radius, flag, least=0, infinite=True))


def shift_arguments(options: LearningShiftOptions, log: BanditLog) -> dict[str, Any]:
    """The keyword arguments ``context_set``, ``reward_set`` and ``reward_model``."""
    context_set: UncertaintySet = _ball(options.context_radius, "--context-radius")
    reward_set = _ball(options.reward_radius, "--reward-radius")
    if columns := names(options.group_shift):
        context_set &= GroupShift(context_columns(log, columns, "--group-shift"))
    if options.ratio is not None:
        bounds = ends_of(options.ratio, "--ratio", "0.5:2")
        if "equals" in bounds:
            raise ValueError("--ratio needs a colon: ':2' says that no context more than doubles.")
        context_set &= RatioBound(lower=bounds.get("lower", 0.0), upper=bounds.get("upper", math.inf))
    for text in options.mean or []:
        context_set &= _mean(text, log)
    for text in options.share or []:
        context_set &= _share(text, log)
    return {"context_set": context_set, "reward_set": reward_set, "reward_model": options.reward_model.value}


def effect_set(options: LearningShiftOptions) -> KLBall | None:
    """The ball of ``--effect-radius``, if that was given."""
    return None if options.effect_radius is None else _ball(options.effect_radius, "--effect-radius")


def require_radii(options: LearningShiftOptions, forward: bool) -> None:
    """Refuse to learn from a log without sites unless both radii are stated."""
    if forward:
        raise ValueError("--forward needs --by, the column of periods.")
    radii = {"--context-radius": options.context_radius, "--reward-radius": options.reward_radius}
    if missing := [flag for flag, radius in radii.items() if radius is None]:
        raise ValueError(
            f"Missing option {' and '.join(missing)}. State how far things may shift or, if the log has a column "
            "of sites or periods, name it with --by to have that measured."
        )


def refuse_learning_options(shift: LearningShiftOptions, learning: ClassOptions) -> None:
    """Refuse the options on how a class is learned, which would have no effect on a fixed policy."""
    for options in (shift, learning):
        for field in fields(options):
            if field.name != "reward_model" and getattr(options, field.name) != field.default:
                raise ValueError(
                    f"--{field.name.replace('_', '-')} is only for learning a policy class, and --policy is fixed. "
                    "Leave one of them out: backtest measures the shift from the sites."
                )


def refuse_site_column(options: ClassOptions, by: str | None) -> None:
    """Refuse a policy that would look at the column of sites."""
    if by is not None and candidates(names(options.policy_columns), by):
        raise ValueError(
            f"A policy that looks at {by!r} has no rule for a new one. Leave it out of --policy-columns."
        )


def policy_argument(text: str, log: BanditLog) -> Any:
    """The policy that a flag names: an action's label if there is one, or else ``logging``, or else a saved fit."""
    is_file = text.endswith(".nc") or Path(text).is_file()
    return (
        load(text) if is_file and text != "logging" and match(log_data(log).actions, [text])[0] < 0 else text
    )


def baseline_argument(text: str, log: BanditLog) -> Any:
    """The baseline, checked now and not once a policy has been learned."""
    baseline = policy_argument(text, log)
    if not is_logging(baseline, log_data(log).actions):
        policy_table(baseline, log_data(log).known_contexts, log_data(log).actions, None)
    return baseline


def policy_class(options: ClassOptions, log: BanditLog) -> PolicyClass:
    """The class that the options describe."""
    columns = None
    if options.policy_columns is not None:
        columns = context_columns(log, names(options.policy_columns), "--policy-columns")
    if options.policy_class is PolicyClassName.tree:
        from .._policies.tree import Tree

        return Tree(columns) if options.max_depth is None else Tree(columns, max_depth=options.max_depth)
    if options.max_depth is not None:
        raise ValueError("--max-depth is for --policy-class tree.")
    return Table(columns) if options.policy_class is PolicyClassName.table else Softmax(columns)
