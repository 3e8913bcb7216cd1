"""`jit`: record a function, simplify and fuse its graph, build it as C, and replay it.

The stages, and their files:

record    recording.py, effects.py, forgetting.py
    The program has every op, those of the backward pass and the optimizer too. The effects are what
    the function stored. To save memory, large values are forgotten, and computed again if read.
guard     guards/
    A profile hook sees which functions run, and their bytecode shows which parts of each name they
    use. A walk from there, through closures, globals, defaults, classes and imports, notes each
    place and writes its guard. So an item or attribute that is never used may change freely. A
    replay in C first asks C whether the places hold the same objects, which spares most guards.
    That is quickest up to Python 3.12, whose dicts tell when they have changed.
decide    compiled.py, obstacles.py, budget.py
    Two recordings that agree become a variant, if nothing stands in the way and it is worth its
    cost. `requires_grad`, `no_grad` and whether a `.grad` is None also select a variant. One that
    differs only in a constant needs no new build.
lower     lower.py, values.py, pieces.py, gathers.py, products.py
    Reshapes, transposes, slices and broadcasts become strided views. Every other op becomes a map,
    a reduction, a product, pieces, a gather, a check or a call. Work follows its operands' order in
    memory, and equal work is done once. Constants become data, so no user's value enters the C, but
    for an op's own `c=` and its keywords. A convolution and its gradients are products whose left
    factor is a view of the image's windows, and whose results have the channels last.
schedule  schedule.py, groups.py, memory.py
    Each map joins the loop of its first reader, which may end in a reduction. Neighbouring loops
    over the same long rows, as in softmax and LayerNorm, become one pass. State is overwritten in
    place wherever nothing later reads it or can fail. Other values get offsets in one arena.
write     backends/numpy.py, backends/c/
    The first makes one NumPy call for each op. The second writes one C function for each distinct
    loop, so a network ten times as deep has no more C. Products use a kernel whose tiles suit the
    vector width, and whose blocks suit the caches. It leaves out an image's padding. build.py keeps
    the cache.
loop      repeat.py, kept.py, long_loops.py
    The body of a `scan` has its own schedule and library, which the driver repeats. Its weights are
    packed once, their gradients are one product after it, and its tiny loops become straight code.
    A long loop runs in C even while it is recorded.
replay    replay.py, plan.py, series.py, unasked.py
    Generated Python tests the guards and copies the arguments in. One call then runs each stretch
    of C. `fit` runs many batches in one call, and `predict` and validation compile unasked.

Lowering and scheduling do not know which writer follows. A new kind of step is a `Kind` in
values.py, a rule in lower.py and a kernel in a writer. Until it has the last, it runs on NumPy, on
the same memory as the C.

The limits that keep compiling cheap:

- A function's first 8 variants and 4 builds are free, and its calls must pay for the rest. It warns
  once 64 calls have had to wait. Of 32 variants, the one unused longest is dropped.
- Guards may take 50 µs plus 40% of the eager call, as estimated from sizes, or else the function
  runs eagerly. Their walk stops at 500 MB or 200,000 objects.
- Past 2,500 lines of distinct kernels, ops are not fused, so that equal ones share a kernel. If
  that is still too long, "auto" stays on NumPy.

These steps have no C kernel, and run as NumPy calls between stretches of C: a user's op with no C;
float16; factorisations of large matrices; general powers, and rarer functions such as `sinh`, of
more than 256 elements; and `cumsum`, `argmax` and `argsort` of rows longer than 256, or of more
than 4,096 elements outside a loop's body.
"""

from .compiled import NotCompiledWarning, jit

__all__ = ["NotCompiledWarning", "jit"]
