import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tinygrad_math as tm

SCRIPT = Path(__file__).with_name("ranks.py")


def launch(ranks, case, folder):
    """The finished job. If it hangs, mpiexec ends it with the status 255."""
    mpiexec = Path(sys.executable).with_name("mpiexec")
    command = [mpiexec, "-n", str(ranks), sys.executable, "-W", "error", SCRIPT, case, folder]
    environment = os.environ | {
        "PYTHONPATH": str(Path(tm.__file__).parents[1]),
        "OPENBLAS_NUM_THREADS": "1",
        "MPIEXEC_TIMEOUT": "100",
    }
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(("ranks", "backend"), [(2, "c"), (3, "numpy")])
def test_ranks_reach_the_weights_and_history_of_one_process(ranks, backend, tmp_path):
    job = launch(ranks, backend, tmp_path)
    assert job.returncode == 0, job.stderr
    expected = runpy.run_path(str(SCRIPT))["train"](seed=0, progress=False)
    assert 39 + 2 * 3 < len(expected) < 39 + 2 * 30  # it stopped early, after some replays
    for rank in range(ranks):
        np.testing.assert_allclose(np.load(tmp_path / f"{rank}.npy"), expected, rtol=1e-10)
    assert job.stderr.count(" 0/30 [00:00<?, ?epoch/s]") == 1


def test_weights_several_inputs_and_batches_give_what_one_process_gives(tmp_path):
    job = launch(2, "weighted", tmp_path)
    assert job.returncode == 0, job.stderr
    expected = runpy.run_path(str(SCRIPT))["weighted"]()
    for rank in range(2):
        np.testing.assert_allclose(np.load(tmp_path / f"{rank}.npy"), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("case", "words"), [("raises", "the disk is on fire"), ("differs", "rank 0 differ in x")]
)
def test_a_rank_that_raises_ends_the_job(case, words, tmp_path):
    job = launch(2, case, tmp_path)
    assert job.returncode == 1
    assert "Rank 1 failed" in job.stderr and words in job.stderr
