"""``write_report``: one self-contained page about a policy."""

import os
from functools import cache
from importlib import resources
from typing import Any

import xarray as xr

from .._saved.writing import replacing
from .parts import Parts


@cache
def _environment() -> Any:
    """Jinja's environment, which compiles each template of this folder once."""
    import jinja2

    return jinja2.Environment(
        loader=jinja2.FunctionLoader(
            lambda name: resources.files(__package__).joinpath(name).read_text("utf-8")
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _write(template: str, content: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Fill a template of this folder, and write it as HTML."""
    with replacing(path) as draft:
        # A command line may hold a file name that is not valid Unicode.
        draft.write_text(_environment().get_template(template).render(content), "utf-8", errors="replace")


def write_page(parts: Parts, path: str | os.PathLike[str], command: str | None) -> None:
    """Write the page of parts that belong together."""
    from . import answers, figures, recommendation, sections

    result = parts.result
    thin = answers.thin_data(parts)
    content: dict[str, Any] = {
        "attrs": result.attrs,
        "thin": thin,
        "answers": answers.answers(parts, bool(thin)),
        "recommendation": recommendation.recommendation(parts),
        "figures": figures.figures(parts),
        "command": command,
    }
    _write("page.html.jinja", content | sections.sections(parts), path)


def write_report(
    result: xr.Dataset,
    path: str | os.PathLike[str],
    *,
    certificate: xr.Dataset | None = None,
    comparison: xr.Dataset | None = None,
    held_out: xr.Dataset | None = None,
    diagnosis: xr.Dataset | None = None,
    break_even: xr.Dataset | None = None,
    command: str | None = None,
    backtest: xr.Dataset | None = None,
    population: int | None = None,
) -> None:
    """Write one HTML page that recommends for or against a policy, and says in plain words why.

    The page has no scripts and loads nothing, so it opens offline and can be sent on. It computes
    nothing anew: a part that is not given is said to be not checked. It recommends the policy only
    if its gain over a baseline other than ``"logging"`` is sure on rows or sites that it has not seen,
    with no warning of thin data and no failed certificate.

    Parameters
    ----------
    result
        A result of :func:`learn_policy` or :func:`evaluate_policy`. A sweep is plotted whole and
        described at its largest radii. A baseline's result has an estimate in place of the guarantee.
        A result of :func:`backtest` makes a shorter page, which can take only a ``diagnosis``.
        One of :func:`monitor` makes a page of its periods, which takes only a ``command``.
    path
        The file, usually ending in ``.html``. If writing fails, any file already there is left whole.
    certificate, comparison, held_out, diagnosis, break_even
        Results of :func:`certify_policy`, :func:`compare_policies`, :func:`cross_validate`,
        :func:`diagnose` and :func:`break_even_radius`, for the same policy, log and outcome. Only
        ``comparison`` and ``break_even`` may come from another log, such as a test set, and the page says so.
    command
        The command or code that made the result, to be shown as it is.
    backtest
        A result of :func:`backtest` for the same policy, or for its class as it was learned. Its bounds
        are then the guarantee, and decide the recommendation.
    population
        The number of people to whom the policy would apply, for totals of its gain and cost.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd, pathlib, tempfile
    >>> frame = pd.DataFrame({"sent": ["mail", "none"] * 2, "voted": [1, 1, 0, 0], "n": [60, 40, 40, 60]})
    >>> log = fd.BanditLog(frame, context=[], action="sent", reward="voted", count="n")
    >>> result = fd.evaluate_policy(log, "mail", context_set=fd.KLBall(0), reward_set=fd.KLBall(0.01))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fd.write_report(result, path := pathlib.Path(folder) / "report.html")
    ...     "Everybody gets mail." in path.read_text("utf-8")
    True
    """
    if not isinstance(command, str | None):
        raise TypeError(f"command must be text, not a {type(command).__name__}. For a list, use shlex.join.")
    others: dict[str, Any] = {
        "backtest": backtest,
        "certificate": certificate,
        "comparison": comparison,
        "held_out": held_out,
        "diagnosis": diagnosis,
        "break_even": break_even,
    }
    if isinstance(result, xr.Dataset) and "value_alarm" in result.data_vars:
        from . import periods

        if given := [
            name for name, part in (others | {"population": population}).items() if part is not None
        ]:
            raise ValueError(
                f"The page of a monitor's result takes no {given[0]}. Put that in the fit's report."
            )
        _write("periods.html.jinja", periods.content(result) | {"command": command}, path)
    else:
        write_page(Parts.checked(result, population, **others), path, command)
