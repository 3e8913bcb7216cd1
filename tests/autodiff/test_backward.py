"""The backward pass: sharing, repeating, and graphs whose leaves have changed."""

import threading

import numpy as np
import pytest

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf
from tinygrad_math import optim
from tinygrad_math.autodiff.internal import local_derivatives


def test_a_shared_node():
    x = leaf(2.0)
    h = 3 * x
    (h * h + h).backward()
    assert (x.grad.item(), h.grad.item()) == (39, 13)


def test_leaves_accumulate_and_inner_nodes_hold_the_latest_pass():
    x = leaf(2.0)
    h = 3 * x
    y = h**2
    y.backward()
    first = x.grad
    y.backward()
    assert (first.item(), x.grad.item(), h.grad.item(), y.grad.item()) == (36, 72, 12, 1)


def test_two_losses_on_one_trunk():
    x = leaf(2.0)
    h = x * x
    (3 * h).backward()
    (h * h).backward()
    assert (x.grad.item(), h.grad.item()) == (44, 8)


def test_a_node_that_a_pass_does_not_reach_keeps_no_gradient_from_before():
    second = tm.Op("second", lambda a, b: b, [None, lambda g, out, a, b: g])
    x = leaf(2.0)
    h = x * x
    h.backward()
    second(h, x).backward()
    assert h.grad is None and x.grad.item() == 5


def test_no_two_gradients_share_memory():
    a, b, seed = leaf([1.0]), leaf([2.0]), tm.Tensor([5.0])
    (a + b).backward(seed)
    seed.data *= 0
    a.grad.data *= 2
    assert (a.grad.item(), b.grad.item()) == (10, 5)
    first, second = tm.gradients((a + b).sum(), [a, b])
    assert not np.shares_memory(first.data, second.data)


def test_an_assigned_gradient_is_added_to():
    x = leaf([1, 2], np.float32)
    x.grad = [10, 20]
    x.sum().backward()
    assert (x.grad.tolist(), x.grad.dtype) == ([11, 21], np.float32)


def test_gradients_changes_no_grad_and_gives_zeros_for_strangers():
    x, stranger = leaf([1.0, 2.0]), leaf([[5.0]])
    h = x * x
    for_x, for_h, zeros = tm.gradients(h * h, [x, h, stranger], [1, 10], allow_unused=True)
    close(for_x, [4, 320])
    close(for_h, [2, 80])
    close(zeros, [[0]])
    assert x.grad is None and h.grad is None and not for_x.requires_grad


def test_create_graph():
    x = leaf(2.0)
    y = x**4
    for expected in (32, 48, 48, 24, 0):
        (y,) = tm.gradients(y, [x], create_graph=True)
        assert y.item() == expected


def test_local_derivatives_treat_each_operand_on_its_own():
    x = leaf(3.0)
    assert [d.item() for d in local_derivatives(x * x)] == [3, 3]
    assert local_derivatives(x * 2)[1] is None


def test_a_reused_buffer_does_not_reach_the_graph():
    w, buffer, index = leaf([1.0, 1.0]), np.array([3.0, 4.0]), np.array([0])
    y = (w * buffer)[index].sum()
    buffer[0], index[0] = 100, 1
    y.backward()
    close(w.grad, [3, 0])


def subtract_in_place(w):
    w.data -= 1


def subtract_under_no_grad(w):
    with tm.no_grad():
        w -= 1


def descend(w):
    w.grad = [1.0, 1.0]
    optim.SGD([w], lr=1).step()


@pytest.mark.parametrize(
    "update",
    [subtract_in_place, subtract_under_no_grad, descend, lambda w: setattr(w, "data", [0, 0])],
)
@pytest.mark.parametrize("through", [lambda w: w, lambda w: w[::-1], lambda w: w.reshape(2, 1)])
def test_a_graph_from_before_an_update_is_refused(update, through):
    w, other = leaf([1.0, 2.0], name="w"), leaf(1.0)
    y = (through(w) ** 3).sum() * other
    update(w)
    with pytest.raises(RuntimeError, match="'w' was changed"):
        y.backward()
    with pytest.raises(RuntimeError, match="'w' was changed"):
        tm.gradients(y, [w])
    assert other.grad is None


def test_so_is_a_graph_whose_constant_has_changed():
    w, x = leaf(1.0), tm.Tensor(2.0)
    y = w * x
    x.data = 5.0
    with pytest.raises(RuntimeError, match="was changed"):
        y.backward()


def test_so_is_a_graph_from_before_a_leaf_required_a_gradient():
    w, x = leaf(1.0), tm.Tensor(2.0)
    y = w * x * x.exp()  # no edge leads from the exponential back to x
    x.requires_grad = True
    with pytest.raises(RuntimeError, match="made to require a gradient"):
        y.backward()


def test_a_frozen_leaf_gets_no_gradient():
    w, frozen = leaf(2.0), leaf(3.0)
    frozen.requires_grad = False
    (w * frozen).backward()
    assert w.grad.item() == 3 and frozen.grad is None


def test_no_grad_is_a_decorator_too_and_ends_with_an_error():
    x = leaf(1.0)
    assert not tm.no_grad()(tm.exp)(x).requires_grad
    with pytest.raises(KeyError), tm.no_grad():
        raise KeyError
    assert x.exp().requires_grad


def test_no_grad_holds_for_one_thread_only():
    x, entered, done, inside = leaf(1.0), threading.Event(), threading.Event(), []

    def wait_under_no_grad():
        with tm.no_grad():
            entered.set()
            done.wait(30)
            inside.append(x * x)

    thread = threading.Thread(target=wait_under_no_grad)
    thread.start()
    entered.wait(30)
    outside = x * x
    done.set()
    thread.join()
    assert outside.requires_grad and not inside[0].requires_grad
