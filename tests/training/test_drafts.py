"""The temporary files that a save writes through."""

import os
import subprocess
import sys

import pytest

import tinygrad_math as tm
from tinygrad_math import nn

pytest.importorskip("fcntl")

STALLED_SAVE = """
import os, sys
import tinygrad_math as tm

replace = os.replace
os.replace = lambda *paths: (print(flush=True), input(), replace(*paths))
tm.save(tm.nn.Linear(2, 3), sys.argv[1])
"""


@pytest.mark.parametrize("killed", [True, False])
def test_a_save_removes_the_draft_of_a_killed_one_and_not_of_a_live_one(tmp_path, killed):
    command = [sys.executable, "-c", STALLED_SAVE, tmp_path / "theirs"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        (draft,) = tmp_path.iterdir()
        if killed:
            other.kill()
            other.wait()
        else:
            os.utime(draft, (0, 0))
        tm.save(nn.Linear(1, 1), tmp_path / "ours")
        other.communicate(None if killed else b"\n")
    assert sorted(os.listdir(tmp_path)) == (["ours"] if killed else ["ours", "theirs"])


def test_other_files_stay_and_so_does_a_draft_that_was_just_opened(tmp_path):
    old = ["film.part", ".0123456789abcdef.part", ".tinygrad_math-notes.part"]
    abandoned, opened = (f".tinygrad_math-{digit * 16}.part" for digit in "01")
    for name in (*old, abandoned):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 0))
    (tmp_path / opened).touch()
    tm.save(nn.Linear(1, 1), tmp_path / "ours")
    assert set(os.listdir(tmp_path)) == {*old, opened, "ours"}
