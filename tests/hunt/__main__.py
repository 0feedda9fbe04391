"""The long run. It fails on any fault, or if more than 3% of the cases are refused."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from hunt.cases import MAKERS
from hunt.judge import FAULTS, run_case

MOST_REFUSED = 0.03


def main():
    parser = argparse.ArgumentParser(prog="python -m hunt", description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--only", nargs="+", help="kinds, or names of the functions that make them")
    options = parser.parse_args()
    makers = [
        index
        for index, (kind, make) in enumerate(MAKERS)
        if not options.only or {kind, make.__name__} & set(options.only)
    ]
    rounds = range(options.count // len(makers) + 1)
    indices = [turn * len(MAKERS) + index for turn in rounds for index in makers][: options.count]
    verdicts, seconds = Counter(), Counter()
    with ProcessPoolExecutor(options.workers) as pool:
        for outcome in pool.map(partial(run_case, seed=options.seed), indices):
            verdicts[outcome.verdict] += 1
            seconds[outcome.name] += outcome.seconds
            if outcome.verdict != "right":
                print(f"# {outcome.verdict}: {outcome.kind}, {outcome.name}: {outcome.detail}")
                print(outcome.program, end="\n\n", flush=True)
    print("slowest:", ", ".join(f"{name} {spent:.0f} s" for name, spent in seconds.most_common(5)))
    print(", ".join(f"{verdicts[each]} {each}" for each in ("right", "refused", *FAULTS)))
    return any(verdicts[f] for f in FAULTS) or verdicts["refused"] > MOST_REFUSED * len(indices)


if __name__ == "__main__":
    sys.exit(main())
