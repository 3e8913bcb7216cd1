"""The public face of the package as a table, and whether one such table honours another.

The table maps (owner, member) to a signature, or else to words that must all stay true. An owner
is a module, a class, an op, or something that a public function returns.
"""

import ast
import importlib
import inspect
import pickle
import pickletools
from collections import defaultdict
from inspect import Parameter

import tinygrad_math as tm
from tests.released import stored
from tinygrad_math import analysis, nn, optim

MODULES = [
    "tm",
    "tm.analysis",
    "tm.autodiff",
    "tm.compiler",
    "tm.interop",
    "tm.interop.sklearn",
    "tm.nn",
    "tm.nn.functional",
    "tm.nn.init",
    "tm.optim",
    "tm.optim.schedules",
    "tm.training",
    "tm.viz",
    "tm.viz.plot",
]

# How a class is built, copied and printed is its own affair.
MACHINERY = {
    f"__{name}__"
    for name in (
        *("init", "new", "init_subclass", "post_init", "annotate_func", "setattr", "delattr"),
        *("reduce", "reduce_ex", "getstate", "setstate", "copy", "deepcopy", "replace", "repr"),
    )
}
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def public():
    """(owner, name, object) for all that an `__all__` lists."""
    modules = {m: importlib.import_module("tinygrad_math" + m.removeprefix("tm")) for m in MODULES}
    for owner, module in (modules | {"tm.plot": tm.plot}).items():
        for name in module.__all__:
            yield owner, name, getattr(module, name)


def samples():
    """Instances, for the attributes that a class does not show."""
    model, finding = stored.MODULES["MLP"](), analysis.analyze("identity")
    flow = analysis.gradient_flow(model, stored.X, stored.Y, nn.functional.mse_loss)
    made = [
        *(make() for make in stored.MODULES.values()),
        *(make()[1] for make in stored.OPTIMIZERS.values()),
        *(stored.ESTIMATORS[name]() for name in ("classifier", "regressor")),
        *(stored.perceptron(), stored.history(), stored.CUBE, tm.Tensor(1), nn.Parameter(1)),
        *(flow, finding, finding.odd, analysis.compare(["identity"])),
        optim.gradient_descent(tm.square, 1.0, 0.1, 1),
    ]
    returned = {
        "tm.jit()": tm.jit(stored.ripple),
        "tm.analysis.GradientFlow.layers[0]": flow.layers[0],
        "tm.nn.NeuronGraph.neurons[name]": nn.gate("nand").neurons["nand"],
    }
    return {type(x): x for x in reversed(made)}, returned


class Source(str):
    """A default, which a signature shows as it is."""

    __repr__ = str.__str__


def spelled(parameters):
    def default(value):
        if value is Parameter.empty:
            return value
        return Source(value.__name__ if inspect.isfunction(value) else repr(value))

    return str(
        inspect.Signature(
            [Parameter(p.name, p.kind, default=default(p.default)) for p in parameters]
        )
    )


def parameters_of(function):
    return list(inspect.signature(function).parameters.values())


def passes_all_on(parameters):
    return tuple(p.kind for p in parameters) == VARIADIC


def signature(thing):
    """What a call may really pass, which `(*args, **kwargs)` does not say."""
    if isinstance(thing, tm.Op):
        return "(a, b, /)" if thing.name in ("matmul", "maximum", "minimum") else "(x, /)"
    if not inspect.isclass(thing):
        return spelled(parameters_of(thing))
    if not inspect.isfunction(thing.__init__):
        return "class"
    parameters = parameters_of(thing.__init__)[1:]
    if issubclass(thing, nn.Activation) and passes_all_on(parameters):
        parameters = parameters_of(thing().function)[1:]
    return spelled(parameters)


def method_signature(cls, name):
    parameters = parameters_of(getattr(cls, name))
    if isinstance(inspect.getattr_static(cls, name), classmethod | staticmethod):
        return "static " + spelled(parameters)
    parameters = parameters[1:]
    if (cls, name) == (tm.History, "plot") and passes_all_on(parameters):
        parameters = parameters_of(tm.plot.history)[1:]
    if name.startswith("__") and name not in ("__call__", "__array__"):
        parameters = [
            p.replace(kind=Parameter.POSITIONAL_ONLY) if p.kind in POSITIONAL else p
            for p in parameters
        ]
    return spelled(parameters)


def is_ours(cls):
    return cls.__module__.startswith("tinygrad_math")


def members(cls, instance=None):
    """(name, description) for methods, operators and attributes, inherited ones included."""
    frozen = hasattr(cls, "__dataclass_params__") and cls.__dataclass_params__.frozen
    for name in dir(cls if instance is None else instance):
        home = next((base for base in cls.__mro__ if name in vars(base)), None)
        value = None if home is None else vars(home)[name]
        special = name.startswith(("__", "_repr_")) and name.endswith("_")
        if not name.isidentifier() or (name.startswith("_") and not special):
            continue
        if name == "__hash__":
            if value is not None:
                yield name, "present"
        elif name in MACHINERY or name.startswith("__sklearn"):
            continue
        elif home is not None and not is_ours(home):
            if not special:  # its signature is Python's or scikit-learn's to keep
                yield name, "present"
        elif name.startswith("set_") and name.endswith("_request"):  # scikit-learn adds these
            yield name, "present"
        elif home and name != "__class__" and inspect.isroutine(getattr(cls, name)):
            yield name, method_signature(cls, name)
        elif not special:
            fixed = frozen or (isinstance(value, property) and value.fset is None)
            yield name, "attribute" if fixed else "attribute settable"


def describe():
    instances, returned = samples()
    things = list(public())
    classes = {x: name for _, name, x in things if inspect.isclass(x)}
    table = {}
    for owner, name, thing in things:
        path = f"{owner}.{name}"
        table[owner, name] = "module" if inspect.ismodule(thing) else signature(thing)
        if isinstance(thing, tm.Op):
            table[path, "name"] = f"attribute ={thing.name}"
            table[path, "elementwise"] = f"attribute ={thing.elementwise}"
            table[path, "pure"] = f"attribute ={thing.pure}"
            table[path, "forward"] = "attribute" + " callable" * callable(thing.forward)
            table[path, "gradients"] = "attribute" + " given" * (thing.gradients is not None)
        elif inspect.isclass(thing):
            table |= {(path, k): v for k, v in members(thing, instances.get(thing))}
            for base in thing.__mro__[1:-1]:
                foreign = not is_ours(base) and "._" not in f"{base.__module__}.{base.__name__}"
                if base in classes or foreign:
                    table[path, f"<{classes.get(base, base.__name__)}>"] = "base"
    for path, x in returned.items():
        table |= {(path, k): v for k, v in members(type(x), x)}
    return table


def dumps(table):
    """Owners, and indented below them the members that they have in common."""
    owners, groups = defaultdict(list), defaultdict(list)
    for (owner, name), description in sorted(table.items()):
        owners[f"    {name} {description}\n"].append(owner)
    for line, sharing in owners.items():
        groups[" ".join(sharing)].append(line)
    return "".join(f"{sharing}\n{''.join(lines)}" for sharing, lines in sorted(groups.items()))


def loads(text):
    table = {}
    for line in text.splitlines():
        if not line.startswith(" "):
            owners = line.split()
        else:
            name, description = line.split(maxsplit=1)
            table |= {(owner, name): description for owner in owners}
    return table


def parsed(text):
    """The parameters of a signature, with each default as its source."""
    function = ast.parse(f"def f{text}: pass")
    a = function.body[0].args
    for defaults in (a.defaults, a.kw_defaults):
        defaults[:] = [d and ast.Constant(ast.unparse(d)) for d in defaults]
    exec(ast.unparse(function), namespace := {})
    return parameters_of(namespace["f"])


def binds_alike(old, new):
    """Whether every call of the signature `old` means the same to `new`."""
    old, new = parsed(old), parsed(new)
    places = [p for p in new if p.kind in POSITIONAL]
    matched = set()
    for i, p in enumerate(old):
        if p.kind in VARIADIC:
            found = [q for q in new if q.kind == p.kind]
        elif p.kind == Parameter.KEYWORD_ONLY:
            found = [q for q in new if q.kind in NAMED and q.name == p.name]
        elif p.kind == Parameter.POSITIONAL_ONLY:
            found = places[i : i + 1]
        else:
            found = [q for q in places[i : i + 1] if (q.name, q.kind) == (p.name, p.kind)]
        if not found or p.default not in (Parameter.empty, found[0].default):
            return False
        matched.add(found[0].name)
    # An added parameter is optional, and takes nothing that went to *args or **kwargs.
    kinds = {p.kind for p in old}
    return not any(
        q.default is Parameter.empty
        or (q.kind in POSITIONAL and Parameter.VAR_POSITIONAL in kinds)
        or (q.kind in NAMED and Parameter.VAR_KEYWORD in kinds)
        for q in new
        if q.name not in matched and q.kind not in VARIADIC
    )


def honours(old, new):
    if old == "present":
        return True
    if old == "class" and new.startswith("("):
        return binds_alike("()", new)
    (words, call, rest), (new_words, new_call, new_rest) = old.partition("("), new.partition("(")
    if call != new_call or not set(words.split()) <= set(new_words.split()):
        return False
    return not call or binds_alike(call + rest, new_call + new_rest)


def breaks(released, now):
    return [
        f"{'.'.join(key)}: was {old}, is {now.get(key, 'gone')}"
        for key, old in released.items()
        if key not in now or not honours(old, now[key])
    ]


def pickled_names():
    """Lines of a public path, then the module and the name that its pickle holds.

    An op's pickle calls that global, so its line ends with the argument.
    """
    things = {f"{o}.{name}": x for o, name, x in public() if not inspect.ismodule(x)}
    things = {path: x for x, path in {x: path for path, x in reversed(things.items())}.items()}
    for name, _ in members(tm.Tensor):
        if inspect.isfunction(method := getattr(tm.Tensor, name)):
            things[f"tm.Tensor.{name}"] = method
    for path, thing in sorted(things.items()):
        try:
            data = pickle.dumps(thing, protocol=4)
        except (pickle.PicklingError, AttributeError):  # a lambda or a closure
            continue
        words = [arg for _, arg, _ in pickletools.genops(data) if isinstance(arg, str)]
        yield " ".join([path, *words]) + "\n"
