"""The conventions that docs/architecture.md states."""

import ast
import inspect
from pathlib import Path

import tinygrad_math as tm

ROOT = Path(tm.__file__).parent
TREES = {path: ast.parse(path.read_text("utf-8")) for path in ROOT.rglob("*.py")}


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def package(path):
    return path.relative_to(ROOT).parts[0]


def test_no_file_or_folder_has_an_underscore():
    assert not [path for path in TREES if any(map(is_private, path.relative_to(ROOT).parts))]


def defined_in(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield from [node.attr] if ast.unparse(node.value) == "self" else []


def test_no_package_uses_a_private_name_of_another():
    own = {package(path): {"_replace", "_asdict", "_getframe"} for path in TREES}  # Python's own
    own["compiler"].add("_slotnames")  # copyreg's, which has no public twin
    for path, tree in TREES.items():
        own[package(path)].update(defined_in(tree))
    reaches = []
    for path, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and node.attr not in own[package(path)]:
                reaches += [(path.name, node.attr)] * is_private(node.attr)
            elif isinstance(node, ast.ImportFrom):
                reaches += [(path.name, x.name) for x in node.names if is_private(x.name)]
    assert not reaches


def test_the_methods_of_tensor_are_written_out_with_docstrings_and_types():
    methods = inspect.getmembers(tm.Tensor, inspect.isfunction)
    public = [method for name, method in methods if not name.startswith("_")]
    assert len(public) > 50
    for method in public:
        assert inspect.getsource(method).lstrip().startswith(f"def {method.__name__}(")
        assert method.__doc__ and "return" in method.__annotations__, method
