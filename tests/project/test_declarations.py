"""What follows from declaring a name once: conversion, checks, methods, in-place forms, layers and types."""

import copy
import inspect
import pickle

import numpy as np
import pytest

import jitgraph as jg
from jitgraph import nn
from jitgraph.nn import functional as F


def test_arrays_and_lists_are_converted_everywhere():
    array = np.array([[1.0, -2.0]], "float32")
    for function in (jg.tanh, F.softmax, F.relu, F.normalize, jg.cumsum):
        wanted = function(jg.to_tensor(array)).tolist()
        assert function(array).tolist() == function(x=array.tolist()).tolist() == function(input=array).tolist()
        assert function(array).tolist() == wanted


def test_annotations_check_their_arguments():
    x = jg.to_tensor([[1, 2]])
    assert jg.sqrt(x).dtype == jg.float32
    with pytest.raises(TypeError, match="relu is not defined for int64 tensors: it takes float tensors as `x`"):
        F.relu(x)
    with pytest.raises(TypeError, match="sort takes an integer as `axis`, but got float"):
        x.sort(axis=0.5)
    with pytest.raises(ValueError, match="the rounding_mode of divide must be one of 'floor', 'trunc', but got 'up'"):
        x.divide(x, rounding_mode="up")


def test_an_in_place_form_goes_wherever_its_function_does():
    for write in (jg.Tensor.clamp_, jg.clip_, lambda x, low: F.hardtanh_(x=x, min=low, max=9)):
        x = jg.to_tensor([-1.0, 2.0])
        assert write(x, 0.5) is x and x.tolist() == [0.5, 2]
    with pytest.raises(TypeError, match="must be a tensor"):
        jg.abs_(np.ones(2))


def test_a_layer_of_a_function_has_its_settings():
    layer = nn.MaxPool2D(2, padding=1)
    assert list(inspect.signature(nn.MaxPool2D).parameters) == list(inspect.signature(F.max_pool2d).parameters)[1:]
    assert (layer.ksize, layer.padding, nn.Softmax(dim=0)._axis, nn.ELU(2.0)._alpha) == (2, 1, 0, 2.0)
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        twin.padding = 0
        assert (twin(jg.ones([1, 1, 4, 4])).shape, layer(jg.ones([1, 1, 4, 4])).shape) == ([1, 1, 2, 2], [1, 1, 3, 3])
    for make, text in [
        (nn.MaxPool2D, "needs kernel_size"),
        (lambda: nn.ELU(1.0, alpha=2.0), "multiple values"),
        (lambda: nn.ELU(beta=2.0), "unexpected keyword argument 'beta'"),
        (lambda: nn.ReLU("name", 1), "at most"),
    ]:
        with pytest.raises(TypeError, match=text):
            make()


def test_such_a_layer_can_be_made_and_changed_in_compiled_code():
    leaky = nn.LeakyReLU(0.5)
    function = jg.to_static(lambda x: nn.Softmax(dim=0)(leaky(x)) + nn.LayerNorm(2, eps=1e-3)(x), full_graph=True)
    x = jg.to_tensor([[-1.0, 2.0], [3.0, -4.0]])
    for slope in (0.5, 0.25):
        leaky._negative_slope = slope
        wanted = F.softmax(F.leaky_relu(x, slope), 0) + F.layer_norm(x, 2, epsilon=1e-3)
        np.testing.assert_allclose(function(x).numpy(), wanted.numpy(), 1e-5)
