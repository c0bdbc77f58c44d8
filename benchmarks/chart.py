"""Draw the speed-ups in the JSON that `compare.py --json` wrote."""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("results", type=Path, nargs="+")
parser.add_argument("image", type=Path)
args = parser.parse_args()

speed_ups = {name: ratio for path in args.results for name, ratio in json.loads(path.read_text())["speed_ups"].items()}
names = sorted(speed_ups, key=speed_ups.get)
ratios = [speed_ups[name] for name in names]

matplotlib.rcParams["svg.fonttype"] = "none"
figure = Figure(figsize=(7, 0.8 + 0.25 * len(names)), layout="constrained")
axes = figure.subplots()
axes.bar_label(axes.barh(names, ratios, color=["#3572a5" if r >= 1 else "#c44e52" for r in ratios]), fmt=" %.1fx")
axes.axvline(1, color="0.2", linewidth=1)
axes.set(xlabel="the fastest peer's time divided by jitgraph's", xlim=(0, 1.1 * ratios[-1]))
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(args.image, metadata={"Date": None})
