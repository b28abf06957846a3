"""``write_report``: one self-contained page about a policy."""

import os
from importlib import resources
from typing import Any

import xarray as xr

from .._saved.writing import replacing
from .parts import Parts


def _page(parts: Parts, command: str | None) -> str:
    """The page as HTML."""
    import jinja2

    from . import answers, figures, sections, summary

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = resources.files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    result = parts.result
    thin = answers.thin_data(parts)
    content: dict[str, Any] = {
        "attrs": result.attrs,
        "thin": thin,
        "answers": answers.answers(parts, bool(thin)),
        "policy_lines": summary.policy_lines(result),
        "has_rules": "rules" in result,
        "changes": summary.population_changes(result, most=6),
        "figures": figures.figures(parts),
        "command": command,
    }
    return environment.from_string(template).render(content | sections.sections(parts))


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
) -> None:
    """Write one HTML page that says in plain words what a policy does and what it guarantees.

    The page has no scripts and loads nothing, so it opens offline and can be sent on. It computes
    nothing anew: a part that is not given is said to be not checked.

    Parameters
    ----------
    result
        A result of :func:`learn_policy` or :func:`evaluate_policy`. A sweep is plotted whole and
        described at its largest radii. A baseline's result has an estimate in place of the guarantee.
    path
        The file, usually ending in ``.html``. If writing fails, any file already there is left whole.
    certificate, comparison, held_out, diagnosis, break_even
        Results of :func:`certify_policy`, :func:`compare_policies`, :func:`cross_validate`,
        :func:`diagnose` and :func:`break_even_radius`, for the same policy, log and outcome. Only
        ``comparison`` and ``break_even`` may come from another log, such as a test set, and the page says so.
    command
        The command or code that made the result, to be shown as it is.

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
    parts = Parts.checked(
        result,
        certificate=certificate,
        comparison=comparison,
        held_out=held_out,
        diagnosis=diagnosis,
        break_even=break_even,
    )
    if not isinstance(command, str | None):
        raise TypeError(f"command must be text, not a {type(command).__name__}. For a list, use shlex.join.")
    with replacing(path) as draft:
        # A command line may hold a file name that is not valid Unicode.
        draft.write_text(_page(parts, command), "utf-8", errors="replace")
