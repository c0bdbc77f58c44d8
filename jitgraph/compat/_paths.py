"""Module paths that Paddle code uses: those into Paddle's own files, and those that jitgraph leaves out on purpose."""

from __future__ import annotations

# A package of Paddle's, and the files in it. Each file stands for the public module that holds its names.
_FILES = {
    "paddle.distribution": "bernoulli beta categorical dirichlet distribution exponential gamma independent kl laplace "
    "lognormal multinomial multivariate_normal normal transform transformed_distribution uniform",
    "paddle.io": "dataloader reader",
    "paddle.io.dataloader": "batch_sampler dataset sampler worker",
    "paddle.jit": "api translated_layer",
    "paddle.metric": "metrics",
    "paddle.nn": "clip layer",
    "paddle.nn.functional": "activation common conv distance extension flash_attention input loss norm pooling vision",
    "paddle.nn.initializer": "assign constant dirac initializer kaiming normal orthogonal uniform xavier",
    "paddle.nn.layer": "activation common container conv distance layers loss norm pooling rnn transformer vision",
    "paddle.nn.utils": "spectral_norm_hook transform_parameters weight_norm_hook",
    "paddle.optimizer": "adadelta adagrad adam adamax adamw lamb lbfgs momentum optimizer radam rmsprop sgd",
    "paddle.static": "input",
    "paddle.static.nn": "control_flow",
    "paddle.tensor": "attribute creation linalg logic manipulation math ops random search stat",
    "paddle.vision.transforms": "transforms",
}
_INTERNAL = {f"{package}.{file}" for package, files in _FILES.items() for file in files.split()}

# Importing from these works, and using what was imported does not.
PLACEHOLDERS = {
    "paddle.profiler": "its profiler is out of scope; run the script under `jitgraph profile`",
    "paddle.utils.download": "downloads are out of scope; fetch the file, and give its path",
    "paddle.vision.datasets": "datasets are out of scope; read the data in a subclass of paddle.io.Dataset",
    "paddle.vision.models": "the model zoo is out of scope; a model's own file runs as it is",
}

_STATIC_MODE = "the static graph mode is out of scope; compile functions with paddle.jit.to_static"
_OUT_OF_SCOPE = {
    **dict.fromkeys(
        ["paddle.Model", "paddle.callbacks", "paddle.hapi"],
        "the high-level training API is out of scope; write the training loop, and compile its step",
    ),
    **{
        f"paddle.{module}.{name}": _STATIC_MODE
        for module in ("static", "base")
        for name in "CompiledProgram Executor Program data default_main_program default_startup_program "
        "global_scope load_inference_model program_guard save_inference_model scope_guard".split()
    },
}


def public_home(path: str) -> str | None:
    """The public module that an internal `path` stands for, or None if it is not one."""
    if path not in _INTERNAL:
        return None
    parent = path.rpartition(".")[0]
    return public_home(parent) or parent


def is_out_of_scope(path: str) -> bool:
    return path in _OUT_OF_SCOPE


def lacks(name: str) -> str:
    """The message for a `name` that is missing."""
    reasons = (f": {why}" for path, why in (_OUT_OF_SCOPE | PLACEHOLDERS).items() if f"{name}.".startswith(f"{path}."))
    return f"jitgraph, which stands in for Paddle here, does not provide {name}{next(reasons, '')}"
