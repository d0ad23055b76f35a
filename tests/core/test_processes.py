"""Threads that import, and processes that fork."""

import multiprocessing
import sys
import threading
import time
from types import ModuleType

import numpy as np
import pytest

import dnnl
from dnnl.core import forking
from dnnl.core.op import Op
from dnnl.runtime import cache, call_cache, engine, verbose

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.mark.parametrize("name", ["cupy", "jax", "torch.nn"])
def test_a_library_that_another_thread_is_importing_is_passed_over(monkeypatch, name):
    torch = pytest.importorskip("torch")

    class Unseen(torch.Tensor):
        """So that no cache knows its class."""

    x = torch.ones(3).as_subclass(Unseen)
    monkeypatch.setitem(sys.modules, name, ModuleType(name))
    assert dnnl.ops.sum(x) == 3
    with pytest.raises(dnnl.InvalidArgumentsError):
        dnnl.ops.sum("no array")


def exit_code_of_a_fork(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(20)
    child.kill()
    return child.exitcode


def new_problem():
    with dnnl.verbose("dispatch"), engine._lock:
        assert dnnl.ops.sum(np.ones((3, 41)), 1).tolist() == [41] * 3


def test_a_child_does_not_inherit_the_locks_of_other_threads():
    locks = [cache.programs._lock, cache.choices._lock, call_cache._lock, engine._lock]
    locks += [verbose._lock, getattr(Op.tensors, "lock", threading.Lock())]
    are_held, may_go = threading.Event(), threading.Event()

    def hold():
        for lock in locks:
            lock.acquire()
        are_held.set()
        may_go.wait()
        for lock in locks:
            lock.release()

    assert dnnl.ops
    threading.Thread(target=hold).start()
    are_held.wait()
    try:
        assert exit_code_of_a_fork(new_problem) == 0
    finally:
        may_go.set()


def test_a_fork_waits_for_a_lazy_import(tmp_path, monkeypatch):
    (tmp_path / "slow_module.py").write_text("import time\ntime.sleep(0.2)\nDONE = True")
    monkeypatch.syspath_prepend(tmp_path)
    threading.Thread(target=forking.import_lazily, args=["slow_module"]).start()
    while "slow_module" not in sys.modules:
        time.sleep(0.001)
    assert exit_code_of_a_fork(lambda: forking.import_lazily("slow_module").DONE) == 0


@pytest.mark.gpu
def test_the_gpu_in_a_forked_child_names_the_cause(gpu):
    md = dnnl.MemoryDesc((4,), "f32")
    memory = dnnl.Memory(md, gpu)
    memory.numpy()

    def use_the_gpu():
        with pytest.raises(dnnl.DeviceError, match="forked"):
            memory.numpy()

    assert exit_code_of_a_fork(use_the_gpu) == 0
