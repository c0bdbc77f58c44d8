"""Each example at a small size, where it must already have learned something."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL = {
    "burgers_pinn.py": ("--steps 2000 --points 256 --max-error 0.4", "relative L2 error"),
    "digits_cnn.py": ("--epochs 4 --min-accuracy 0.9", "accuracy on 450"),
    "force_field.py": ("--steps 400 --max-error 0.5", "relative force error"),
    "fourier_operator.py": ("--steps 300 --max-error 0.1", "on a grid twice as fine"),
    "gpt2.py": ("--tiny --tokens 12", "tokens/s compiled"),
    "helium_vmc.py": ("--steps 200 --walkers 256 --max-error 0.01", "ground-state energy"),
    "maml.py": ("--steps 300 --max-error 2.5", "after 3 steps"),
    "neural_ode.py": ("--steps 300 --max-error 0.5", "relative error after"),
}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_example(name, tmp_path):
    arguments, expected = SMALL[name]
    command = [sys.executable, EXAMPLES / name, *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert expected in done.stdout
