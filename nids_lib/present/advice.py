"""What a practitioner should do, in sentences computed from the alarm and label studies."""

import pandas as pd

from nids_lib.present.prose import text
from nids_lib.studies.claims import both_ways


def main_rows(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the pair that the run was about, which come first."""
    return table[table["data"] == table["data"].iloc[0]]


def both(rows: pd.DataFrame, column: str, form: str = ".2f") -> str:
    """The mean of a column as "forward / reverse"."""
    return both_ways(rows.groupby("direction")[column].mean(), form)


def alarm_advice(alarms: pd.DataFrame) -> list[str]:
    alarms = main_rows(alarms)
    ours, mixture = alarms.query("signal == 'ours'"), alarms.query("scenario == 'mixture'")
    fooled = mixture.groupby("signal", sort=False)["fires"].mean().loc[lambda rate: rate > 0.15]
    atc = alarms.query("signal == 'ATC' and scenario == 'other year'")

    def rate(scenario: str, share: float = 0) -> str:
        return both(ours[(ours["scenario"] == scenario) & (ours["share"] == share)], "fires", ".0%")

    slow = ours.query("scenario == 'slower network'")
    return [
        "**Do not read a label-free score as accuracy.** On windows of the other year, for the "
        f"alarm study's detector, ATC is off by {both(atc, 'error')}.",
        f"**Watch an alarm that allows for the class mixture.** Ours fires on {rate('mixture')} of "
        f"windows where only the mixture moved, on {rate('other year')} of the other year's, and "
        f"on {rate('hidden', 0.03)} of benign windows that hide 3% of other-year attacks. Of the "
        "[rival signals](12_alarms.ipynb), the mixture alone sets these off more than 15% of the "
        f"time: {'; '.join(map(text, fooled.index)) or 'none'}.",
        "**Take an alarm as a reason to label, and silence as no proof of health.** On a slower "
        f"network ours fires {rate('slower network')} of the time, at an accuracy of "
        f"{both(slow, 'accuracy')}.",
    ]


def label_advice(curves: pd.DataFrame, estimates: pd.DataFrame) -> list[str]:
    curves, estimates = main_rows(curves), main_rows(estimates).query("scenario == 'other year'")
    ours, random = (estimates[estimates["method"] == name] for name in ("ours", "random"))
    lines = [
        "**Label 100 rows of the queue to measure the damage.** The estimate of accuracy has an "
        f"error (RMS) of {both(ours, 'rmse', '.3f')}, against {both(random, 'rmse', '.3f')} from "
        f"random rows. Its 90% interval covers {both(ours, 'coverage', '.0%')} of the time."
    ]
    budgets = curves.query("policy == 'ours'")["labels"]
    effects = []
    for mixture, wanted, where in (
        ("capped", 50, "on the capped mixture"),
        ("5% attacks", 100, "with 5% attacks"),
    ):
        rows = curves[curves["mixture"] == mixture]
        n = budgets.iloc[(budgets - wanted).abs().argmin()]
        before, after, chance = (
            both(rows[(rows["policy"] == policy) & (rows["labels"] == labels)], "macro_f1")
            for policy, labels in [("no labels", 0), ("ours", n), ("random", n)]
        )
        effects.append(f"{where}, {n} labels take it from {before} to {after} (random: {chance})")
    return [*lines, f"**Retrain on the same labels.** Macro-F1: {'; '.join(effects)}."]


def advice(alarms: pd.DataFrame, curves: pd.DataFrame, estimates: pd.DataFrame) -> str:
    """Markdown, from the tables `alarms`, `label_budget` and `accuracy_estimates`."""
    steps = [*alarm_advice(alarms), *label_advice(curves, estimates)]
    return "\n".join(f"{number}. {step}" for number, step in enumerate(steps, start=1)) + (
        "\n\nPairs of figures are forward / reverse. The alarm and the queue were designed with "
        "hindsight: they were tuned on one half of the 2017 and 2018 samples, after a diagnosis "
        "that read the labels of both halves."
    )
