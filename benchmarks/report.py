"""The results as Markdown tables and as a chart."""

from pathlib import Path

from .adapters import ADAPTERS, OURS
from .workloads import WORKLOADS


def duration(seconds: float) -> str:
    unit, scale = next(
        x for x in [("µs", 1e6), ("ms", 1e3), ("s", 1)] if seconds * x[1] < 999.5 or x[1] == 1
    )
    return f"{seconds * scale:.3g} {unit}"


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def medians(results: dict[str, dict]) -> dict[str, float]:
    return {name: x["median"] for name, x in results.items() if "median" in x}


def _ratio(times: dict[str, float], ours: str, peers: list[str]) -> str:
    if ours not in times or not (peers := [name for name in peers if name in times]):
        return "–"
    peer = min(peers, key=times.get)
    return f"{times[peer] / times[ours]:.2f} ({peer})"


def _by_library(steps: dict[str, dict], cell) -> str:
    names = [name for name in ADAPTERS if any(name in results for results in steps.values())]
    rows = [
        [
            workload,
            *(cell(x) if "median" in (x := results.get(name, {})) else "–" for name in names),
        ]
        for workload, results in steps.items()
    ]
    return table(["", *names], rows)


def _ratios(steps: dict[str, dict], rate: float) -> str:
    rows = []
    for workload, results in steps.items():
        times, flops = medians(results), WORKLOADS[workload].flops()
        counted = flops and "compiled" in times and WORKLOADS[workload].dtype == "float32"
        rows.append(
            [
                workload,
                _ratio(times, "compiled", [name for name in times if name not in OURS]),
                _ratio(times, "eager", ["torch"]),
                _ratio(times, "eager", ["autograd", "mygrad", "micrograd"]),
                f"{flops / times['compiled'] / rate:.0%}" if counted else "–",
            ]
        )
    header = ["compiled, against the fastest peer", "eager, against PyTorch"]
    return table(["", *header, "eager, against a small engine", "share of the product rate"], rows)


def _whole_runs(runs: dict[str, dict]) -> str:
    rows = [
        [name, x["problem"], "–", "–"]
        if "problem" in x
        else [
            name,
            *(f"{duration(y['seconds'])}, accuracy {y['accuracy']:.3f}" for y in x.values()),
            f"{x['sklearn']['seconds'] / x['ours']['seconds']:.2f}",
        ]
        for name, x in runs.items()
    ]
    return table(["", "`tm.fit`", "scikit-learn", "ratio"], rows)


def text(results: dict) -> str:
    steps, rate = results["steps"], results["product_rate"]
    imports = results["import_times"]
    sections = {
        f"Peer time / our time. The product rate is {rate / 1e9:.0f} GFLOP/s.": _ratios(
            steps, rate
        ),
        "One step: the median of the rounds, and their interquartile range.": _by_library(
            steps, lambda x: f"{duration(x['median'])} ±{x['spread'] / 2:.0%}"
        ),
        "The first six steps, which include compiling with an empty cache.": _by_library(
            steps, lambda x: duration(x["first_steps"])
        ),
        "Peak memory of the process.": _by_library(
            steps, lambda x: f"{x['peak_memory'] / 1e6:.0f} MB"
        ),
        "Import time.": table(list(imports), [[duration(x) for x in imports.values()]]),
    }
    if results["whole_runs"]:
        sections["A whole run, with an empty cache."] = _whole_runs(results["whole_runs"])
    problems = [
        f"- {name} on {workload}: {x['problem']}"
        for workload, found in steps.items()
        for name, x in found.items()
        if "problem" in x
    ]
    if problems:
        sections["Not timed."] = "\n".join(problems)
    return "\n\n".join(f"{title}\n\n{body}" for title, body in sections.items())


def chart(results: dict, path: Path) -> None:
    """A row for each workload, and a mark for each library at its time over the compiled step's."""
    from matplotlib.figure import Figure

    steps = {k: medians(v) for k, v in results["steps"].items() if "compiled" in medians(v)}
    figure = Figure(figsize=(9, 1.6 + 0.36 * len(steps)), layout="constrained")
    axes = figure.subplots()
    blue, sky, red, amber, green = "#0072B2", "#56B4E9", "#D55E00", "#E69F00", "#009E73"
    colours = [blue, sky, red, red, amber, amber, green, "grey", "black"]
    for name, colour, marker in zip(ADAPTERS, colours, "ooD*sP^vX", strict=True):
        rows = [(i, x[name] / x["compiled"]) for i, x in enumerate(steps.values()) if name in x]
        if rows:
            y, x = zip(*rows, strict=True)
            label = f"tinygrad_math, {name}" if name in OURS else name
            axes.scatter(x, y, s=50, c=colour, marker=marker, label=label, zorder=3, linewidths=0)
    axes.set_yticks(
        range(len(steps)), [f"{k} ({duration(x['compiled'])})" for k, x in steps.items()]
    )
    axes.set(xscale="log", xlabel="time of a training step, as a multiple of the compiled step's")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.invert_yaxis()
    axes.grid(color="#E4E4E4")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)
