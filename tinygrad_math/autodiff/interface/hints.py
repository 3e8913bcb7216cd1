"""What to tell a PyTorch user who tries a name that we lack, or one that means something else here.

The table has a group for each owner of names. hinting.py turns its rows into errors, and
lookalikes.py turns the last group into warnings. A name that comes to exist leaves the table.
"""

_CPU = 'There is no GPU. Leave the call out, or write device = "cpu", which to() and device= take.'
_HOOKS = "Wrap the module in one of your own, or read .grad on any node after backward()."
_CLIP = "optim.clip_grad_norm(model.parameters(), max_norm)"
_ONE_D = "For signals and images there are the layers that end in 1d and 2d."

_TABLE = {
    ("Tensor", "tm"): {
        "cuda device is_cuda mps xpu backends accelerator amp autocast pin_memory": _CPU,
        "clamp clamp_min clamp_max": "Write t.clip(min, max), where either may be None.",
        "chunk tensor_split": "Write tm.array_split(t, n, axis=dim), or t.split(size, dim).",
        "unbind": "Write tm.unstack(t, axis=dim).",
        "topk": "Write i = t.argsort(dim=-1, descending=True)[..., :k] for the indices, and "
        "tm.take_along_axis(t, i, -1) for the values.",
        "multinomial": "For one draw from each row, write tm.random.categorical(logits)[..., None]."
        " It takes logits, or log(probabilities).",
        "bernoulli": "Write tm.random.bernoulli(p).float().",
        "bmm mm mv addmm baddbmm": "Write a @ b, which takes batches too.",
        "repeat_interleave": "Write tm.repeat(t, repeats, axis=dim).",
        "gather take_along_dim": "Write tm.take_along_axis(t, index, dim).",
        "index_select": "Write t.take(index, dim).",
        "masked_select": "Write t[mask].",
        "narrow": "Write a slice, such as t[:, start : start + length].",
        "scatter scatter_add index_add index_put": "Write t.at[index].set(v) or .add(v).",
        "nonzero argwhere": "Write np.argwhere(t.numpy()).",
        "unique bincount isinf isclose": "Use NumPy's function of that name on t.numpy().",
        "allclose": "Write np.allclose(a.numpy(), b.numpy()).",
        "equal": "Write np.array_equal(a.numpy(), b.numpy()).",
        "add sub mul div neg": "Write the operator: +, -, * or /.",
        "ne lt le gt ge": "Write the operator: !=, <, <=, > or >=.",
        "logical_and logical_or logical_not": "On boolean tensors, write &, | or ~.",
        "rsqrt": "Write t**-0.5.",
        "amax amin": "Write t.max(axis=dim) or t.min(axis=dim).",
        "acos asin atan atan2": "Write tm.arccos, tm.arcsin, tm.arctan or tm.arctan2.",
        "movedim": "Write tm.moveaxis(t, source, destination).",
        "unflatten": "Write t.reshape(shape).",
        "inverse det": "Write tm.linalg.inv(t) or tm.linalg.det(t).",
        "is_floating_point": 'Write t.dtype.kind == "f".',
    },
    ("Tensor",): {
        "expand expand_as": "Write t.broadcast_to(shape), with every length spelled out.",
        "add_ sub_ mul_ div_ addcmul_ addcdiv_ lerp_": "Write t = t + v, and so on. To update a "
        "parameter, write p.data -= step.",
        "zero_ fill_": "Write nn.init.zeros_(p) or nn.init.constant_(p, value), or for a part "
        "p.data[index] = value. To clear a gradient, write p.grad = None.",
        "normal_ uniform_": "Write nn.init.normal_(p, mean, std) or nn.init.uniform_(p, a, b).",
        "copy_": "Write p.data = value.",
        "clamp_": "Write t = t.clip(min, max), or for a parameter p.data = p.clip(min, max).",
        "masked_fill_ squeeze_ unsqueeze_ transpose_ detach_ exp_ pow_ relu_ sigmoid_ tanh_": (
            "A tensor is not changed in place. Drop the underscore, and keep the result."
        ),
        "scatter_ scatter_add_ index_add_ index_fill_": "Write t = t.at[index].set(v) or .add(v).",
        "values indices": "For values and indices, name the axis as PyTorch does: t.max(dim=1).",
        "sort": "Write tm.sort(t, dim=-1) for values and indices.",
        "tril triu flip roll tile median quantile diag isnan isfinite floor ceil log2 log10": (
            "It is a function here, so call it as tm's, with the tensor first."
        ),
        "new new_zeros new_ones new_full new_empty new_tensor": (
            "Write tm.zeros(shape, dtype=t.dtype), or tm.ones, tm.full or tm.tensor."
        ),
        "type type_as half byte short": "Write t.to(dtype) or t.to(other).",
        "reshape_as": "Write t.view_as(other).",
        "nelement": "Write t.numel().",
        "mT": "Write t.transpose(-1, -2).",
        "is_contiguous": "Every tensor is contiguous.",
        "grad_fn is_leaf": "t.op is the op that made it, or None for a leaf.",
        "retain_grad register_hook": "Every node keeps its .grad, to be read after backward().",
    },
    ("tm",): {
        "utils": "In place of a Dataset and a DataLoader, give tm.fit the arrays, or any iterable "
        "of batches. In your own loop, write "
        "`for rows in tm.randperm(len(x)).split(batch_size):` and take x[rows].",
        "from_numpy as_tensor": "Write tm.tensor(array). It is a copy, and shares no memory.",
        "FloatTensor DoubleTensor LongTensor IntTensor BoolTensor": (
            "Write tm.tensor(data, dtype=tm.float32), or with another dtype."
        ),
        "normal": "Write mean + std * tm.randn(shape).",
        "is_tensor": "Write isinstance(x, tm.Tensor).",
        "autograd": "Use tm.gradients(y, xs, create_graph=True) for grad, tm.Op for Function, "
        "tm.check_gradients for gradcheck, and a tensor for a Variable.",
        "func": "Use tm.grad, tm.vmap, tm.jacobian, tm.hessian and nn.functional_call.",
        "inference_mode set_grad_enabled enable_grad": "Use tm.no_grad().",
        "compile": "Use tm.jit, on the whole training step.",
        "onnx": "Write tm.export_onnx(model, example, path).",
        "hub": "Fetch a safetensors file, build the model, and call tm.load(path, into=model).",
        "distributions": "tm.random has normal, uniform, bernoulli and categorical draws.",
        "Generator": "There is one random stream, which tm.manual_seed seeds.",
        "Size": "A shape is a tuple.",
        "set_default_dtype": "Give dtype= to each tensor, and call model.double().",
        "bfloat16 complex64 complex128": "The floats are float16, float32 and float64.",
        "finfo iinfo": "Use NumPy's function of that name.",
    },
    ("Module",): {
        "cuda": _CPU,
        "half bfloat16": "Write model.to(tm.float16). There is no bfloat16.",
        "add_module register_module register_parameter": "Write setattr(self, name, value).",
        "get_submodule": "Write dict(model.named_modules())[name].",
        "get_parameter": "Write dict(model.named_parameters())[name].",
        "register_forward_hook register_forward_pre_hook register_full_backward_hook": _HOOKS,
    },
    ("Linear",): {"in_features out_features": "Write n_out, n_in = layer.weight.shape."},
    ("Optimizer",): {"add_param_group": "Give all the groups to the constructor."},
    ("Linear()",): {"in_features out_features": "Write nn.Linear(n_in, n_out), by position."},
    ("backward()",): {
        "retain_graph": "Leave it out: a graph lives as long as its output.",
        "gradient": "Pass it by position.",
        "create_graph inputs": "Write tm.gradients(y, xs, create_graph=True).",
    },
    ("zeros()",): {
        "generator": "There is one random stream, which tm.manual_seed seeds.",
        "out layout memory_format pin_memory": "Leave it out.",
    },
    ("nn",): {
        "utils": f"For clip_grad_norm_, write {_CLIP}. For sequences of several lengths, pad "
        "them, and give the loss ignore_index.",
        "ParameterList ParameterDict": "Keep the parameters in a plain list or dict.",
        "Buffer": "Write self.register_buffer(name, tensor).",
        "DataParallel parallel": "Leave it out. tm.fit shares batches among processes with comm=.",
        "LazyLinear": "Write nn.Linear(n_in, n_out).",
        "ReLU6 Hardtanh": "Write nn.Activation(tm.clip, min=low, max=high).",
        "ZeroPad2d ConstantPad2d ReflectionPad2d": "Call F.pad in forward.",
        "InstanceNorm1d InstanceNorm2d": "Write nn.GroupNorm(channels, channels).",
        "SmoothL1Loss": "With beta=1, it is nn.HuberLoss().",
        "EmbeddingBag": "Use nn.Embedding, and then mean(dim=1).",
        "Conv3d MaxPool3d AvgPool3d BatchNorm3d": _ONE_D,
    },
    ("F",): {
        "relu6 hardtanh": "Write t.clip(low, high).",
        "smooth_l1_loss": "Write F.huber_loss(x, y, delta=beta) / beta.",
        "logsigmoid": "Write -F.softplus(-t).",
        "glu": "Write a, b = tm.split(t, 2, axis=dim), and then a * b.sigmoid().",
        "cosine_similarity": "Write (F.normalize(a, dim=1) * F.normalize(b, dim=1)).sum(dim=1).",
        "pairwise_distance": "Write (a - b).norm(dim=-1).",
        "upsample": "Use F.interpolate.",
        "conv3d max_pool3d avg_pool3d": _ONE_D,
    },
    ("init",): {
        "trunc_normal_ orthogonal_ eye_ sparse_ dirac_": "Make the array, and write p.data = array."
    },
    ("optim",): {
        "lr_scheduler": "Give the optimizer a schedule as its rate, and call no scheduler.step(): "
        "lr=optim.schedules.step(lr, step_size, gamma), or cosine, exponential or warmup, or any "
        "function of the step. A step is one update, not one epoch.",
        "Adadelta Adamax NAdam RAdam SparseAdam ASGD Rprop": (
            "The optimizers are SGD, Adagrad, RMSprop, Adam, AdamW and LBFGS."
        ),
    },
    ("alike",): {
        "max min sort": "gives values alone, as in NumPy. Name the axis: dim= gives PyTorch's "
        "values and indices, and axis= the values.",
        "std var": "divides by n, as in NumPy. Write correction=1 for PyTorch's n − 1, or ddof=0.",
        "median": "averages the middle two and gives no indices, as in NumPy, where PyTorch takes "
        "the lower, tm.sort(t, dim=d).values.take((n - 1) // 2, d). For NumPy's, write axis=.",
        "norm": "of a matrix is a matrix norm, as in NumPy. Write p= for PyTorch's norm of all "
        "elements, or ord= for this one.",
        "split": "takes a number of parts or the places to cut, as in NumPy. Name the axis: with "
        "dim= it takes PyTorch's sizes, and with axis= these.",
        "repeat": "repeats each element, as in NumPy. Write tm.tile(t, counts) for PyTorch's "
        "copies of the whole, or t.repeat(n, axis=...) for NumPy's.",
        "meshgrid": "has indexing='xy' by default, as in NumPy. PyTorch's is 'ij'. Name one.",
        "Tensor": "takes data and then requires_grad, never a shape. For a shape, write "
        "tm.empty(2, 3). For a number, write tm.tensor(2).",
    },
}

HINTS = {
    (owner, name): hint
    for owners, rows in _TABLE.items()
    for owner in owners
    for names, hint in rows.items()
    for name in names.split()
}
