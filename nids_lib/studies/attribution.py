"""What a detector leans on, and what its loss is due to. Diagnoses: they read target labels."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import permutations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nids_lib.cache import cached
from nids_lib.data.features import FEATURES
from nids_lib.methods import metrics
from nids_lib.methods.scaling import fit_scaler
from nids_lib.parallel import run_all
from nids_lib.settings.models import Training
from nids_lib.studies.protocol import Pair, Split, sample_families
from nids_lib.studies.recipe import Model, Variant
from nids_lib.studies.trials import fitted_model

if TYPE_CHECKING:
    from nids_lib.settings import Settings

# A feature belongs to the first group whose pattern it matches.
_PATTERNS = {
    "windows": "win_byts",
    "headers": "header_len|seg_size_min",
    "padding": "len_min|act_data",
    "timing": "duration|iat|_s$|^active|^idle|rate",
    "port": "dst_port",
    "flags": "flag",
    "requests": "fwd",
    "replies": "",
}
GROUP_OF = {f: next(g for g, rule in _PATTERNS.items() if re.search(rule, f)) for f in FEATURES}
GROUPS = {group: [f for f in FEATURES if GROUP_OF[f] == group] for group in _PATTERNS}
# Both the network and the tool set a flow's pace, and its record cannot say which did.
CAUSES = {
    "environment": GROUPS["windows"] + GROUPS["headers"] + GROUPS["padding"],
    "timing": GROUPS["timing"],
    "tooling": GROUPS["port"] + GROUPS["flags"] + GROUPS["requests"] + GROUPS["replies"],
}


def transplant(x: np.ndarray, donors: np.ndarray, features: Iterable[str]) -> np.ndarray:
    """Each flow with these features from its donor. Header bytes move as bytes per packet."""
    taken = np.isin(FEATURES, list(features))
    mixed = np.where(taken, donors, x)
    for side in "fwd", "bwd":
        total, packets = FEATURES.index(f"{side}_header_len"), FEATURES.index(f"tot_{side}_pkts")
        own = (donors if taken[total] else x)[:, packets]
        mixed[:, total] *= np.divide(mixed[:, packets], own, out=np.ones_like(own), where=own > 0)
    return mixed


def is_padded(x: np.ndarray) -> bool:
    """Whether a capture counts padding: its bare acknowledgements then carry 6 bytes."""
    return bool(np.mean(x[:, FEATURES.index("fwd_pkt_len_min")] == 6) > 0.005)


def padding_gap(x: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """As much of each difference in size as 6 bytes of Ethernet padding a packet could explain."""
    a, b = (pd.DataFrame(flows, columns=list(FEATURES)) for flows in (x, donors))
    room = pd.DataFrame(0.0, a.index, a.columns)
    room[room.filter(regex="len_(mean|std)|size_avg").columns] = 6.0
    room["pkt_len_var"] = 6 * (a["pkt_len_std"] + b["pkt_len_std"])
    for name in room.filter(like="len_max"):
        room[name] = 6.0 * (np.maximum(a[name], b[name]) <= 6)
    for side in "fwd", "bwd":
        room[f"totlen_{side}_pkts"] = room[f"subflow_{side}_byts"] = 6 * a[f"tot_{side}_pkts"]
    return np.nan_to_num(np.clip(donors - x, -room.to_numpy(), room.to_numpy())).astype(x.dtype)


def shapley(players: Sequence[str], worth: Callable[[frozenset[str]], float]) -> dict[str, float]:
    """What each player adds to those before it, averaged over every order of arrival."""
    orders = list(permutations(players))
    before = {p: [frozenset(order[: order.index(p)]) for order in orders] for p in players}
    return {p: float(np.mean([worth(s | {p}) - worth(s) for s in before[p]])) for p in players}


def nearest_donors(split: Split, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each flow, the most similar calibration flow of its own family."""
    from sklearn.metrics import pairwise_distances_argmin

    scale, donors = fit_scaler(split.calibration_x), np.empty_like(x)
    for code in np.unique(y):
        offered = split.calibration_x[split.calibration_y == code]
        donors[y == code] = offered[pairwise_distances_argmin(scale(x[y == code]), scale(offered))]
    return donors


def weighted_macro_f1(counts: np.ndarray, shares: np.ndarray) -> float:
    """The macro-F1 of a confusion matrix, had the families come in these shares."""
    joint = counts / counts.sum(axis=1, keepdims=True) * shares[:, None]
    return float(np.mean(2 * joint.diagonal() / (joint.sum(axis=0) + joint.sum(axis=1))))


def divide_loss(
    model: Model, split: Split, truth: np.ndarray, most: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The macro-F1 lost to each cause; and each family's recall with one group restored."""
    rows, classes = sample_families(truth, most, split.seed), len(split.families)
    x, y = split.target_x[rows], truth[rows]
    donors, known = nearest_donors(split, x, y), {}
    gap = padding_gap(x, donors) * (is_padded(split.target_x) != is_padded(split.source.x))
    shares = [metrics.class_shares(labels, classes) for labels in (truth, split.calibration_y)]

    def confusion(features: Sequence[str]) -> np.ndarray:
        if (key := frozenset(features)) not in known:
            # The padding inside the sizes goes with the padding group, not with the sizes.
            own, given = (x + gap, donors) if key >= set(GROUPS["padding"]) else (x, donors - gap)
            called = model.predict_proba(transplant(own, given, key)).argmax(axis=1)
            known[key] = metrics.confusion(y, called, classes)
        return known[key]

    def score(restored: frozenset[str]) -> float:
        features = [name for cause in restored for name in CAUSES.get(cause, [])]
        return weighted_macro_f1(confusion(features), shares["mixture" in restored])

    parts = shapley([*CAUSES, "mixture"], score)
    at_home = model.predict_proba(split.calibration_x).argmax(axis=1)
    loss = metrics.macro_f1(split.calibration_y, at_home, classes) - score(frozenset())
    parts["unexplained"] = loss - sum(parts.values())
    division = pd.DataFrame({"cause": parts.keys(), "macro_f1_lost": parts.values(), "loss": loss})
    swaps: dict[str, Sequence[str]] = {"nothing": [], **GROUPS, **CAUSES, "everything": FEATURES}
    recalls = {name: confusion(f).diagonal() / np.bincount(y) for name, f in swaps.items()}
    wide = pd.DataFrame(recalls).assign(family=split.families)
    return division, wide.melt("family", var_name="restored", value_name="recall")


def _keyed(frame: pd.DataFrame, split: Split, variant: Variant) -> pd.DataFrame:
    keys = {"direction": split.direction, "seed": split.seed, "variant": variant.name}
    return frame.assign(**keys)[[*keys, *frame.columns]]


@cached
def divide(
    split: Split, variant: Variant, training: Training, truth: np.ndarray, most: int
) -> list[pd.DataFrame]:
    tables = divide_loss(fitted_model(split, variant, training), split, truth, most)
    return [_keyed(frame, split, variant) for frame in tables]


def attribution(
    pair: Pair, variants: Sequence[Variant], settings: "Settings"
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`divide_loss` over directions and seeds, for variants with the raw view and no steps."""
    calls = [
        (split, variant, settings.training, pair.truth(split.direction), settings.cause.probe_flows)
        for split in pair.splits(settings.seeds)
        for variant in variants
    ]
    done = run_all(divide, calls, scheduler=settings.scheduler)
    division, recalls = (pd.concat(each, ignore_index=True) for each in zip(*done, strict=True))
    return division, recalls


@cached
def reliance(
    split: Split, variant: Variant, training: Training, sets: Mapping[str, Sequence[str]], most: int
) -> pd.DataFrame:
    """The probability that the true family loses, in its own year, when features are shuffled."""
    model = fitted_model(split, variant, training)
    rows = sample_families(split.calibration_y, most, split.seed)
    x, y = split.calibration_x[rows], split.calibration_y[rows]
    others = np.random.default_rng(split.seed).permutation(x)
    flows = np.vstack([x, *(transplant(x, others, features) for features in sets.values())])
    right = model.predict_proba(flows).reshape(len(sets) + 1, len(x), -1)[:, np.arange(len(x)), y]
    lost = pd.DataFrame((right[0] - right[1:]).T, columns=list(sets)).groupby(y).mean()
    tidy = lost.assign(family=split.families).melt("family", var_name="shuffled", value_name="lost")
    return _keyed(tidy, split, variant)
