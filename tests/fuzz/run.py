"""Compare many random programs between eager mode, the interpreter and native code.

One worker compiles for one thread and the other for two. A quarter of the programs are compiled without
optimisations, half get guard zones round their buffers, a third also run on the interpreter, and a fifth
checkpoint their loops.
"""

import argparse
import collections
import faulthandler
import itertools
import multiprocessing.connection
import os
import sys
import tempfile
import traceback
from pathlib import Path

from tqdm import tqdm

sys.path.insert(0, str(Path(__file__).parents[1]))


def work(worker, count, first_seed, reports, current):
    os.environ |= {"JITGRAPH_NUM_THREADS": str(worker + 1), "OPENBLAS_NUM_THREADS": "1"}
    os.environ["JITGRAPH_CACHE_DIR"] = str(current.parent / f"cache{worker}")
    faulthandler.enable()
    from fuzz.control_programs import control_programs
    from fuzz.differential import compare
    from fuzz.model_programs import model_programs
    from fuzz.state_programs import state_programs
    from fuzz.tensor_programs import tensor_programs
    from fuzz.transform_programs import transform_programs
    from hypothesis import HealthCheck, Phase, given, seed, settings

    seen = set()

    def try_one(program):
        if program in seen or len(seen) >= count:
            return
        seen.add(program)
        current.write_text(repr(program))
        os.environ["JITGRAPH_GUARD"] = str(len(seen) // 4 % 2)
        os.environ["JITGRAPH_HISTORY_BYTES"] = str(2**26 if len(seen) % 5 else 0)
        engines = ["native" if len(seen) % 4 else "unoptimised", *["interpreter"] * (len(seen) % 3 == 0)]
        try:
            reports.put((compare(program, engines), ""))
        except Exception:
            reports.put(("FAILED", f"{program!r}\n{traceback.format_exc(-6)}"))

    quiet = settings(database=None, deadline=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    # Many short searches: one long one slows down, and keeps returning to the same programs.
    searches = [(tensor_programs(), 200), (model_programs(), 12), (control_programs(), 150), (state_programs(), 150)]
    searches.append((transform_programs(), 15))
    for number, (programs, size) in enumerate(itertools.cycle(searches), 1):
        search = settings(quiet, max_examples=size)(given(programs)(try_one))
        seed(f"{first_seed} {worker} {number}")(search)()
        if len(seen) >= count:
            return


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    context, tally = multiprocessing.get_context("spawn"), collections.Counter()
    reports, share = context.Queue(), -(-args.programs // 2)
    with tempfile.TemporaryDirectory() as folder, tqdm(total=2 * share, mininterval=1) as progress:
        files = [Path(folder, f"worker{worker}.txt") for worker in range(2)]
        workers = [context.Process(target=work, args=(i, share, args.seed, reports, files[i])) for i in range(2)]
        for worker in workers:
            worker.start()
        while any(worker.is_alive() for worker in workers) or not reports.empty():
            if reports.empty():
                multiprocessing.connection.wait([worker.sentinel for worker in workers if worker.is_alive()], 0.2)
                continue
            verdict, detail = reports.get()
            tally[verdict] += 1
            progress.update()
            if detail:
                progress.write(detail)
        for worker, file in zip(workers, files):
            if worker.exitcode:
                tally["CRASHED"] += 1
                progress.write(f"a worker died with status {worker.exitcode} on\n{file.read_text()}")
    print(f"{progress.n} programs: " + ", ".join(f"{count} {verdict}" for verdict, count in tally.most_common()))
    sys.exit(bool(tally["FAILED"] or tally["CRASHED"]))


if __name__ == "__main__":
    main()
