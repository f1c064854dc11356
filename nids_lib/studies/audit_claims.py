"""The audit paper's claims, each with the rule that decides it.

Rules apply to means over seeds. Figures "a / b" are forward / reverse. 0.05 is the paper's own
threshold for a difference that matters.
"""

from functools import partial

import pandas as pd

from nids_lib.studies.claims import Claim, both_ways, verdict
from nids_lib.studies.selection import PAPER_POOLS, summarize

MATTERS = 0.05
SCALE_FREE = [
    "hgb_rank",
    "hgb_ratio",
    "hgb_rank_ratio",
    "mlp_rank_ratio",
    "mlp_rank_ratio_invariant",
]


def _claim(claim: str, published: str, rule: str, measured: str, holds: bool | None) -> Claim:
    return Claim("audit", claim, published, measured, rule, verdict(holds))


def _mean(scores: pd.DataFrame, variant: str, column: str = "macro_f1") -> pd.Series:
    """By direction."""
    return scores[scores["variant"] == variant].groupby("direction")[column].mean()


def _span(values: pd.Series) -> str:
    return "–".join(dict.fromkeys(f"{end:.2f}" for end in (values.min(), values.max())))


def _in_brackets(names: pd.Index | pd.Series) -> str:
    return f" ({', '.join(names.unique())})" if len(names) else ""


def drift(distances: pd.DataFrame) -> list[Claim]:
    large = int((distances["across_years"] > 0.1).sum())
    return [
        _claim(
            "Most features drift",
            "large Kolmogorov–Smirnov distance on a majority",
            "the distance exceeds 0.1 for more than half of the features",
            f"{large} of {len(distances)}; {(distances['no_shift'] > 0.1).sum()} with no shift",
            large > len(distances) / 2,
        )
    ]


def collapse(scores: pd.DataFrame, neighbours: pd.DataFrame) -> list[Claim]:
    hgb = partial(_mean, scores, "hgb_source")
    drops = [
        _mean(scores, name, "in_domain_macro_f1") - _mean(scores, name)
        for name in ("hgb_source", "mlp_source")
    ]
    silent, hidden = hgb("errors_called_benign"), hgb("accuracy") - hgb()
    forward = neighbours[neighbours["direction"] == "forward"].groupby("family")
    near = forward[["same_year", "other_year"]].mean().reindex(["botnet", "ftp_bruteforce"])
    return [
        _claim(
            "Models collapse across years",
            "macro-F1 0.96–0.99 within, 0.21–0.44 across; HGB 0.318 / 0.372",
            "both learners lose over 0.3 of macro-F1 in both directions",
            f"HGB {both_ways(hgb('in_domain_macro_f1'))} within, {both_ways(hgb())} across; "
            f"MLP {both_ways(_mean(scores, 'mlp_source'))} across",
            all(drop.min() > 0.3 for drop in drops),
        ),
        _claim(
            "They collapse to benign, and accuracy hides it",
            "four attack families nearly all called benign; accuracy 0.47–0.51",
            "forward, over 80% of HGB's errors are attacks called benign, and its accuracy "
            "exceeds its macro-F1 by 0.05",
            f"{both_ways(silent, '.0%')} of errors; accuracy {both_ways(hgb('accuracy'))}",
            silent["forward"] > 0.8 and hidden["forward"] > MATTERS,
        ),
        _claim(
            "Attack clusters move into the benign region",
            "botnet and FTP, by UMAP",
            "forward, for both families, the share of flows whose nearest training flow is "
            "benign rises by over one half",
            "; ".join(f"{n} {a:.2f} → {b:.2f}" for n, (a, b) in near.dropna().iterrows()) or "–",
            None if near.isna().any(axis=None) else near.diff(axis=1)["other_year"].min() > 0.5,
        ),
    ]


def adaptation(scores: pd.DataFrame) -> list[Claim]:
    gain = _mean(scores, "hgb_aligned") - _mean(scores, "hgb_source")
    forward = scores[scores["direction"] == "forward"].groupby("variant").mean(numeric_only=True)
    attack_recall = forward.filter(regex="^recall_(?!benign$)").mean(axis=1)
    names = ["mlp_source", "mlp_im_uniform", "mlp_im_prior"]
    attacks, benign = (
        attack_recall[names].to_numpy(),
        forward.loc[names, "recall_benign"].to_numpy(),
    )
    pools = scores[scores["variant"].isin(["mlp_im_uniform_pl", "mlp_im_prior_pl"])]
    pools = pools.filter(regex="^pool_")
    benign_share, empty = pools["pool_benign"] / pools.sum(axis=1), (pools == 0).sum(axis=1)
    return [
        _claim(
            "Alignment helps one way and hurts the other",
            "HGB 0.318 → 0.424 / 0.372 → 0.226",
            "HGB gains over 0.05 of macro-F1 in one direction and loses as much in the other",
            f"change {both_ways(gain, '+.2f')}",
            gain.max() > MATTERS and gain.min() < -MATTERS,
        ),
        _claim(
            "The marginal regularizer only moves errors",
            "uniform: botnet recall 0 → 0.479, benign 0.985 → 0.776; prior anchor: 0.136 and 0.821",
            "forward, the uniform anchor raises mean attack recall and lowers benign recall, each "
            "by 0.05, and the prior anchor moves both back",
            "source, uniform, prior: attack recall {:.2f}, {:.2f}, {:.2f}; ".format(*attacks)
            + "benign {:.2f}, {:.2f}, {:.2f}".format(*benign),
            min(attacks[1] - attacks[0], benign[0] - benign[1]) > MATTERS
            and attacks[2] < attacks[1]
            and benign[2] > benign[1],
        ),
        _claim(
            "The pseudo-label pool is degenerate",
            "at least 92% benign; five of seven classes empty",
            "every pool is at least 90% benign",
            f"benign share {_span(benign_share)}; {empty.min()} to {empty.max()} classes empty",
            None if benign_share.isna().all() else benign_share.min() >= 0.9,
        ),
    ]


def label_shift(scores: pd.DataFrame, priors: pd.DataFrame) -> list[Claim]:
    rows = priors.query("estimator == 'EM' and scenario == 'other year' and family == 'benign'")
    mean = rows[rows["direction"] == "forward"].groupby("learner")[["estimate", "truth"]].mean()
    cost = _mean(scores, "hgb_em") - _mean(scores, "hgb_source")
    return [
        _claim(
            "EM misestimates the prior",
            "benign 0.750–0.794 against a true 0.285; costs up to 0.15 of macro-F1",
            "forward, the benign share is off by over 0.2 for both learners",
            f"benign {_span(mean['estimate'])} against {mean['truth'].mean():.2f}; "
            f"HGB's macro-F1 changes by {both_ways(cost, '+.2f')}",
            (mean["estimate"] - mean["truth"]).abs().min() > 0.2,
        )
    ]


def scale_free(scores: pd.DataFrame, control: pd.DataFrame) -> list[Claim]:
    raw, ranked = (_mean(control, name).mean() for name in ("hgb_source", "hgb_rank"))
    ranks, ratios, source = (_mean(scores, f"hgb_{view}") for view in ("rank", "ratio", "source"))
    return [
        _claim(
            "Ranks cure a pure change of scale",
            "synthetic control 0.10 → 1.00",
            "on synthetic clusters, macro-F1 is under 0.5 raw and over 0.95 on ranks",
            f"{raw:.2f} → {ranked:.2f}",
            raw < 0.5 and ranked > 0.95,
        ),
        _claim(
            "Scale-free views fail on the real pair",
            "ranks 0.065; ratios 0.165–0.182",
            "in neither direction does HGB gain 0.05 of macro-F1 from ranks or from ratios",
            f"ranks {both_ways(ranks)}; ratios {both_ways(ratios)}; raw {both_ways(source)}",
            max((ranks - source).max(), (ratios - source).max()) < MATTERS,
        ),
    ]


def monitoring(scores: pd.DataFrame, picks: pd.DataFrame) -> list[Claim]:
    sixteen = scores[scores["iteration"].notna()]
    f1 = sixteen.pivot_table("macro_f1", "variant", "direction")
    winners = f1.index[(f1 > f1.loc["hgb_source"]).all(axis=1)]
    blind, extra = sixteen[sixteen["blind"]], scores[scores["variant"] == "mlp_rank"]
    hgb = partial(_mean, scores, "hgb_source")
    atc, agreement = (
        summarize(picks[picks["pool"].isin(PAPER_POOLS) & (picks["selector"] == selector)])
        for selector in ("atc", "agreement")
    )
    by_chance = "" if pd.isna(atc["p_value"]) else f" (p = {atc['p_value']:.2g})"
    gaps = {
        name: pd.DataFrame({c: _mean(scores, name, c) - hgb(c) for c in ("ece", "nll", "macro_f1")})
        for name in ("hgb_rank_ratio", "mlp_rank_ratio")
    }
    return [
        _claim(
            "No variant beats the source HGB in both directions",
            "0 of 15",
            "none of the other fifteen has a higher macro-F1 in both",
            f"{len(winners)} of {len(f1) - 1} do{_in_brackets(winners)}",
            len(winners) == 0,
        ),
        _claim(
            "The dashboard certifies a blind model",
            "ATC 1.000 against accuracy 0.285 / 0.449; agreement 0.88–0.93",
            "a trial of the sixteen is blind and has an ATC over 0.95",
            f"{len(blind)} of {len(sixteen)} trials are blind"
            + (f", with ATC {_span(blind['atc'])}" if len(blind) else "")
            + f"; the extra mlp_rank is blind in {extra['blind'].sum()} of {len(extra)}, with ATC "
            f"{both_ways(_mean(extra, 'mlp_rank', 'atc'), '.3f')}",
            bool((blind["atc"] > 0.95).any()),
        ),
        _claim(
            "ATC overrates the baseline",
            "0.963 against an accuracy of 0.488",
            "HGB's ATC exceeds its accuracy by 0.1 in both directions",
            f"{both_ways(hgb('atc'))} against {both_ways(hgb('accuracy'))}",
            (hgb("atc") - hgb("accuracy")).min() > 0.1,
        ),
        _claim(
            "Label-free selection fails",
            "of 12 trials, ATC picks the best 0 and a blind model 6 times; agreement 2 and 3; "
            "p < 0.001",
            "in iterations 2 and 4, each selector picks the best in at most a quarter of the "
            "trials, and loses over 0.05 of macro-F1 on average",
            f"of {atc['trials']:.0f}, ATC picks the best {atc['best']:.0f} and a blind model "
            f"{atc['blind']:.0f} times{by_chance}; agreement "
            f"{agreement['best']:.0f} and {agreement['blind']:.0f}; they lose "
            f"{atc['regret']:.2f} and {agreement['regret']:.2f}",
            all(s["best"] <= s["trials"] / 4 and s["regret"] > MATTERS for s in (atc, agreement)),
        ),
        _claim(
            "ECE improves while the model gets worse",
            "0.472 → 0.393, with a far worse NLL",
            "forward, a rank-and-ratio learner has a lower ECE than HGB, a lower macro-F1 and a "
            "higher NLL",
            "forward change in ECE, NLL and macro-F1: "
            + "; ".join(
                "{} {:+.2f}, {:+.1f}, {:+.2f}".format(name[:3].upper(), *gap.loc["forward"])
                for name, gap in gaps.items()
            ),
            any((gap.loc["forward"] * [-1, 1, -1] > 0).all() for gap in gaps.values()),
        ),
    ]


def conformal(scores: pd.DataFrame, alpha: float) -> list[Claim]:
    hgb = partial(_mean, scores, "hgb_source")
    watched = scores[scores["variant"].isin(["hgb_source", *SCALE_FREE])]
    fired = watched["abstention"] > 2 * alpha
    accepted = hgb("accepted_accuracy")
    broken = scores[scores["macro_f1"] < scores["in_domain_macro_f1"] / 2]
    quiet = broken[broken["abstention"] <= broken["source_abstention"]]
    return [
        _claim(
            "Conformal coverage collapses",
            "0.90 → 0.145–0.380; down to 0.016",
            "HGB's coverage is 0.2 below 1 − α in both directions",
            f"{both_ways(hgb('coverage'))}; lowest of any trial {scores['coverage'].min():.3f}",
            hgb("coverage").max() < 1 - alpha - 0.2,
        ),
        _claim(
            "Abstention fires in every trial",
            "0.42–0.85; 0.59–0.97 for the scale-free views; 12 of 12",
            "abstention exceeds 2α in every trial of HGB and of the five scale-free variants",
            f"{fired.sum()} of {len(fired)}; abstention {_span(watched['abstention'])}",
            bool(fired.all()),
        ),
        _claim(
            "What is accepted can be trusted",
            "accuracy 0.979 on the accepted 15%",
            "forward, HGB's accuracy on singleton sets is at least 0.9",
            f"{both_ways(accepted)} on the accepted {both_ways(1 - hgb('abstention'), '.0%')}",
            None if pd.isna(accepted["forward"]) else accepted["forward"] >= 0.9,
        ),
        _claim(
            "Abstention cannot be gamed by confidence",
            "argued, not measured",
            "every trial, of any variant, that lost half its macro-F1 abstains more than at home",
            f"{len(quiet)} of {len(broken)} such trials do not{_in_brackets(quiet['variant'])}",
            quiet.empty if len(broken) else None,
        ),
    ]
