"""What `import paddle` finds in a process that a script spawns, which inherits `sys.path` but not the alias."""

import sys

from jitgraph.compat import install_as_paddle

if __name__ == "paddle":
    del sys.modules["paddle"]
    install_as_paddle()
