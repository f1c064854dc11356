"""The results typed into the README and docs/ are those in report/reference/."""

import re

import pytest

from nids_lib import present
from nids_lib.paths import DOCS, ROOT
from nids_lib.studies.claims import MATTERS, both_ways, mean_of

TABLES = present.stored().tables
NETFLOW = "unsw|ton|cse"


def readme():
    trees, on_ranks, port = (
        mean_of(TABLES["variants"], name) for name in ("hgb_source", "mlp_rank", "port_only")
    )
    yield f"of {both_ways(trees['in_domain_macro_f1'])} to {both_ways(trees['macro_f1'])}."
    yield f"The port alone scores {both_ways(port['macro_f1'])}."
    yield f"of {on_ranks['atc'].mean():.2f}, for a true {both_ways(on_ranks['accuracy'])}."

    findings = TABLES["network_findings"]
    yes = findings.query("holds == 'yes'")["finding"].value_counts()
    no = findings.query("holds == 'no'")["finding"].value_counts()
    yield f"On {len(findings) // findings['finding'].nunique()} ordered pairs"
    yield f"loses 0.3 of macro-F1 on {yes['HGB loses 0.3 of macro-F1']} pairs,"
    yield f"guarantee breaks on {yes['coverage falls 0.2 short']}."
    flatters = "ATC overrates by 0.1"
    yield f"on {yes[flatters]} pairs, and firmly does not on {no[flatters]}."
    yield f"alarm fires on {yes['abstention doubles']}."
    yield f"One firmly helps on {no['no repair gains 0.05']} pairs,"

    verdicts = TABLES["claims"]["verdict"].value_counts()
    yield f"{verdicts.sum()} claims, {verdicts['reproduced']} are reproduced,"
    yield f"{verdicts['not reproduced']} are not, and {verdicts['inconclusive']} are inconclusive"

    hours = TABLES["alarm_hours"].query("features == 'all features'")
    hours = hours[hours["signal"].str.contains("ours")].groupby("share")[["fired", "hours"]].sum()
    yield "{} of {} quiet hours".format(*hours.loc[0])
    yield "{} of {} that hide 0.5%".format(*hours.loc[0.005])

    curves = TABLES["repair_curves"].query("labels == 200")
    f1 = curves[curves["pair"].str.match(NETFLOW)].groupby("policy")["attack_f1"].mean()
    yield f"attack F1 of {f1['our queue']:.2f}, where random labels give {f1['random']:.2f}."


def newer_methods():
    for _, rows in TABLES["robust"].groupby("flows"):
        ours = mean_of(rows, "robust")
        columns = [
            both_ways(ours["macro_f1"]),
            both_ways(ours["in_domain_macro_f1"]),
            both_ways(mean_of(rows, "port_only")["macro_f1"]),
            both_ways(mean_of(rows, "robust_no_port")["macro_f1"]),
            both_ways(1 - ours["recall_benign"], ".1%"),
        ]
        yield " | ".join(columns)


PAGES = {ROOT / "README.md": readme, DOCS / "newer-methods.md": newer_methods}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda p: p.name
)
def test_each_result_is_the_stored_one_and_none_goes_unchecked(page):
    text = " ".join(page.read_text(encoding="utf-8").split())
    for passage in PAGES.get(page, list)():
        assert passage in text
        text = text.replace(passage, "")
    assert re.findall(r"\d\.\d+%? / \d+\.\d+", text) == []


def test_chapter_10b_is_right_that_the_corrected_releases_give_no_firm_collapse():
    conclusions = TABLES["defect_conclusions"].set_index("conclusion")
    assert conclusions.loc["both learners lose over 0.3", "corrected"] == "fails"


def test_chapter_11_is_right_that_blur_is_a_close_call():
    worse = TABLES["robust_ideas"].groupby("variant")["macro_f1"].min()
    assert abs(worse["robust"] - worse["robust, no blur"]) < MATTERS
