"""`export_c`: files are built with gcc and clang, and compared with Python."""

import inspect
import random
import re
import shutil
import subprocess
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_math as tm
from tests.autodiff import table
from tests.autodiff.test_compiled import value_and_gradients
from tests.nn import test_layer_table as layers
from tinygrad_math import nn
from tinygrad_math.compiler import export
from tinygrad_math.nn import functional as F

from .built import STRICT, Built

RANDOM = np.random.default_rng(0).normal(size=(4, 9, 9))


def needs(*programs):
    if not all(map(shutil.which, programs)):
        pytest.skip(f"needs {programs}")


@pytest.fixture
def built(tmp_path):
    def build(f, example, compiler="gcc", level="-O2", name="net"):
        needs(compiler)
        tm.export_c(f, example, tmp_path / f"{name}.c")
        return Built(tmp_path / f"{name}.c", compiler, level)

    return build


def agree(found, expected, label=""):
    for a, b in zip(found, expected, strict=True):
        b = b.numpy()
        eps = np.finfo(b.dtype).eps if b.dtype.kind == "f" else 0
        assert_allclose(
            a, b, 0, 200 * eps * (1 + np.abs(b).max(initial=0)), True, label, strict=True
        )


def together(built, functions, inputs, compiler):
    """Many functions in one file, since each build takes time. `inputs` takes a seed."""

    def run(*arrays):
        given = iter(arrays)
        return [f(*[next(given) for _ in xs]) for f, xs in zip(functions, example, strict=True)]

    example, other = inputs(0), [x for xs in inputs(1) for x in xs]
    net = built(run, tuple(x for xs in example for x in xs), compiler, "-O0")
    found = iter(net(*other))
    for f, expected in zip(functions, run(*map(tm.Tensor, other)), strict=True):
        agree([next(found) for _ in expected], expected, str(f))


@pytest.mark.parametrize(("compiler", "dtype"), [("gcc", "float32"), ("clang", "float64")])
@pytest.mark.parametrize("third", range(3))  # ctypes passes at most 1,024 arguments
def test_the_table_of_ops_with_their_gradients(built, compiler, dtype, third):
    cases = table.CASES[third::3]
    functions = [partial(lambda case, *xs: value_and_gradients(case, xs), x) for x in cases]
    together(built, functions, lambda seed: [x.inputs(dtype, seed) for x in cases], compiler)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_integers_and_booleans(built, compiler):
    def f(a, u, p, q):
        return [
            *(abs(u), np.sign(u), np.maximum(a, u), u % 7, a > a, np.isnan(a), -a, ~u, u.max()),
            *(p * q, p + q, p & q, ~p, p > q, p == p, np.maximum(p, q), abs(p), np.isfinite(p)),
        ]

    p = np.array([True, True, False, False])
    arrays = np.int32([-3, 0, 5, 900]), np.uint8([0, 1, 200, 255]), p, p[[0, 2, 1, 3]]
    for y, expected in zip(built(f, arrays, compiler)(*arrays), f(*arrays), strict=True):
        assert_array_equal(y, expected, strict=True)


@pytest.mark.parametrize(("compiler", "dtype"), [("clang", "float32"), ("gcc", "float64")])
def test_the_table_of_layers(built, compiler, dtype):
    cases = [x for x in layers.CASES if not x.training]
    functions = [
        partial(lambda case, model, *xs: layers.called(case, model, xs, dtype=dtype), x, model)
        for x, model in ((x, layers.ours(x, dtype)) for x in cases)
    ]

    def inputs(seed):
        arrays = [case.arrays(seed) for case in cases]
        return [[x.astype(dtype) if layers.is_float(x) else x for x in xs] for xs in arrays]

    together(built, functions, inputs, compiler)


def cnn():
    tm.manual_seed(0)
    image = [nn.Conv2d(1, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(
        *image, nn.Conv2d(6, 4, 3), nn.Dropout(0.5), nn.Flatten(), nn.Linear(16, 3)
    )
    model(RANDOM[:, None])  # which moves the running statistics
    return model


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("example", [np.ones((1, 1, 9, 9)), np.ones((1, 1, 9, 9), int).tolist()])
def test_a_float32_model_takes_floats_whatever_its_example(built, compiler, example):
    net = built(model := cnn(), example, compiler)
    assert "int net(const float *x, float *y);" in net.header
    assert_allclose(net(RANDOM[0])[0], model.predict(RANDOM[:1, None]), 1e-5, 1e-6)
    assert model.training


def test_weights_are_stored_once_and_never_copied(built):
    model = nn.MLP([50, 60, 1], "tanh")
    net = built(tm.grad(lambda x: model(x).sum()), np.ones((1, 50), "f"))
    x = RANDOM.reshape(1, -1)[:, :50].astype("f")
    w, b, v, _ = (p.numpy() for p in model.parameters())
    assert_allclose(net(x)[0], v / np.cosh(x @ w.T + b) ** 2 @ w, 1e-4, 1e-6)
    flash, ram = (re.search(x, net.header)[1] for x in (r"take ([\d,]+)", r"ARENA_BYTES (\d+)"))
    assert int(flash.replace(",", "")) < 1.1 * 4 * 3000 and int(ram) < 4 * 300


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_loops_branches_matrices_and_their_derivatives(built, compiler):
    def path(a, xs):
        def step(h, x):
            h = tm.cond(x.sum() > 0, lambda h: tm.tanh(a @ h + x), lambda h: h[::-1] / 2, h)
            return tm.scan(lambda h, _: (tm.sin(h) + x, ()), h, length=2)[0], h

        last, hs = tm.scan(step, xs[0], xs, reverse=True)
        return last.sum() + (hs**2).sum()

    def f(a, xs):
        root = tm.while_loop(
            lambda r: abs(r * r - 2) > 1e-9, lambda r: (r + 2 / r) / 2, 1 + a[0, 0] ** 2
        )
        p = a @ a.T + np.eye(9)
        found = [tm.linalg.solve(p, xs.T), tm.linalg.eigvalsh(p), tm.linalg.cholesky(p)]
        found += [xs.argmax(0), xs.argsort(), xs.cumsum(1), xs.argmin(1).max(), xs > 0]
        ids = xs.argmax(1) + 2**60
        found += [(xs > 0).cumsum(1), ids.argsort(), ids.argmin(), xs.at[xs.argmax(0)].set(a)]
        found += [tm.special.digamma(xs), tm.special.erfcx(xs)]
        return [root, *found, *tm.grad(path, (0, 1))(a, xs), tm.hessian(path)(a, xs[:2])[0]]

    net = built(f, (RANDOM[0], RANDOM[1, :5]), compiler)
    found = net(RANDOM[2], RANDOM[3, :5])
    assert found[0] == pytest.approx(2**0.5)
    for a, b in zip(found, f(tm.Tensor(RANDOM[2]), tm.Tensor(RANDOM[3, :5])), strict=True):
        assert_allclose(a, b.numpy(), 1e-9, 1e-11, strict=True)


def test_failures_have_codes_and_write_nothing(built):
    words, numbers = nn.Embedding(5, 2), tm.Tensor([1.0, 2.0, 3.0])
    example = np.array([0, 1]), np.array(1, "int32"), np.eye(2)
    net = built(lambda ids, i, a: (words(ids), numbers[i], tm.linalg.inv(a)), example)
    rows, number, inverse = net([4, 0], -1, [[0, 2], [4, 0]])
    assert_array_equal(rows, words.weight.numpy()[[4, 0]])
    assert number == 3 and inverse.tolist() == [[0, 0.25], [0.5, 0]]
    for arguments, code in [
        (([5, 0], 0, np.eye(2)), "INDEX_OUT_OF_RANGE"),
        (([-1, 0], 0, np.eye(2)), "INDEX_OUT_OF_RANGE"),
        (([2**32, 0], 0, np.eye(2)), "INDEX_OUT_OF_RANGE"),
        (([0, 0], 3, np.eye(2)), "INDEX_OUT_OF_RANGE"),
        (([0, 0], 0, np.ones((2, 2))), "CHECK_FAILED"),
    ]:
        found, ys = net.call(*arguments)
        assert found and f"#define NET_{code} {found}" in net.header
        assert all((y == 7).all() for y in ys)


CALLER = """
#include <cstdio>
#include <thread>
#include "net.h"
#include "row.h"
static_assert(sizeof(net_arena) == NET_ARENA_BYTES, "the header states the arena's size");
static void work(float *x, float *y) {
  net_arena arena;
  for (int i = 0; i < 50; i++) net_with(&arena, x, y);
}
int main() {
  float x[2][NET_X_SIZE], y[2][NET_Y_SIZE];
  for (int i = 0; i < NET_X_SIZE; i++) x[0][i] = i / 81.0f, x[1][i] = -x[0][i];
  std::thread other(work, x[1], y[1]);
  work(x[0], y[0]), other.join();
  if (row(y[1], y[1])) return 1;
  for (int i = 0; i < 6; i++) std::printf("%.9g ", y[i / 3][i % 3]);
}
"""


def test_two_files_are_called_from_threads_in_cpp_under_sanitizers(tmp_path):
    needs("gcc", "g++")
    tm.export_c(model := cnn(), RANDOM[:1, None], tmp_path / "net.c")
    tm.export_c(lambda y: y[y.argsort()], np.ones(3, "f"), tmp_path / "row.c")  # a helper's name
    (tmp_path / "main.cpp").write_text(CALLER)
    checks = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    for command in (
        ["gcc", *STRICT, "-c", "net.c", "row.c"],
        ["g++", "main.cpp", "net.o", "row.o"],
    ):
        subprocess.run([*command, *checks, "-pthread"], cwd=tmp_path, check=True)
    settings = {"ASAN_OPTIONS": "detect_leaks=0"}
    printed = subprocess.check_output(tmp_path / "a.out", env=settings).split()
    x = np.arange(81).reshape(1, 9, 9) / 81
    first, second = model.predict([x, -x])
    assert_allclose(np.float32(printed), [*first, *np.sort(second)], 1e-5, 1e-6)
    assert not re.search("alloc|pthread", (tmp_path / "net.c").read_text())


def test_unused_inputs_constant_results_and_numbers_that_are_not_finite(built):
    odd = tm.Tensor([np.inf, -np.inf, np.nan, 1e-45, -0.0])
    net = built(lambda a, b: (odd, b, b, tm.Tensor([-(2**63), 5], dtype=int)), (RANDOM, np.int8(1)))
    first, second, third, ints = net(RANDOM, -128)
    assert first.tobytes() == odd.numpy().tobytes()
    assert (second, third, ints.tolist()) == (-128, -128, [-(2**63), 5])


def test_a_users_text_stays_out_of_the_files(built, tmp_path):
    text = "*/ int broken; /*"
    cube = tm.Op(text, lambda x: x**3, None, elementwise=True, c="{0} * {0} * {0}")
    w = tm.Tensor([1.0, 2.0], name=text)
    net = built(lambda **inputs: cube(inputs[text]) * w, {text: np.ones(2, "f")})
    assert net([2, 3])[0].tolist() == [8, 54]
    assert "broken" not in (tmp_path / "net.c").read_text()


STREAM = np.random.default_rng(0)
MINE = tm.Op("mine", np.flip, None)
WRONG = tm.Op("wrong", np.square, None, elementwise=True, c="2 * {0}")


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: MINE(x) + 1, "'mine' at {line}. Give the Op a C expression"),
        (lambda x: tm.scan(lambda h, _: (MINE(h), h), x, length=2), "'mine' at {line}"),
        (lambda x: x + tm.rand(3), "at {line}. A C file has no random stream"),
        (lambda x: tm.special.erfinv(x), "'erfinv' at {line}"),
        (lambda x: (x.astype("float16") * 2).astype("f"), "at {line} is float16"),
        (lambda x: x / (x > 0).astype("uint8").sum(), "at {line} is uint64"),
        (lambda x: x.astype("int32"), "at {line}. Convert floats with astype('int64')"),
        (lambda x: tm.scan(lambda h, _: (2 * h, None), x, length=0)[0], "a loop that has no steps"),
        (lambda x: x + np.random.normal(size=3), "draws random numbers"),
        (lambda x: x + STREAM.normal(), "from one call to the next at {line}"),
        (lambda x: x if random.random() < 1 else -x, "draws random numbers"),
        (lambda x: x * 2 if x.sum() > 0 else x, "at {line} hands a value to Python"),
        (lambda x: WRONG(x), "wrong"),
        (lambda x: (), "returns no tensor"),
    ],
)
def test_what_cannot_be_exported_is_named_and_leaves_no_file(f, message, tmp_path):
    line = f"{__file__}:{inspect.getsourcelines(f)[1]}"
    with pytest.raises(
        (NotImplementedError, ValueError), match=re.escape(message.format(line=line))
    ):
        tm.export_c(f, np.full(3, 0.5, "f"), tmp_path / "net.c")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name",
    ["my-net.c", "2nd.c", "réseau.c", "a.b.c", "int.c", "class.c", "tanhf.c", "main.c", "net"],
)
def test_a_name_that_c_cannot_take(name, tmp_path):
    with pytest.raises(ValueError, match=r"file's name.*\.c"):
        tm.export_c(F.relu, [1.0], tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_header_of_the_users_own_is_kept_and_the_size_has_a_limit(tmp_path, monkeypatch):
    for _ in range(2):
        tm.export_c(F.relu, [1.0], tmp_path / "net.c")
    (tmp_path / "net.h").write_text("mine")
    with pytest.raises(FileExistsError, match=r"net\.h, which it did not write"):
        tm.export_c(F.relu, [1.0], tmp_path / "net.c")
    monkeypatch.setattr(export, "MAX_WEIGHTS", 5)
    with pytest.raises(ValueError, match="has 6 weights"):
        tm.export_c(nn.Linear(2, 2), [[1, 2]], tmp_path / "big.c")


def test_an_input_that_is_only_cast_keeps_the_branch_that_its_dtype_took(built):
    def scaled(x):
        return x.astype("f") / np.iinfo(x.dtype).max if x.dtype.kind == "u" else x

    assert built(scaled, np.zeros(2, np.uint8))([51, 255])[0] == pytest.approx([0.2, 1])


@pytest.mark.parametrize(
    "example",
    [
        (np.ones(1, "f"), 1.0, np.float32(1), 2),
        {"x": np.ones(1, "f"), "k": 1.0, "t": np.float32(1), "n": 2},
    ],
)
def test_floats_among_the_inputs_are_inputs_and_ints_are_fixed(example, built):
    net = built(lambda x, k, t, n: x * k + t**n, example)
    assert [dtype for _, dtype in net.inputs] == ["float32"] * 3 and net([2], 3, 4)[0] == [22]


def test_predict_stands_for_its_model(built):
    model = nn.Sequential(nn.Dropout(0.5), nn.ReLU())
    assert built(model.predict, np.ones((1, 2)))([3, -1])[0].tolist() == [[3, 0]]


def test_a_very_long_product_is_accurate(built):
    x = np.full((2, 10**6), 0.1, "f")
    assert_allclose(built(lambda x: x @ tm.stack([x[0] * 0 + 1] * 2, 1), x)(x)[0], 1e5, 1e-6)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_corners_that_compilers_warn_of(compiler, built):
    turn = tm.Op("turn", lambda x: x * np.pi, None, elementwise=True, c="{0} * M_PI")

    def f(a, n):
        return tm.linalg.inv(a), turn(a), n // 3, n % 3

    net = built(f, (np.ones((1, 1)), np.ones(2, np.uint32)), compiler, name="h")
    assert [y.ravel().tolist() for y in net(4, [7, 9])] == [[0.25], [4 * np.pi], [2, 3], [1, 0]]
