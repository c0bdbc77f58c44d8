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


def test_a_missing_name_says_who_lacks_it():
    run("""
        import paddle
        for statement, name, error in [
            ("paddle.fft", "paddle.fft", AttributeError),
            ("paddle.nn.functional.ctc_loss", "paddle.nn.functional.ctc_loss", AttributeError),
            ("paddle.optimizer.Nothing", "paddle.optimizer.Nothing", AttributeError),
            ("paddle.ones([1]).stft", "paddle.Tensor.stft", AttributeError),
            ("import paddle.sparse.nn", "paddle.sparse", ModuleNotFoundError),
            ("from paddle import fft", "paddle.fft", ImportError),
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
