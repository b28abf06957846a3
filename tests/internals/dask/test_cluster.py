"""Worker processes on loopback. They do not see patched limits, so most logs are past the real ones."""

import gc
import os
import signal
import socket
import time

import dask
import dask.dataframe as dd
import numpy as np
import psutil
import pytest
import xarray as xr
from distributed import default_client, futures_of, get_worker
from distributed.utils import get_mp_context

import fdro_cvx as fd
from fdro_cvx._core import limits
from fdro_cvx._dask.cluster import connected
from fdro_cvx._dask.kl_passes import Passes
from fdro_cvx._rewards.fitted import FittedRewards
from fdro_cvx._rewards.model import RewardModel
from fdro_cvx._rewards.registry import fitted_rewards

pytestmark = [
    pytest.mark.xdist_group("cluster"),
    pytest.mark.filterwarnings("ignore::fdro_cvx.CoverageWarning"),
]

COLUMNS = {"context": ["area"], "action": "offer", "reward": "spend"}
WORKERS = 4
# Workers are forked from a server that has imported these once. Each still imports the package for itself.
LIBRARIES = ["distributed", "dask.dataframe", "xarray", "numba", "scipy.stats", "sklearn.ensemble"]
SETTINGS = {"multiprocessing-method": "forkserver", "profile.enabled": False}
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.05)}


@pytest.fixture(scope="module")
def client():
    """Enough workers that one is left when the tests have killed three, since none is restarted.

    A restart cannot be relied on. Fifteen seconds after a worker is lost, a ``LocalCluster`` closes its nanny for
    good unless a worker of that name is up at that moment, and it is not if it starts slowly or was killed again.
    """
    with dask.config.set({f"distributed.worker.{name}": each for name, each in SETTINGS.items()}):
        get_mp_context().set_forkserver_preload(LIBRARIES)
        with connected(None, WORKERS):
            for nanny in default_client().cluster.workers.values():
                nanny.close_gracefully()
            default_client().run(gc.freeze)
            default_client().run(gc.set_threshold, 100_000)
            yield default_client()


@pytest.fixture(scope="module")
def frame(sales):
    return sales(140_000)


@pytest.fixture(scope="module")
def folder(frame, tmp_path_factory):
    """Files of uneven sizes, one of them empty, of which none holds every area."""
    path = tmp_path_factory.mktemp("log")
    for number, (first, last) in enumerate([(0, 0), (0, 9), (9, 60_000), (60_000, 90_000), (90_000, None)]):
        part = frame[first:last]
        part.assign(area=part.area.cat.remove_unused_categories()).to_parquet(path / f"{number}.parquet")
    return path


@pytest.fixture
def tenth(client, frame, monkeypatch):
    """A tenth of the rows, under a tenth of the limit on distinct values, in the workers too."""

    def limit_to(values):
        from fdro_cvx._core import limits

        limits.SUMMARY_VALUES = values

    real = limits.SUMMARY_VALUES
    monkeypatch.setattr(limits, "SUMMARY_VALUES", real // 10)
    client.run(limit_to, real // 10)
    yield frame[::10].reset_index(drop=True)
    client.run(limit_to, real)


def kill_a_holder(client, parts):
    """End the worker of this test's cluster that keeps the third partition, and return its address."""
    holder = next(iter(client.who_has(futures_of(parts._kept[1][2])).values()))[0]
    process = client.run(os.getpid, workers=[holder])[holder]
    os.kill(process, signal.SIGKILL)
    return holder


def wait_until_lost(client, worker):
    """Return once the scheduler has dropped a worker, as it does when the worker's connection closes."""
    while worker in client.nthreads():
        time.sleep(0.01)


def test_the_cluster_listens_on_loopback_only(client):
    processes = [psutil.Process(pid) for pid in [os.getpid(), *client.run(os.getpid).values()]]
    sockets = [each for process in processes for each in process.net_connections() if each.status == "LISTEN"]
    assert len(processes) == 1 + len(client.nthreads()) > 1
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}


def test_a_scheduler_is_reached_by_its_address(client, monkeypatch):
    with connected(client.scheduler.address, None):
        assert default_client() is not client
        assert default_client().nthreads() == client.nthreads() != {}
    assert default_client() is client
    with pytest.raises(ValueError, match="not both"), connected(client.scheduler.address, 1):
        pass
    monkeypatch.setattr("fdro_cvx._dask.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ValueError, match="No Dask scheduler answers"), connected(address, None):
            pass


def test_a_chunked_array(client):
    values = xr.DataArray(np.random.default_rng(0).normal(size=(40, 9)), dims=("row", "draw"))
    lazy = fd.worst_case(values.chunk(row=15), fd.KLBall(0.1))
    xr.testing.assert_allclose(lazy.compute(), fd.worst_case(values, fd.KLBall(0.1)), rtol=1e-9)


def test_discrete_rewards(client, frame, cut, same):
    bought = frame.assign(spend=frame.spend > 1)
    logs = fd.BanditLog(cut(bought, 0, 5, 5, 70_000), **COLUMNS), fd.BanditLog(bought, **COLUMNS)
    same(*(fd.evaluate_policy(log, "coupon", **SHIFT, confidence=0.95) for log in logs))


def test_continuous_rewards(client, frame, folder, same):
    parts, whole = fd.read_log(folder, **COLUMNS), fd.BanditLog(frame, **COLUMNS)
    assert "in 5 partitions" in repr(parts)
    fit = fd.learn_policy(parts, fd.Tree(), **SHIFT)
    same(fit, fd.learn_policy(whole, fd.Tree(), **SHIFT))
    assert fd.certify_policy(parts, fit, **SHIFT).certified
    same(*(fd.evaluate_policy(log, "none", **SHIFT, confidence=0.95) for log in (parts, whole)))


def test_continuous_contexts(client, frame, folder, monkeypatch):
    monkeypatch.setattr(limits, "SAMPLED_ROWS", 2000)
    monkeypatch.setattr("fdro_cvx._dask.ascent.MOST_PASSES", 4)
    columns = COLUMNS | {"context": ["area", "age"]}
    frame, rows = (each.assign(spend=each.spend > 1) for each in (frame, dd.read_parquet(folder)))
    parts = fd.BanditLog(rows, **columns)
    fit = fd.learn_policy(parts, fd.Softmax(restarts=1), **SHIFT)
    conditional = fitted_rewards(parts._data.with_store(parts._data.store.sample)).conditional

    class SameModel(RewardModel):
        def _fit(self, log):
            return FittedRewards.of_conditional(log, conditional)

    expected = fd.evaluate_policy(fd.BanditLog(frame, **columns), fit, **SHIFT, reward_model=SameModel())
    assert fit.value.item() == pytest.approx(expected.value.item(), rel=1e-9)


def test_rows_are_regrouped_by_cluster_and_by_pair_though_a_worker_dies(client, tenth, same, monkeypatch):
    monkeypatch.setattr("fdro_cvx._dask.rows._ROWS", 5000)
    homes, shift = tenth.assign(home=tenth.index % 4000), SHIFT | {"reward_set": fd.ChiSquareBall(0.1)}
    logs = [fd.BanditLog(rows, **COLUMNS, cluster="home") for rows in (dd.from_pandas(homes, 3), homes)]
    assert "in 3 partitions" in repr(logs[0])
    expected = fd.evaluate_policy(logs[1], "logging", **shift, confidence=0.95)
    same(fd.evaluate_policy(logs[0], "logging", **shift, confidence=0.95), expected)
    before = set(client.nthreads())
    killed = kill_a_holder(client, logs[0]._data.store.partitioned.by_cluster)
    same(fd.evaluate_policy(logs[0], "logging", **shift, confidence=0.95), expected)
    wait_until_lost(client, killed)
    assert set(client.nthreads()) == before - {killed}


def test_a_worker_dies_while_reading_and_another_between_passes(
    client, frame, folder, same, tmp_path, monkeypatch
):
    token, killed = tmp_path / "alive", []
    token.touch()
    before = len(client.nthreads())

    def die_once(part):
        if len(part) == 30_000 and token.exists():
            get_worker()  # Raises in any process but one of this test's workers.
            token.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    rows = dd.read_parquet(folder)
    log = fd.BanditLog(rows.map_partitions(die_once, meta=rows._meta), **COLUMNS)
    assert not token.exists()
    assert len(client.nthreads()) == before - 1

    def kill_before_the_search(self, kernel, *arguments, one_pass=Passes.__call__):
        if kernel.__name__ == "_tilted" and not killed:
            killed.append(kill_a_holder(client, self.parts))
        return one_pass(self, kernel, *arguments)

    monkeypatch.setattr(Passes, "__call__", kill_before_the_search)
    same(*(fd.evaluate_policy(each, "logging", **SHIFT) for each in (log, fd.BanditLog(frame, **COLUMNS))))
    wait_until_lost(client, killed[0])
    assert len(client.nthreads()) == before - 2
