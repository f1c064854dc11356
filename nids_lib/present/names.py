"""What tables, figures and sentences call the variants and scores. Saved tables keep the code."""

import pandas as pd

NAMES = {
    "hgb_source": "HGB",
    "mlp_source": "MLP",
    "hgb_aligned": "HGB, aligned",
    "mlp_aligned": "MLP, aligned",
    "mlp_bn": "MLP + BatchNorm refresh",
    "mlp_im_uniform": "MLP + uniform anchor",
    "mlp_im_uniform_pl": "MLP + uniform + pseudo-labels",
    "mlp_im_prior": "MLP + prior anchor",
    "mlp_im_prior_pl": "MLP + prior + pseudo-labels",
    "hgb_em": "HGB + EM",
    "mlp_em": "MLP + EM",
    "hgb_rank": "HGB on ranks",
    "mlp_rank": "MLP on ranks",
    "hgb_ratio": "HGB on ratios",
    "hgb_rank_ratio": "HGB on ranks & ratios",
    "mlp_rank_ratio": "MLP on ranks & ratios",
    "mlp_rank_ratio_invariant": "MLP on ranks & ratios, mixup",
    "mlp_tent": "MLP + Tent",
    "mlp_eata": "MLP + EATA",
    "mlp_sar": "MLP + SAR",
    "mlp_cotta": "MLP + CoTTA",
    "mlp_rotta": "MLP + RoTTA",
    "mlp_lame": "MLP + LAME",
    "mlp_shot": "MLP + SHOT",
    "mlp_coral": "MLP + CORAL",
    "ft_transformer_source": "FT-Transformer",
    "tabnet_source": "TabNet",
    "forest_source": "Forest",
    "port_only": "Forest, port only",
    "no_port": "Forest, no port",
    "robust": "Robust (hindsight)",
    "robust_no_port": "Robust (hindsight), no port",
    "in_domain_macro_f1": "macro-F1, own year",
    "macro_f1": "macro-F1",
    "atc": "ATC",
    "doc": "DoC",
}


def readable(name: str) -> str:
    """The name for readers of a variant or score with this code `name`; any other as it is."""
    return NAMES.get(name, name)


def with_names(frame: pd.DataFrame) -> pd.DataFrame:
    """The `frame` with readable names in each column or level that is called "variant".

    Others stay as they are, since a reader's family or feature may share a name with a variant.
    """
    for axis in ("index", "columns"):
        if "variant" in getattr(frame, axis).names:
            frame = frame.rename(NAMES, axis=axis, level="variant")
    if "variant" in list(frame):
        frame = frame.replace({"variant": NAMES})
    return frame
