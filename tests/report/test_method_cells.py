"""Edit a method in its chapter, and the chapter's table follows; nobody else's does."""

import subprocess
import sys

import pandas as pd
import pytest

from nids_lib.data.tables import read_result, write_csv
from nids_lib.paths import ROOT
from nids_lib.report.notebooks import find_scripts
from tests.chapters import code_cells, saved_table, tags

# The chapter, the table that must change, and a piece of one method cell with its replacement.
EDITS = [
    ("01", "drift", "share_of_b).max()", "share_of_b).mean()"),
    ("02", "baselines", "np.mean(scores)", "np.min(scores)"),
    ("02", "baselines", "max_iter=training.hgb_iterations", "max_iter=2"),
    ("02", "baselines", "nn.BatchNorm1d(128)", "nn.Identity()"),
    ("03", "generalization", "f1 = 2 * caught", "f1 = caught"),
    ("03", "generalization", "rows) * volume / 100", "rows) * volume / 200"),
    ("03", "generalization", "DecisionTreeClassifier(", "DecisionTreeClassifier(max_depth=1, "),
    ("03", "generalization_picks", "f1 + unused)", "f1 - 9 * unused)"),
    ("04", "adaptation", "= known[place]", "= known[place // 2]"),
    ("04", "adaptation", "[x[rows] for rows", "[2 * x[rows] for rows"),
    ("04", "adaptation", "entropy + mu * kl", "mu * kl - entropy"),
    ("04", "adaptation", "1 - top_share)", "0)"),
    ("05", "priors", "steps=1_000", "steps=1"),
    ("05", "priors", "np.maximum(weights, 0)", "np.maximum(weights, 1)"),
    ("06", "scale_free", 'x[:, j], side="right")', 'x[:, j], side="left")'),
    ("06", "scale_free", "({numerator}) / ({denominator})", "({numerator}) - ({denominator})"),
    ("07", "newer_methods", "lr=1e-3", "lr=1e-1"),
    ("07b", "cka", "a = a - a.mean(axis=0, dtype=np.float64)", "a = a + 1"),
    ("08", "variants", "return target_proba.max(axis=1).mean()", "return target_proba.mean()"),
    ("08", "variants", "np.mean(target > tau)", "np.mean(target < tau)"),
    ("09", "conformal", "np.sort(scores)[k - 1]", "np.sort(scores)[k // 2]"),
    ("09", "risk_coverage", "np.unique(-confidence", "np.unique(confidence"),
    ("10", "single_shortcuts", "= donors[list(features)]", "= 0 * donors[list(features)]"),
    ("10", "attribution_check", "np.mean(own)", "np.max(own)"),
    ("10", "attribution_check", 'shapley([*CAUSES, "mixture"]', "shapley([*CAUSES]"),
    ("11", "robust_ideas", "[largest, total, answered]", "[answered]"),
    ("11", "robust_ideas", 'transform("mean").to_numpy()', 'transform("min").to_numpy()'),
    ("12", "alarm_windows", "new.append(~seen[", "new.append(seen["),
    ("12", "alarm_windows", "above.any(axis=0)", "~above.any(axis=0)"),
    ("12", "alarm_hours", "chances.min() * chances.size", "chances.min() / 100"),
    ("12", "alarm_windows", "share**largest", "0"),
    ("13", "recall_estimates", "share[:, asked == 0] = 1", "share[:] = 1"),
    ("13", "recall_estimates", "caught / attacks.sum()", "caught / attacks.sum() / 2"),
    ("15", "network_findings", 'return "unclear"', 'return "one seed"'),
]


def as_saved(table, folder):
    write_csv(table.assign(simulated=True), folder / "table.csv")
    return read_result(folder / "table.csv")


def test_every_method_cell_is_visible_and_has_an_edit():
    for script in find_scripts():
        chapter = script.number
        pieces = [old for number, _, old, _ in EDITS if number == chapter]
        for cell in code_cells(chapter):
            edited = [old for old in pieces if old in cell.source]
            assert bool(edited) == ("method" in tags(cell)), cell.source
            assert not edited or tags(cell) == {"method"}


@pytest.mark.parametrize(("chapter", "table", "old", "new"), EDITS)
def test_an_edited_method_changes_the_table(report, tmp_path, chapter, table, old, new):
    original = read_result(report / "results" / f"{table}.csv")
    edited = as_saved(saved_table(chapter, table, old, new), tmp_path)
    with pytest.raises(AssertionError):
        pd.testing.assert_frame_equal(edited, original, atol=1e-3)


FRESH = """
import sys
from nids_lib.data.tables import write_csv
from tests.chapters import saved_table
for job in sys.argv[2:]:
    chapter, table = job.split()
    write_csv(saved_table(chapter, table).assign(simulated=True), f"{sys.argv[1]}/{table}.csv")
"""


def test_a_fresh_process_then_gets_the_original_tables(report, tmp_path):
    """It shares its cache with the edited runs above. It runs no folded cell."""
    jobs = sorted({f"{chapter} {table}" for chapter, table, *_ in EDITS})
    command = [sys.executable, "-c", FRESH, tmp_path, *jobs]
    subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    assert len(tables := list(tmp_path.glob("*.csv"))) == len(jobs)
    for path in tables:
        assert path.read_bytes() == (report / "results" / path.name).read_bytes(), path.name


def test_chapter_9_computes_with_the_alpha_of_its_own_cell(report):
    changed = saved_table("09", "conformal", "alpha = settings.alpha", "alpha = 0.3")
    by_setting = saved_table("09", "conformal", alpha=0.3)
    original = read_result(report / "results/conformal.csv")
    trees = changed["variant"] == "hgb_source"
    pd.testing.assert_frame_equal(changed[trees], by_setting[trees])
    assert all(changed["source_abstention"][trees] > original["source_abstention"][trees] + 0.1)
