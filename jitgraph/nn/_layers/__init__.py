"""The built-in layers, by family. `jitgraph.nn` exports them."""
