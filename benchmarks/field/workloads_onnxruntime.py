"""The inference workloads on ONNX Runtime, exported from the PyTorch file."""

import io
import os

import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F

import data
from workloads_torch import Frozen, bert, gpt_logits, mobilenet, resnet

tensor = np.asarray


def exported(fn, weights, open_axes=None):
    """`fn(params, *inputs)` as `run(*inputs)`, exported at its first call. `open_axes` maps an input to an axis."""
    session = None

    def run(*inputs):
        nonlocal session
        feed = {f"x{i}": x for i, x in enumerate(inputs)}
        if session is None:
            model, options = io.BytesIO(), onnxruntime.SessionOptions()
            axes = {f"x{i}": {axis: "length"} for i, axis in (open_axes or {}).items()}
            example = tuple(torch.tensor(x) for x in inputs)
            torch.onnx.export(
                Frozen(fn, weights), example, model, input_names=list(feed), dynamic_axes=axes, dynamo=False
            )
            options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
            session = onnxruntime.InferenceSession(model.getvalue(), options, ["CPUExecutionProvider"])
        return session.run(None, feed)

    return run


def mobilenet_infer(weights):
    return exported(mobilenet, data.folded_norms(weights))


def resnet18(weights):
    return exported(resnet, data.folded_norms(weights))


def bert_infer(weights):
    return exported(bert, weights[:4] + data.joined_projections(weights[4:]))


def gpt_decode(weights):
    empty = [np.zeros((1, data.GPT_HEADS, 0, len(weights[2]) // data.GPT_HEADS), "float32")] * (len(weights[6:]) // 8)

    def next_word(params, word, position, *caches):
        def attend(i, q, k, v):
            grown.extend([torch.cat([caches[2 * i], k], 2), torch.cat([caches[2 * i + 1], v], 2)])
            return F.softmax(q @ grown[-2].transpose(2, 3) * empty[0].shape[3] ** -0.5, -1) @ grown[-1]

        grown = []
        logits = gpt_logits(params, word, position, attend)
        return logits.argmax(-1), logits, *grown

    params = weights[:6] + data.joined_projections(weights[6:])
    advance = exported(next_word, params, open_axes={2 + i: 2 for i in range(len(empty))})

    def step(word):
        caches, words = empty, []
        for position in np.arange(data.GPT_TOKENS)[:, None]:
            word, logits, *caches = advance(word, position, *caches)
            words.append(word)
        return np.concatenate(words), logits

    return step
