"""The sixteen variants at the paper's size, for one seed and direction, beside a plain script.

    python -m tests.bench.audit [--scale 0.1] [--ours-only]

It grows the flows that SOURCE and TARGET name, or else simulated ones, to the paper's counts.
"""

import argparse
import os
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import psutil

import nids_lib
from nids_lib.data.duplicates import row_hashes
from nids_lib.data.features import FEATURES
from nids_lib.studies.protocol import Pair, Year
from nids_lib.studies.scores import score_variants
from nids_lib.studies.variants import SIXTEEN

# Flows per family after the paper's caps: 177,981 and 280,928.
COUNTS = (
    (80_000, 1_966, 7_938, 5_897, 40_000, 40_000, 2_180),
    (80_000, 40_000, 40_000, 40_000, 40_000, 40_000, 928),
)
TIMES = [i for i, name in enumerate(FEATURES) if "iat" in name or name == "flow_duration"]
RATES = [i for i, name in enumerate(FEATURES) if name.endswith("_s")]


@dataclass(frozen=True, eq=False)
class OneDirection(Pair):
    def splits(self, seeds):
        return [self.split("forward", seeds - 1)]


def grown(year, counts, rng):
    """Redraw the rows, each at its own speed. Only rows that were duplicates stay duplicates."""
    rows = np.concatenate(
        [rng.choice(np.flatnonzero(year.y == c), n) for c, n in enumerate(counts)]
    )
    rows = rng.permutation(rows)
    repeated = pd.Series(row_hashes(year.x)).duplicated().to_numpy()[rows]
    x, speed = year.x[rows], np.where(repeated, 1, rng.lognormal(0, 0.1, len(rows)))[:, None]
    x[:, TIMES] *= speed
    x[:, RATES] /= speed
    return Year(x, year.y[rows], year.rows[rows])


def measured(work):
    """The result, the seconds, and the peak GB of this process and its workers together."""
    peak, finished, me = [0], threading.Event(), psutil.Process()

    def watch():
        while not finished.wait(2):
            with suppress(psutil.NoSuchProcess):  # A worker may end while it is read.
                memories = [each.memory_full_info() for each in (me, *me.children(recursive=True))]
                peak.append(sum(getattr(memory, "pss", memory.rss) for memory in memories))

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    result = work()
    finished.set()
    return result, time.perf_counter() - started, max(peak) / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="share of the paper's size")
    parser.add_argument("--ours-only", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    paths = [os.environ.get(name) or None for name in ("SOURCE", "TARGET")]
    run = nids_lib.start("paper", *paths, {"seeds": options.seed + 1})
    rng, sizes = np.random.default_rng(0), np.ceil(np.multiply(COUNTS, options.scale)).astype(int)
    years = tuple(
        grown(year, counts, rng) for year, counts in zip(run.pair.years, sizes, strict=True)
    )
    for name, year in zip(run.names, years, strict=True):
        share = pd.Series(row_hashes(year.x)).duplicated().mean()
        print(f"{len(year.y):,} flows grown from {name}, {share:.0%} duplicates")

    with tempfile.TemporaryDirectory() as os.environ["NIDS_CACHE"]:
        pair = OneDirection(run.pair.families, years, run.pair.features)
        ours, seconds, memory = measured(lambda: score_variants(pair, SIXTEEN, run.settings))
    print(f"nids_lib: {seconds:.0f} s, {memory:.1f} GB", flush=True)
    columns = ["in_domain_macro_f1", "macro_f1", "atc"]
    scores = {"nids_lib": ours.set_index("variant")[columns]}
    if not options.ours_only:
        from tests.bench import plain_audit

        source, target = (pd.DataFrame(year.x, columns=FEATURES, dtype=float) for year in years)
        data = source, years[0].y, target, years[1].y
        plain, slow, _ = measured(lambda: plain_audit.audit(*data, run.settings, options.seed))
        print(f"plain script: {slow:.0f} s, so nids_lib is {slow / seconds:.1f} times as fast")
        scores["plain"] = plain[columns]
    print(pd.concat(scores, axis=1).round(2).to_string())


if __name__ == "__main__":
    main()
