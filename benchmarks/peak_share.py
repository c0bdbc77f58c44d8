"""Each workload's share of the machine's peak, from the JSON that `compare.py --json` wrote.

Only the arithmetic of matrix products and convolutions counts, as the compiled step really does it.
"""

import argparse
import json
import os
from pathlib import Path

import jitgraph
from compare import from_suite, suite_folder
from jitgraph.codegen import profile

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("results", type=Path)
parser.add_argument("--suite", type=suite_folder, default="core", help="the one that was run")
parser.add_argument("--peak", type=float, default=400, help="of the two cores together, in float32 GFLOP/s")
args = parser.parse_args()

os.environ |= {"BENCH_ENGINE": "jitgraph", "FRAMEWORK": "jitgraph"}
document, kernels = json.loads(args.results.read_text()), []
data, workloads = (from_suite(args.suite, name) for name in ("data", "workloads_paddle"))
profile.listeners.append(lambda program, rows: kernels.extend(rows))

print("| workload | MFLOP | GFLOP/s | share of peak |\n| --- | ---: | ---: | ---: |")
for name, row in document["results"].items():
    weights, inputs = data.make(name, document["scale"], 1)
    kernels.clear()
    jitgraph.set_default_dtype("float32")  # a workload may change it
    getattr(workloads, name)(weights)(*map(workloads.tensor, inputs))
    if flops := sum(kernel.flops for kernel in kernels if kernel.kind.startswith(("matmul", "conv"))):
        rate = flops / row["jitgraph"]["step_s"] / 1e9
        peak = args.peak / 2 if jitgraph.get_default_dtype() == "float64" else args.peak
        print(f"| {name} | {flops / 1e6:.0f} | {rate:.0f} | {rate / peak:.0%} |")
