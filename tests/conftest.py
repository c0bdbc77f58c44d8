"""Code that the tests compile is cached beside them, and not in the user's own cache."""

import os
from pathlib import Path

os.environ.setdefault("JITGRAPH_CACHE_DIR", str(Path(__file__).parents[1] / "build" / "test-cache"))
