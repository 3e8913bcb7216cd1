"""The exported digit classifier, under QEMU and in a browser."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from demos import firmware
from tests.viz.test_backward import tab  # noqa: F401

STROKES = {
    "1": [(150, 40), (130, 240)],
    "7": [(60, 60), (210, 60), (120, 240)],
    "0": [(140 + 60 * np.sin(t), 140 + 95 * np.cos(t)) for t in np.linspace(0, 2 * np.pi, 20)],
}


def test_on_a_board_and_in_a_page(tab, tmp_path):  # noqa: F811
    pytest.importorskip("ziglang")
    found = firmware.main(quick=True, out=tmp_path)
    tab.goto(found["page"].as_uri())
    tab.wait_for_selector("meter")
    scores = [tab.evaluate("x => classify(x)", x.ravel().tolist()) for x in found["images"]]
    assert_allclose(scores, found["expected"], atol=1e-4)
    corner = tab.locator("canvas").bounding_box()
    for digit, points in STROKES.items():
        for i, (x, y) in enumerate(points):
            tab.mouse.move(corner["x"] + x, corner["y"] + y)
            _ = i or tab.mouse.down()
        tab.mouse.up()
        tab.wait_for_selector("output:not(:empty)")
        assert tab.inner_text("output") == f"It reads {digit}."
        tab.screenshot(path=tmp_path / f"{digit}.png")
        tab.click("button")

    if "scores" not in found:
        pytest.skip("the board needs arm-none-eabi-gcc and QEMU")
    assert_allclose(found["scores"], found["expected"], atol=1e-4)
    weights, first_layer = 16 * 25 + 32 * 16 * 25 + 512 * 10, 16 * 24 * 24
    assert 4 * weights < found["flash"] < 4 * weights + 8000
    assert 4 * first_layer < found["ram"] < 3 * 4 * first_layer
