"""What the model authors' programs share. A program takes `jit`, and returns what must not depend on it."""

import numpy as np

import jitgraph as paddle


def data(*shape, seed=0, grad=False, dtype="float32"):
    values = np.random.default_rng(seed).uniform(-1, 1, shape)
    return paddle.to_tensor(values, dtype, stop_gradient=not grad)


def ints(values):
    return paddle.to_tensor(values, "int64")


def mlp(*sizes, activation=paddle.nn.Tanh):
    layers = [layer for pair in zip(sizes, sizes[1:]) for layer in (paddle.nn.Linear(*pair), activation())]
    return paddle.nn.Sequential(*layers[:-1])


def with_gradients(output, *leaves):
    """`output`, and the gradient of its squares for each leaf and each layer's parameters."""
    (output * output).sum().backward()
    tensors = [t for leaf in leaves for t in (leaf.parameters() if isinstance(leaf, paddle.nn.Layer) else [leaf])]
    grads = [None if t.grad is None else t.grad.numpy() for t in tensors]
    for tensor in tensors:
        tensor.clear_gradient(False)
    return output, grads
