"""How many threads a compiled function takes."""

import pytest

from tinygrad_math.compiler.backends.c import threads

V1 = "3:cpu,cpuacct:/job\n2:memory:/job"
V1_FILES = "cpu,cpuacct/job/cpu.cfs_quota_us", "cpu,cpuacct/job/cpu.cfs_period_us"


@pytest.mark.parametrize(
    ("groups", "files", "settings", "expected"),
    [
        (None, {}, {}, 6),
        ("0::/", {"cpu.max": "max 100000"}, {}, 6),
        ("0::/", {"cpu.max": "250000 100000\n"}, {}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, {}, 1),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, {}, 3),
        (V1, dict(zip(V1_FILES, ["400000\n", "100000\n"], strict=True)), {}, 4),
        (V1, dict(zip(V1_FILES, ["-1\n", "100000\n"], strict=True)), {}, 6),
        (None, {}, {"OMP_NUM_THREADS": "5"}, 5),
        (None, {}, {"MPI_LOCALNRANKS": "2"}, 3),
        (None, {}, {"OMPI_COMM_WORLD_LOCAL_SIZE": "12"}, 1),
        ("0::/", {"cpu.max": "400000 100000"}, {"MPI_LOCALNRANKS": "2"}, 2),
    ],
)
def test_the_share_of_six_cores(groups, files, settings, expected, tmp_path, monkeypatch):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr("os.environ", settings)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(6), raising=False)
    assert threads.count(tmp_path) == expected
