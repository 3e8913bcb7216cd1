"""Why a recording cannot be replayed, each time with its remedy, in the words of the warning."""

from __future__ import annotations

from ..autodiff.internal import A_FRAMES_OWN, AS_A_LIST, IN_PLACE, MODE
from .recording import Recording

_FREE_GUARDS = 50
"""The microseconds that guards may always take. They may also take 40% of the eager call."""

_LONG = 10_000
"""Ops that take seconds to compile."""

DEBUGGER = "a debugger or a profiler hides its calls. It compiles once that has ended"

_REMEDIES = {
    "Differentiating": "Build it inside, or store what the next call needs as t.detach()",
    ".data": "Compute with t itself, not with t.data, as in t.data = tm.clip(t, 0, 1)",
    "Asking for the type": "Pass a tensor, or do without that test",
    AS_A_LIST: "Pass an array to compute with it, or a tuple for sizes and settings",
    A_FRAMES_OWN: "Do that outside, or pass frame.to_numpy()",
    IN_PLACE: "Return the new values, or pass a tensor and assign to its .data",
}


def _at(line: str | None) -> str:
    return f" at {line}" if line else ""


def of(recording: Recording, last: Recording | None, start: str | None) -> str | None:
    """Why to run such calls eagerly. The `last` call with like arguments changed something."""
    if recording.arguments.changed:
        return (
            f"it changes a list or dict that it is given{_at(start)}. Return the new values instead"
        )
    if last and (name := recording.effects.counter(last.effects)):
        return _lasting(recording, start) or _changing(recording, name, start)
    now, before = transient(recording, start), transient(last, start) if last else {}
    again = next((reason for name, reason in now.items() if name in before), None)
    return None if now and not again else _lasting(recording, start) or again


def _lasting(recording: Recording, start: str | None) -> str | None:
    """An obstacle that every such call would meet. `start` is the function's first line."""
    watcher, reach, program = recording.watcher, recording.watcher.reach, recording.program

    def where(name: str) -> str:
        return _at(watcher.line_of(name) or start)

    if program.escapes:
        for how, remedy in _REMEDIES.items():
            if program.escapes[0].startswith(how):
                return f"a replay cannot follow this: {program.escapes[0]}. {remedy}"
        return (
            f"Python sees a tensor's value ({program.escapes[0]}). Use tm.where for a branch or a "
            "mask, index a tensor and not an array, and return the values that you want to read"
        )
    if name := watcher.drew_from:
        return f"it uses {name}{where(name)}. Seed outside it, and pass in what it draws"
    if name := reach.opaque:
        return (
            f"it uses {name!r}{where(name)}, whose state cannot be seen. Pass in the values that "
            "it takes from there"
        )
    if reach.too_large or reach.cost > _FREE_GUARDS + 0.4 * recording.eager_cost:
        name = reach.too_large or max(reach.places.values(), key=lambda place: place.cost).name
        return (
            f"checking {name!r}{where(name)} for changes would take longer than running it. Keep "
            "large data in a tensor, or pass in the part that it needs"
        )
    writes = [x for x in program.state if x.new_value or x.sets_grad]
    if recording.keeps_graph:
        name = recording.effects.stores[-1].target.name
        return (
            f"it keeps a tensor's graph in {name!r}{where(name)}, and a replay builds none. Store "
            "t.detach(), or run it under tm.no_grad()"
        )
    if MODE.get().inference and (writes or recording.effects.stores):
        return f"it changes state under predict{_at(start)}. Compile the whole model in its place"
    return None


def transient(recording: Recording, start: str | None) -> dict[str, str]:
    """Obstacles by their names. On one call they are taken for setting up, and on two they last."""
    watcher = recording.watcher
    found = {name: _changing(recording, name, start) for name in recording.effects.unrepeatable}
    if watcher.outside:
        name, line = watcher.outside
        found[name] = (
            f"it calls {name}{_at(line or start)}, which a replay would not. Do that outside, and "
            "pass in what it draws or reads"
        )
    if stray := watcher.stray or next((x.value.line for x in recording.unseen), None):
        found[stray] = (
            f"it comes by a tensor or a function{_at(stray)} in a way that cannot be followed, as "
            "from another thread. Pass that as an argument"
        )
    return found


def _changing(recording: Recording, name: str, start: str | None) -> str:
    where = _at(recording.watcher.line_of(name) or start)
    return (
        f"it changes {name!r} on every call{where}. Return the values and do that outside, or "
        "keep the state in a tensor and assign to its .data"
    )


def differing(line: str | None) -> str:
    return (
        f"two calls with the same arguments and state did different things{_at(line)}. Pass what "
        "changes as an argument, and return only tensors and plain values, in tuples, lists or "
        "dicts"
    )


def never_twice(recording: Recording | None) -> str:
    places = recording.watcher.reach.places.values() if recording else ()
    name = next((x.name for x in places if not x.holds()), None)
    what = f"value of {name!r}" if name else "shapes, ints, strings and objects"
    return (
        f"it too seldom runs twice with the same {what}. Pass what changes as a float, an array or "
        "a tensor, make other arguments once, and pad batches to a few lengths"
    )


def unrolled(recording: Recording) -> str | None:
    """Advice, if a Python loop has made the recording long. It is no obstacle."""
    nodes = recording.program.nodes
    if len(nodes) < _LONG:
        return None
    return (
        "This function is slow to compile, since its Python loops are unrolled into "
        f"{len(nodes):,} ops. With tm.scan, that time does not grow with the number of steps."
    )
