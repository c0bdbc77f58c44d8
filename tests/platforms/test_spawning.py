"""Workers that are spawned, as on macOS and Windows."""

import subprocess
import sys

SCRIPT = """
import paddle


class Squares(paddle.io.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return paddle.jit.to_static(paddle.square, full_graph=True)(paddle.full([], index + 2)).numpy()


if {guard}:
    print(*(batch.tolist() for batch in paddle.io.DataLoader(Squares(), batch_size=2, num_workers=1)))
"""
COMMAND = """
from jitgraph.codegen.system import process
process.START_METHOD = "spawn"
from jitgraph.cli import main
raise SystemExit(main(["run", "script.py"]))
"""


def run(folder, guard):
    (folder / "script.py").write_text(SCRIPT.format(guard=guard))
    return subprocess.run([sys.executable, "-c", COMMAND], cwd=folder, capture_output=True, text=True, timeout=120)


def test_a_paddle_script_imports_paddle_in_its_workers(tmp_path):
    done = run(tmp_path, "__name__ == '__main__'")
    assert done.stdout == "[4.0, 9.0]\n", done.stderr


def test_a_worker_that_dies_while_it_starts_is_an_error(tmp_path):
    done = run(tmp_path, "__name__ == '__main__' or 1 / 0")
    assert done.returncode == 1 and "DataLoader worker 0 ended with status 1" in done.stderr
