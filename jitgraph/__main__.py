"""`python -m jitgraph` is the `jitgraph` command."""

import sys

import jitgraph.cli

if __name__ == "__main__":
    sys.exit(jitgraph.cli.main())
