"""`jit` with many shapes, interrupts, threads and forks."""

import gc
import random
import subprocess
import sys
import tempfile
import threading
import warnings

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.autodiff.internal import MODE, SCOPE
from tinygrad_math.compiler import budget, compiled
from tinygrad_math.nn import functional as F


def test_many_lengths_are_not_recorded_and_built_without_end(recordings, builds):
    step = tm.jit(lambda x: (x * x).sum(), "c")
    with pytest.warns(tm.NotCompiledWarning, match="pad batches") as caught:
        for n in list(range(1, 61)) * 40:
            assert step(np.ones(n)).item() == n
    assert len(caught) == 1 and len(recordings) < 40 and len(builds) <= 4


def interrupted(function, at):
    """Raise KeyboardInterrupt at that line of all that run. Returns how many did."""
    lines = 0

    def trace(frame, event, _):
        nonlocal lines
        lines += 1
        if lines == at:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    try:
        sys.settrace(trace)
        function()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(previous)
    return lines


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_after_an_interrupt_anywhere_the_next_call_is_right():
    model, rng = nn.Linear(1, 1).astype("float64"), random.Random(0)

    def f(x):
        model.zero_grad()
        model(x).sum().backward()
        with tm.no_grad():
            return model.weight.grad * model.weight

    def start():
        step = tm.jit(f, "numpy")
        return step, lambda: [step(np.ones(1)) for _ in range(4)]

    start()[1]()
    mode, lines = MODE.get(), interrupted(start()[1], 0)
    for at in rng.sample(range(1, lines), 60):
        step, calls = start()
        interrupted(calls, at)
        assert (MODE.get(), SCOPE.get(), gc.isenabled(), sys.getprofile()) == (
            mode,
            None,
            True,
            None,
        )
        for x in range(4):
            model.weight.data = [[x]]
            assert step(np.full(1, 2.0)).item() == 2 * x


def run(program, tmp_path):
    head = f"""
import os, threading, warnings, numpy as np, tinygrad_math as tm
os.environ["XDG_CACHE_HOME"] = {str(tmp_path)!r}
"""
    command = [sys.executable, "-c", head + program]
    return subprocess.run(command, capture_output=True, text=True, timeout=100).stdout.strip()


def test_a_thread_that_outlives_the_main_one_can_build(tmp_path):
    program = """
def late():
    threading.main_thread().join()
    step = tm.jit(lambda x: x * 2, "c")
    print([step(np.array(i)).item() for i in range(4)])
threading.Thread(target=late).start()
"""
    assert run(program, tmp_path) == "[0, 2, 4, 6]"


def test_a_fork_while_another_thread_is_inside_a_call(tmp_path):
    program = """
import signal
inside, done = threading.Event(), threading.Event()
wait = tm.Op("wait", lambda x: (x > 9 and (inside.set() or done.wait())) or x, None, pure=False)
step = tm.jit(lambda x: wait(x) * 2, "numpy")
[step(np.array(1)) for _ in range(3)]
threading.Thread(target=step, args=[np.array(10)]).start()
inside.wait()
if not (child := os.fork()):
    signal.alarm(20)
    os._exit(step(np.array(4)).item())
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
done.set()
"""
    assert run(program, tmp_path) == "8"


def test_with_no_temporary_folder_auto_stays_on_numpy(builds, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    monkeypatch.setattr(budget, "BUILD_COST", 0)
    monkeypatch.setattr(compiled, "_reported", set())
    step = tm.jit(lambda x: x * 2)
    with pytest.warns(tm.NotCompiledWarning, match="run on NumPy.*TMPDIR"):
        assert [step(np.array(i)).item() for i in range(5)] == [0, 2, 4, 6, 8]


def test_fits_with_dropout_compile_in_several_threads():
    x, losses = np.linspace(-1, 1, 64)[:, None], []

    def work():
        model = nn.Sequential(nn.Linear(1, 16), nn.Dropout(0.1), nn.Linear(16, 1))
        settings = {"loss": F.mse_loss, "optimizer": optim.Adam(model.parameters(), 0.02)}
        history = tm.fit(model, x, 2 * x, epochs=20, batch_size=8, progress=False, **settings)
        losses.append(history["loss"][-1])

    threads, interval = [threading.Thread(target=work) for _ in range(4)], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
    finally:
        sys.setswitchinterval(interval)
    assert [x.message for x in caught if x.category is tm.NotCompiledWarning] == []
    assert len(losses) == 4 and max(losses) < 0.2 and gc.isenabled()
