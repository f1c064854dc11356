"""What moved, and whether anything label-free helped, as sentences computed from result tables."""

from collections.abc import Mapping

import pandas as pd

from nids_lib.present.prose import listing, text
from nids_lib.studies.audit_claims import MATTERS
from nids_lib.studies.claims import both_ways

CAUSE_NAMES = {
    "tooling": "what was sent and answered (tooling)",
    "timing": "timing (network or tool)",
    "environment": "window sizes, headers and padding (environment)",
    "mixture": "the class mixture",
}
CONTROLS = ("hgb_source", "forest_source", "port_only", "no_port", "robust")


def what_moved(attribution: pd.DataFrame, directions: Mapping[str, str]) -> str:
    """From attribution.csv. `directions` gives each direction's name, such as 2017 → 2018."""
    sentences = []
    for direction, rows in attribution.query("variant == 'hgb_source'").groupby("direction"):
        lost, loss = rows.groupby("cause")["macro_f1_lost"].mean(), rows["loss"].mean()
        where = f"In {text(directions[str(direction)])}, HGB"
        if loss < MATTERS:
            sentences.append(f"{where} loses under {MATTERS} of macro-F1: little to explain.")
            continue
        ranked = lost[list(CAUSE_NAMES)].sort_values(ascending=False)
        parts = ", ".join(f"{value:z.2f} to {CAUSE_NAMES[c]}" for c, value in ranked.items())
        rest = f"{lost['unexplained']:z.2f} is unexplained"
        sentences.append(f"{where} loses {loss:.2f} of macro-F1: {parts}; {rest}.")
    mlp = attribution.query("variant == 'mlp_source' and cause != 'unexplained'")
    if len(mlp) and mlp["loss"].mean() >= MATTERS:
        lost = mlp.groupby("cause")["macro_f1_lost"].mean()
        sentences.append(
            f"Each detector has its own division: over both directions, the MLP loses most to "
            f"{CAUSE_NAMES[str(lost.idxmax())]}, {lost.max():.2f} of {mlp['loss'].mean():.2f}."
        )
    return " ".join(sentences)


def what_helped(variants: pd.DataFrame) -> str:
    """From variants.csv. Figures a / b are for the forward and the reverse direction."""
    f1 = variants.pivot_table("macro_f1", "variant", "direction")

    def both(name: str) -> str:
        return both_ways(f1.loc[name])

    tried = f1.drop(list(CONTROLS), errors="ignore")
    better = tried.index[(tried - f1.loc["hgb_source"] > MATTERS).all(axis=1)]
    best = tried.min(axis=1).idxmax()
    flagged = 1 - variants.loc[variants["variant"] == "robust", "recall_benign"].mean()
    named = f" ({listing(better)})" if 0 < len(better) <= 3 else ""
    return (
        f"Of {len(tried)} label-free variants, {len(better)}{named} beat the source HGB's macro-F1 "
        f"of {both('hgb_source')} by over {MATTERS} in both directions. Judged by its weaker "
        f"direction, the best is {text(best)}. It scores {both(best)}, and a lookup of the "
        f"destination port {both('port_only')}. The robust detector, label-free too, scores "
        f"{both('robust')}, while flagging {flagged:.0%} of benign flows. It was designed with "
        "hindsight, on the simulator and on half of the 2017 and 2018 samples."
    )


def findings(
    attribution: pd.DataFrame, variants: pd.DataFrame, directions: Mapping[str, str]
) -> str:
    """Both findings, as two paragraphs of Markdown."""
    return (
        f"**What moved?** {what_moved(attribution, directions)}\n\n"
        f"**Did anything label-free help?** {what_helped(variants)}"
    )
