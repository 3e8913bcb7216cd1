"""Two trainings at once on the same cores, against one alone: `python -m benchmarks.together`."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from statistics import mean, median

from . import processes, report

WORKLOADS = ["digits", "mnist", "lenet", "lstm", "gpt"]
ROUNDS, SECONDS = 5, 0.5


def row(workload: str) -> list[str]:
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(2) as threads:
        command = "-m", "benchmarks.worker", "compiled", workload
        both = [stack.enter_context(processes.Process(*command)) for _ in range(2)]
        for process in both:
            process.ask(None)
            process.ask("start")

        def step_time(running: list) -> float:
            return mean(threads.map(lambda x: x.ask(SECONDS)["seconds"], running))

        rounds = [(step_time(both[:1]), step_time(both)) for _ in range(ROUNDS)]
    times = [report.duration(median(x)) for x in zip(*rounds, strict=True)]
    return [workload, *times, f"{median(two / one for one, two in rounds):.2f}"]


if __name__ == "__main__":
    print(report.table(["", "alone", "beside another", "ratio"], list(map(row, WORKLOADS))))
