"""The results as Markdown tables and as a chart."""

from pathlib import Path
from statistics import median

from .adapters import OURS
from .workloads import WORKLOADS


def duration(seconds: float) -> str:
    unit, scale = next(
        x for x in [("µs", 1e6), ("ms", 1e3), ("s", 1)] if seconds * x[1] < 999.5 or x[1] == 1
    )
    return f"{seconds * scale:.3g} {unit}"


def megabytes(size: float) -> str:
    return f"{size / 1e6:.1f} MB"


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def medians(runs: list[dict], key: str = "median") -> dict[str, float]:
    """One figure for each library, over the runs in which it was timed."""
    found: dict[str, list[float]] = {}
    for run in runs:
        for name, result in run.items():
            if "median" in result and key in result:
                found.setdefault(name, []).append(result[key])
    return {name: median(figures) for name, figures in found.items()}


def fastest_peer(runs: list[dict]) -> str | None:
    times = medians(runs)
    return min((name for name in times if name not in OURS), key=times.get, default=None)


def ratios(runs: list[dict]) -> list[float]:
    """The time of each run's fastest peer, over ours in that run."""
    return [
        run[peer]["median"] / run["compiled"]["median"]
        for run in runs
        if (peer := fastest_peer([run])) and "compiled" in medians([run])
    ]


def main_row(name: str, runs: list[dict]) -> list[str]:
    times, first, memory = (medians(runs, key) for key in ("median", "first_steps", "memory"))
    peer, found = fastest_peer(runs), ratios(runs)
    compared = "compiled" in memory and memory.get("torch", 0) > 0
    return [
        name,
        duration(times["compiled"]) if "compiled" in times else "–",
        f"{peer}, {duration(times[peer])}" if peer else "–",
        f"{median(found):.2f}" if found else "–",
        duration(first["compiled"]) if "compiled" in first else "–",
        f"{memory['compiled'] / memory['torch']:.2f}" if compared else "–",
    ]


def _by_library(rows: dict[str, list], key: str, show) -> str:
    figures = {row: medians(runs, key) for row, runs in rows.items()}
    names = list(dict.fromkeys(name for found in figures.values() for name in found))
    cells = [[row, *(show(x[n]) if n in x else "–" for n in names)] for row, x in figures.items()]
    return table(["", *names], cells)


def _shares(rows: dict[str, list], rate: float) -> str:
    shares = [
        f"{name} {w.flops() / seconds / rate:.0%}"
        for name, w in WORKLOADS.items()
        if w.flops() and w.dtype == "float32"
        if (seconds := medians(rows.get(name, [])).get("compiled"))
    ]
    return ", ".join(shares)


def text(results: dict) -> str:
    rows, rate, imports = results["rows"], results["product_rate"], results["import_times"]
    header = ["workload", "our time", "fastest peer", "peer / ours", "cold start", "memory / torch"]
    problems = [
        f"- {name} on {row}: {x['problem']}"
        for row, runs in rows.items()
        for run in runs
        for name, x in run.items()
        if "problem" in x
    ]
    sections = {
        "Medians of the runs.": table(header, [main_row(*row) for row in rows.items()]),
        "Every library's time.": _by_library(rows, "median", duration),
        "The cold start: the first six steps. Only torch.compile keeps its cache.": _by_library(
            rows, "first_steps", duration
        ),
        "Peak memory, apart from imports.": _by_library(rows, "memory", megabytes),
        "The same, with the pages of code that ran.": _by_library(rows, "resident", megabytes),
        f"Our share of NumPy's product rate, {rate / 1e9:.0f} GFLOP/s.": _shares(rows, rate),
        "Import time.": ", ".join(f"{name} {duration(x)}" for name, x in imports.items()),
        "Not timed.": "\n".join(dict.fromkeys(problems)),
    }
    return "\n\n".join(f"{title}\n\n{body}" for title, body in sections.items() if body)


def chart(results: dict, path: Path) -> None:
    """A bar for each workload, from a tie to the fastest peer's time over ours."""
    from matplotlib.figure import Figure

    rows = {name: runs for name, runs in results["rows"].items() if ratios(runs)}
    values = [median(ratios(runs)) for runs in rows.values()]
    figure = Figure(figsize=(8, 1 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    colours = ["#0072B2" if x >= 1 else "#D55E00" for x in values]
    axes.barh(list(rows), [x - 1 for x in values], 0.65, 1, color=colours, zorder=2)
    for i, (runs, x) in enumerate(zip(rows.values(), values, strict=True)):
        label = f"{x:.2f}× {fastest_peer(runs)}"
        axes.annotate(label, (max(x, 1), i), (5, 0), textcoords="offset points", va="center")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set(xlim=(min([1, *values]) / 1.3, max([1, *values]) * 5), ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel("the fastest peer's time / ours: above 1, tinygrad_math is faster")
    axes.xaxis.set_major_formatter(lambda x, _: f"{x:g}" if x >= 1 else f"1/{1 / x:g}")
    axes.grid(axis="x", color="#E4E4E4")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
