"""Modules, layers, activations and losses."""

from . import functional, init
from .activation_modules import (
    ELU,
    GELU,
    SELU,
    Activation,
    BipolarStep,
    BoundedLeakyReLU,
    BoundedReLU,
    Identity,
    LeakyReLU,
    LogSoftmax,
    Mish,
    PReLU,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Softsign,
    Step,
    Tanh,
)
from .layers import MLP, RBF, Dropout, Linear, Sequential
from .module import Module, Parameter
from .neuron_graph import NeuronGraph, gate
from .normalization import BatchNorm1d, LayerNorm, Standardize
from .perceptron import Perceptron
from .stateless import functional_call

__all__ = [
    "ELU",
    "GELU",
    "MLP",
    "RBF",
    "SELU",
    "Activation",
    "BatchNorm1d",
    "BipolarStep",
    "BoundedLeakyReLU",
    "BoundedReLU",
    "Dropout",
    "Identity",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "Mish",
    "Module",
    "NeuronGraph",
    "PReLU",
    "Parameter",
    "Perceptron",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Softsign",
    "Standardize",
    "Step",
    "Tanh",
    "functional",
    "functional_call",
    "gate",
    "init",
]

# ruff: noqa
from . import new_images_modules as _images
from .new_images_modules import *

__all__ += _images.__all__
from . import new_sequences_modules as _sequences
from .new_sequences_modules import *

__all__ += _sequences.__all__
from . import new_attention_modules as _attention
from .new_attention_modules import *

__all__ += _attention.__all__
from . import new_losses_modules as _losses
from .new_losses_modules import *

__all__ += _losses.__all__
from . import new_habits_modules as _habits
from .new_habits_modules import *

__all__ += _habits.__all__
