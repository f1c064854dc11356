"""A detector that trusts the testbed's marks only while a service still looks as it did.

Designed with hindsight, on the simulator and the development halves of the two years.
The constants were frozen before any other flow was scored. Chapter 11 explains the design.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.ensemble import RandomForestClassifier

from nids_lib.methods.scaling import signed_log

NEEDS = ("dst_port", "fwd_pkt_len_max", "totlen_fwd_pkts", "bwd_pkt_len_max", "fwd_seg_size_min")
PADDING_BYTES = 6
SERVICE_FLOWS = 20  # Ports with fewer training flows share one expert.
BLUR = (0, 0.25, 0.5, 1)  # Log-normal noise on each copy of the training sizes.
USUAL_DISTANCE = 0.75  # The quantile of a service's neighbour distances that counts as near.
REMEMBERED_FLOWS = 10_000

Describe = Callable[[pd.DataFrame], np.ndarray]
Lend = Callable[[pd.DataFrame, np.ndarray], np.ndarray]


def as_table(x: np.ndarray, features: Sequence[str]) -> pd.DataFrame:
    """The flows `x` (flows, features) with named columns, and 0 for a missing value."""
    return pd.DataFrame(np.nan_to_num(x), columns=list(features))


def requests(flows: pd.DataFrame) -> np.ndarray:
    """The client's largest packet, its bytes in all, and whether it was answered."""
    speaks = flows["fwd_pkt_len_max"] > PADDING_BYTES
    sizes = flows[["fwd_pkt_len_max", "totlen_fwd_pkts"]].where(speaks, 0, axis=0)
    return np.column_stack([sizes, flows["bwd_pkt_len_max"] > PADDING_BYTES])


def lend_to_silent_flows(flows: pd.DataFrame, proba: np.ndarray) -> np.ndarray:
    """A flow with no request takes the mean verdict on flows like it that made one.

    Alike means the same port and TCP header size, which stands in for the sender. Header sizes
    are compared within these flows only, and never with the training year's.
    """
    speaks = requests(flows)[:, :1] > 0
    sender = [flows["dst_port"], flows["fwd_seg_size_min"]]
    lent = pd.DataFrame(np.where(speaks, proba, np.nan)).groupby(sender).transform("mean")
    return np.where(speaks | lent.isna().to_numpy(), proba, lent)


def _services(flows: pd.DataFrame, ports: np.ndarray) -> np.ndarray:
    return np.where(flows["dst_port"].isin(ports), flows["dst_port"], -1)


@dataclass(frozen=True)
class Experts:
    """One small forest per service, which sees only what the client sent."""

    features: Sequence[str]
    describe: Describe
    ports: np.ndarray
    forests: dict[float, RandomForestClassifier]
    classes: int

    def services(self, x: np.ndarray) -> np.ndarray:
        return _services(as_table(x, self.features), self.ports)

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        service = self.services(x)
        sent = self.describe(as_table(x, self.features))
        proba = np.zeros((len(x), self.classes))
        for port in np.unique(service):
            rows = service == port
            forest = self.forests[port]
            proba[np.ix_(rows, forest.classes_)] = forest.predict_proba(sent[rows])
        return proba


def _fit_experts(
    flows: pd.DataFrame, y: np.ndarray, seed: int, describe: Describe, blur: Sequence[float]
) -> Experts:
    ports, counts = np.unique(flows["dst_port"], return_counts=True)
    ports = ports[(counts >= SERVICE_FLOWS) & (ports >= 0)]
    service = _services(flows, ports)
    sent = describe(flows)
    weights = np.bincount(y)[y] ** -0.5
    random = np.random.default_rng(seed)
    forests = {}
    for port in (-1, *ports):
        # With no flow on a rare port to learn from, that expert learns from all flows.
        rows = np.flatnonzero(service == port) if port in service else np.arange(len(y))
        copies = [sent[rows] * random.lognormal(0, noise, sent[rows].shape) for noise in blur]
        rows = np.tile(rows, len(blur))
        forest = RandomForestClassifier(12, min_samples_leaf=10, random_state=seed)
        forests[port] = forest.fit(np.vstack(copies), y[rows], weights[rows])
    return Experts(tuple(flows.columns), describe, ports, forests, y.max() + 1)


@dataclass(frozen=True)
class RobustDetector:
    """It judges flows as a batch: give it some hundreds at once, in any order."""

    experts: Experts
    forest: RandomForestClassifier
    memory: KDTree
    near: pd.Series
    lend: Lend | None

    def familiar(self, x: np.ndarray) -> np.ndarray:
        """Whether most flows of each flow's service lie near a training flow."""
        service = self.experts.services(x)
        familiar = np.zeros(len(x), bool)
        for port, near in self.near.items():
            rows = service == port
            # With a limit, the search can leave out most of the tree.
            distance, _ = self.memory.query(_logs(x[rows]), distance_upper_bound=near)
            familiar[rows] = np.isfinite(distance).sum() > rows.sum() / 2
        return familiar

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        portable = self.experts.predict_proba(x)
        if self.lend:
            portable = self.lend(as_table(x, self.experts.features), portable)
        return np.where(self.familiar(x)[:, None], self.forest.predict_proba(_logs(x)), portable)


def _logs(x: np.ndarray) -> np.ndarray:
    return signed_log(np.nan_to_num(x).astype(np.float64))


def fit_robust(
    x: np.ndarray,
    y: np.ndarray,
    seed: int,
    features: Sequence[str],
    describe: Describe = requests,
    lend: Lend | None = lend_to_silent_flows,
    blur: Sequence[float] = BLUR,
) -> RobustDetector:
    """Train on the flows `x` (flows, features) and their class codes `y`, with this `seed`.

    describe  what an expert sees: from a table of flows to an array (flows, inputs)
    lend      from a table of flows and the experts' probabilities to new ones; None for no change
    blur      the noise on each copy of the experts' training rows
    """
    experts = _fit_experts(as_table(x, features), y, seed, describe, blur)
    forest = RandomForestClassifier(30, class_weight="balanced", random_state=seed)
    kept = x[np.random.default_rng(seed).permutation(len(x))[:REMEMBERED_FLOWS]]
    memory = KDTree(_logs(kept))
    to_nearest_other = memory.query(memory.data, k=2)[0][:, 1]
    distances = pd.Series(to_nearest_other).groupby(experts.services(kept))
    # The margin keeps exact copies near, whatever the rounding of their distance.
    near = distances.quantile(USUAL_DISTANCE) + 1e-3
    return RobustDetector(experts, forest.fit(_logs(x), y), memory, near, lend)
