"""The digit classifier of cnn.py as one C file: on an emulated Cortex-M4, and in a web page.

The board needs arm-none-eabi-gcc and qemu-system-arm, and the page needs the `compiler` extra.
"""

import argparse
import base64
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import tinygrad_math as tm

HERE = Path(__file__).resolve().parent
PARTS = HERE / "embedded"


def run(out, *command):
    return subprocess.run(command, cwd=out, check=True, stdout=subprocess.PIPE, text=True).stdout


def on_the_board(out, images):
    """The scores that the firmware gives under QEMU, and its bytes of flash and of RAM."""
    processor = "-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"
    files = "-T", PARTS / "board.ld", "-I.", PARTS / "board.c", "digit.c", "-o", "digit.elf"
    run(out, "arm-none-eabi-gcc", *processor, "-O2", "-nostartfiles", *files, "-lm")
    images.astype("<f4").tofile(out / "images")
    board = "-machine", "netduinoplus2", "-display", "none", "-semihosting"
    run(out, "qemu-system-arm", *board, "-kernel", "digit.elf")
    code, data, zeros = map(int, run(out, "arm-none-eabi-size", "digit.elf").split()[6:9])
    stack = int(np.fromfile(out / "stack", "<u4")[0])
    return np.fromfile(out / "scores", "<f4").reshape(-1, 10), code + data, data + zeros + stack


def page(out):
    """One file, with the WebAssembly inside. WASI's headers stand in for those of a C library."""
    zig = sys.executable, "-m", "ziglang"
    run(out, *zig, "cc", "-target", "wasm32-wasi", "-O2", "-g0", "-c", "digit.c", "-o", "digit.o")
    run(out, *zig, "wasm-ld", "--no-entry", "--export=digit", "digit.o", "-o", "digit.wasm")
    encoded = base64.b64encode((out / "digit.wasm").read_bytes()).decode()
    text = (PARTS / "page.html").read_text(encoding="utf-8").replace("WEBASSEMBLY", encoded)
    (out / "digit.html").write_text(text, encoding="utf-8")
    return out / "digit.html"


def main(quick=False, out=Path("out")):
    cnn = runpy.run_path(str(HERE / "cnn.py"))
    x, x_test, y, y_test = cnn["split"]()
    model = cnn["train"](0, x, y, epochs=2 if quick else 10)
    out.mkdir(parents=True, exist_ok=True)
    tm.export_c(model, x[:1], out / "digit.c")

    images, labels = (part[: 10 if quick else None] for part in (x_test, y_test))
    found = {"images": images, "expected": model.predict(images), "page": page(out)}
    print(f"Draw a digit in {found['page']}")
    if not all(map(shutil.which, ["arm-none-eabi-gcc", "qemu-system-arm"])):
        print("To run it on a Cortex-M too, install arm-none-eabi-gcc with newlib, and QEMU.")
        return found
    scores, flash, ram = on_the_board(out, images)
    print(f"Cortex-M4: {flash:,} bytes of flash, and {ram:,} of RAM with the stack")
    print(f"Test accuracy there: {(scores.argmax(axis=1) == labels).mean():.3f}")
    print(f"Its scores are within {abs(scores - found['expected']).max():.1e} of Python's")
    return found | {"scores": scores, "flash": flash, "ram": ram}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter run")
    main(parser.parse_args().quick)
