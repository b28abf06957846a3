"""The reproduction's command and its statistics. `python -m paper --quick` runs the experiments themselves."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fdro_cvx as fd
from fdro_cvx.baselines import ImportanceSampling, learn_policy
from fdro_cvx.datasets import load_voting
from paper import real, summaries
from paper.__main__ import main
from paper.methods import IS


def test_absent_data_is_named_and_the_rest_runs_and_can_be_redrawn(tmp_path, capsys):
    main(["scene", "convergence", "--quick", "--data", str(tmp_path), "--out", str(tmp_path)])
    assert "scene: skipped. Put scene.csv in a folder" in capsys.readouterr().out
    outputs = [tmp_path / f"convergence.{suffix}" for suffix in ("md", "png")]
    before = [path.read_bytes() for path in outputs]
    for path in outputs:
        path.unlink()
    main(["--redraw", "--out", str(tmp_path)])
    assert [path.read_bytes() for path in outputs] == before


def test_an_unknown_experiment_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["secne"])
    assert "The choices are: bernoulli, scene" in capsys.readouterr().err


def test_a_gain_has_the_interval_of_a_paired_t_test():
    old, new = np.random.default_rng(0).normal(size=(2, 10))
    parts = [{"method": IS, "radius": 0.0, "value": old}, {"method": "new", "radius": 0.1, "value": new}]
    numbers = pd.concat(pd.DataFrame(part | {"run": range(10), "measure": "test"}) for part in parts)
    found = summaries.summary(summaries.gains(numbers.sample(frac=1, random_state=0))).set_index("method")
    mean, half = found.loc["new", ["mean", "half"]]
    assert (mean - half, mean + half) == pytest.approx(stats.ttest_rel(new, old).confidence_interval())


def test_the_slope_of_a_power_law():
    numbers = pd.DataFrame({"run": [0, 0, 1, 1], "rows": [10, 1000] * 2, "value": [1, 0.1, 3, 0.3]})
    assert summaries.slopes(numbers.assign(radius=0.1, measure="error"))["mean"].item() == pytest.approx(-0.5)


def test_votings_terms_average_to_the_importance_sampling_estimate(public_data):
    _, log = load_voting(public_data("ggl2008_voting.csv.xz"))
    fit = learn_policy(log, fd.Softmax(restarts=1), method=ImportanceSampling())
    assert real._importance_terms(log, fit).mean() == pytest.approx(fit.value.item())
