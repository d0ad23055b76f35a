"""Worker processes keep results in order, and outlive each other."""

import multiprocessing
import os
import time

import pytest

from dnnl.cli.benchdnn.jobs import in_processes
from dnnl.cli.benchdnn.result import Result


def act(task):
    if task == "die":
        os._exit(7)
    time.sleep(0.3 * (task == "slow"))
    return Result("PASSED", str(os.getpid()), spoils_process=task == "spoil")


def test_results_keep_their_order_through_a_death():
    tasks = ["slow", "quick", "die", "quick", "quick"]
    given, results = zip(*in_processes(act, tasks, 2), strict=True)
    assert list(given) == tasks
    assert [result.status for result in results] == [*["PASSED"] * 2, "FAILED", *["PASSED"] * 2]
    assert results[2].reason == "its process died with exit code 7"
    assert not multiprocessing.active_children()


def test_a_spoiled_process_is_replaced():
    first, second, third = (
        result.reason for _, result in in_processes(act, ["quick", "spoil", "quick"], 1)
    )
    assert first == second != third


def blas_threads(_):
    return Result("PASSED", os.environ["OPENBLAS_NUM_THREADS"])


@pytest.mark.parametrize("given", ["", "3"])
def test_a_process_has_one_blas_thread_unless_the_user_chose(monkeypatch, given):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", given)
    if not given:
        monkeypatch.delenv("OPENBLAS_NUM_THREADS")
    ((_, result),) = in_processes(blas_threads, [None], 2)
    assert result.reason == (given or "1")
