"""The scorecard on two disjoint halves of the rows: how many firm verdicts reverse?

python -m tests.bench.halves SOURCE TARGET FOLDER [--seed N]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from nids_lib import read_flows
from nids_lib.data.tables import read_result
from nids_lib.report.__main__ import main
from nids_lib.studies.claims import VERDICTS

WITH_CLAIMS = ["00", "01", "02", "03", "04", "05", "06", "08", "09"]
FIRM = [VERDICTS[True], VERDICTS[False]]


def write_halves(path, folder, side, random):
    flows = read_flows(path)
    table = flows.features.assign(Label=flows.details["label"])
    for half, rows in table.groupby(random.permutation(len(table)) % 2):
        rows.to_parquet(folder / f"{side}{half}.parquet", index=False)


def verdicts(folder, half):
    options = [f"--{side}={folder}/{side}{half}.parquet" for side in ("source", "target")]
    options += [f"--notebook={number}" for number in WITH_CLAIMS]
    if main([*options, f"--out={folder}/report{half}"]):
        raise SystemExit(1)
    return read_result(folder / f"report{half}/results/claims.csv").set_index("claim")["verdict"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("source", "target", "folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(options.seed)
    for side in ("source", "target"):
        write_halves(getattr(options, side), options.folder, side, random)
    both = pd.DataFrame({half: verdicts(options.folder, half) for half in (0, 1)})
    is_firm = both.isin(FIRM)
    reversed_ = is_firm.all(axis=1) & (both[0] != both[1])
    print(both.to_string())
    print(f"Firm: {is_firm[0].sum()} and {is_firm[1].sum()}. Reversed: {reversed_.sum()}.")
