"""The alias changes the import system, so these run in processes of their own."""

import subprocess
import sys
import textwrap

PRELUDE = "import jitgraph, jitgraph.compat, pytest\njitgraph.compat.install_as_paddle()\n"


def run(script, prelude=PRELUDE):
    done = subprocess.run([sys.executable, "-c", prelude + textwrap.dedent(script)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_submodules_are_jitgraphs_own_and_legacy_names_are_not():
    run("""
        import paddle
        import paddle.nn.functional as F
        import paddle.optimizer.lr
        from paddle import _legacy_C_ops, base
        from paddle.autograd.py_layer import PyLayer
        from paddle.base.param_attr import ParamAttr
        from paddle.tensor import triu

        jitgraph.compat.install_as_paddle()
        assert F is jitgraph.nn.functional and F.__spec__.name == "jitgraph.nn.functional"
        assert paddle.optimizer.lr is jitgraph.optimizer.lr and PyLayer is jitgraph.autograd.Function
        assert (paddle.Tensor, ParamAttr, triu) == (jitgraph.Tensor, jitgraph.ParamAttr, jitgraph.triu)
        assert paddle.__version__ == "3.3.1" != jitgraph.__version__ and not hasattr(jitgraph, "base")
        with base.dygraph.guard():
            assert _legacy_C_ops.relu(paddle.tensor([-1.0, 2.0])).tolist() == [0, 2]
        paddle.framework.core._set_prim_all_enabled(False)
        assert not paddle.core._is_all_prim_enabled()
    """)


def test_paddles_internal_paths_are_aliases():
    run("""
        import paddle
        import paddle.nn.layer.norm
        from paddle.nn.functional.activation import relu
        from paddle.nn.layer import Linear
        from paddle.nn.layer.layers import Layer
        from paddle.nn.layer.conv import *
        from paddle.optimizer.adam import Adam
        from paddle.tensor.linalg import det, matmul

        nn = jitgraph.nn
        assert (relu, Linear, Layer, Conv2D) == (nn.functional.relu, nn.Linear, nn.Layer, nn.Conv2D)
        assert paddle.nn.layer.norm.LayerNorm is nn.LayerNorm and paddle.nn.layer.activation.ReLU is nn.ReLU
        assert (Adam, det, matmul) == (jitgraph.optimizer.Adam, jitgraph.linalg.det, jitgraph.matmul)
        assert paddle.tensor.math.clip is jitgraph.clip and "layer" not in nn.__all__
    """)


def test_a_missing_name_says_who_lacks_it():
    run("""
        import paddle
        from paddle.vision import datasets
        from paddle.vision.models.resnet import resnet18
        class Digits(datasets.MNIST): ...
        for statement, name, error in [
            ("paddle.audio", "paddle.audio", AttributeError),
            ("paddle.nn.functional.rnnt_loss", "paddle.nn.functional.rnnt_loss", AttributeError),
            ("paddle.optimizer.Nothing", "paddle.optimizer.Nothing", AttributeError),
            ("paddle.ones([1]).stft", "paddle.Tensor.stft", AttributeError),
            ("import paddle.text.datasets", "paddle.text", ModuleNotFoundError),
            ("from paddle import audio", "paddle.audio", ImportError),
            ("paddle.nn.layer.norm.Nothing", "paddle.nn.layer.norm.Nothing", AttributeError),
            ("paddle.Model", "paddle.Model: .* out of scope", AttributeError),
            ("resnet18()", "paddle.vision.models.resnet.resnet18: .* out of scope", NotImplementedError),
            ("Digits(mode='train')", "paddle.vision.datasets.MNIST: .* out of scope", NotImplementedError),
            ("paddle.static.Executor", "paddle.static.Executor: .* out of scope", AttributeError),
            ("from paddle.static import Program", "paddle.static.Program: .* out of scope", ImportError),
            ("paddle.enable_static()", "the static graph", NotImplementedError),
        ]:
            with pytest.raises(error, match=f"jitgraph, which stands in for Paddle here, does not provide {name}"):
                exec(statement)
    """)


def test_it_will_not_replace_a_paddle_that_is_imported():
    run(
        """
        with pytest.raises(RuntimeError, match="already imported"):
            jitgraph.compat.install_as_paddle()
        assert not {"llvmlite", "networkx", "jitgraph.nn"} & sys.modules.keys()
        """,
        prelude="import sys, types, jitgraph, pytest\nsys.modules['paddle'] = types.ModuleType('paddle')\n",
    )
