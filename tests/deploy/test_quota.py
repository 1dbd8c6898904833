"""Threads under a container's CPU quota."""

import builtins
import io
import os

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from keras_selcurr.environment import cores, start_tensorflow

pytestmark = pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="Linux has quotas")
QUOTA_FILE = "/sys/fs/cgroup/cpu.max"


@pytest.fixture
def two_of_many_cores(monkeypatch):
    """A machine of 64 cores, whose cgroup allows the time of one and a half."""
    exists, opened = os.path.exists, builtins.open

    def with_quota(file, *arguments, **options):
        is_quota = file == QUOTA_FILE
        return io.StringIO("150000 100000\n") if is_quota else opened(file, *arguments, **options)

    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr(os.path, "exists", lambda path: path == QUOTA_FILE or exists(path))
    monkeypatch.setattr(builtins, "open", with_quota)
    monkeypatch.setattr(os, "environ", {})
    with threadpool_limits(3):
        yield


def test_every_library_keeps_to_the_quota(two_of_many_cores):
    start_tensorflow()
    assert cores() == 2
    assert os.environ["TF_NUM_INTRAOP_THREADS"] == os.environ["OMP_NUM_THREADS"] == "2"
    assert {pool["num_threads"] for pool in threadpool_info()} == {2}


def test_the_users_own_number_of_threads_stays(two_of_many_cores):
    os.environ.update(own := {"OPENBLAS_NUM_THREADS": "3", "TF_NUM_INTRAOP_THREADS": "5"})
    before = threadpool_info()
    start_tensorflow()
    assert os.environ.items() >= own.items() and threadpool_info() == before
