"""Where the target's flows lie among the source's. Labels serve here only to describe."""

import warnings

import numpy as np
import pandas as pd

from nids_lib.cache import cached
from nids_lib.methods.metrics import mean_by_group
from nids_lib.methods.scaling import fit_scaler
from nids_lib.parallel import run_all
from nids_lib.studies.protocol import Pair, Split, sample_families

QUERIES_PER_FAMILY, MOST_NEIGHBOURS = 500, 30_000


@cached
def _benign_neighbours(split: Split, truth: np.ndarray) -> pd.DataFrame:
    from sklearn.metrics import pairwise_distances_argmin

    known = np.random.default_rng(split.seed).permutation(split.train_rows)[:MOST_NEIGHBOURS]
    scale = fit_scaler(split.source.x[known])
    landmarks, benign = scale(split.source.x[known]), split.source.y[known] == 0

    def share(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        asked = sample_families(y, QUERIES_PER_FAMILY, split.seed)
        nearest = pairwise_distances_argmin(scale(x[asked]), landmarks)
        return mean_by_group(benign[nearest], y[asked], len(split.families))

    return pd.DataFrame(
        {
            "direction": split.direction,
            "seed": split.seed,
            "family": split.families,
            "same_year": share(split.calibration_x, split.calibration_y),
            "other_year": share(split.target_x, truth),
        }
    )


def benign_neighbours(pair: Pair, seeds: int) -> pd.DataFrame:
    """Per family, the share of flows whose nearest training flow is benign."""
    calls = [(split, pair.truth(split.direction)) for split in pair.splits(seeds)]
    return pd.concat(run_all(_benign_neighbours, calls), ignore_index=True)


@cached
def umap_map(pair: Pair, flows: int) -> pd.DataFrame:
    """Both years on one map, with about as many flows from each family."""
    from sklearn.neighbors import NearestNeighbors

    chosen = [
        y.where(sample_families(y.y, flows // len(pair.families), seed=0)) for y in pair.years
    ]
    x = np.vstack([year.x for year in chosen])
    # Copies of a row would be each other's only neighbours, so each is placed once.
    distinct, which = np.unique(fit_scaler(x)(x), axis=0, return_inverse=True)
    neighbours = min(30, len(distinct) - 1)
    distances, indices = NearestNeighbors(n_neighbors=neighbours).fit(distinct).kneighbors(distinct)
    with warnings.catch_warnings(action="ignore"):  # About features of UMAP that go unused.
        from umap import UMAP

        graph = indices, distances.astype(np.float32)
        umap = UMAP(
            neighbours,
            min_dist=0.5,
            init="pca",
            n_epochs=200,
            random_state=0,
            precomputed_knn=graph,
        )
        places = umap.fit_transform(distinct)[which]
    return pd.DataFrame(places, columns=["UMAP 1", "UMAP 2"]).assign(
        year=np.repeat([0, 1], [len(year.y) for year in chosen]),
        family=np.take(pair.families, np.concatenate([year.y for year in chosen])),
    )
