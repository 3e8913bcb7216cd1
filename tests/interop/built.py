"""Builds an exported C file as strictly as its promise, and calls it as its header says."""

import ast
import ctypes
import re
import subprocess

import numpy as np

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]


class Built:
    def __init__(self, path, compiler="gcc", *flags):
        self.header = path.with_suffix(".h").read_text()
        library = path.with_name(f"{path.stem}-{compiler}.so")
        command = [compiler, *STRICT, *flags, "-shared", "-fPIC", path, "-o", library, "-lm"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert not done.returncode and not done.stderr, done.stderr[:3000]
        self.library = ctypes.CDLL(str(library))
        self.function = getattr(self.library, path.stem)
        found = re.findall(r"^ +([xy])\w*: (\w+) of shape (.*)$", self.header, re.MULTILINE)
        self.inputs, self.outputs = (
            [(ast.literal_eval(shape), dtype) for letter, dtype, shape in found if letter == kind]
            for kind in "xy"
        )

    def call(self, *inputs):
        """The code, and the outputs, which start as sevens."""
        pairs = zip(inputs, self.inputs, strict=True)
        xs = [np.array(x, dtype, order="C").reshape(shape) for x, (shape, dtype) in pairs]
        ys = [np.full(shape, 7, dtype) for shape, dtype in self.outputs]
        return self.function(*(ctypes.c_void_p(x.ctypes.data) for x in (*xs, *ys))), ys

    def __call__(self, *inputs):
        code, ys = self.call(*inputs)
        assert code == 0
        return ys
