from dataclasses import replace

import numpy as np
import pytest

import nids_lib
from nids_lib.studies import scores
from nids_lib.studies.parts import hgb
from nids_lib.studies.protocol import make_pair
from nids_lib.studies.recipe import Variant
from nids_lib.studies.selection import select
from nids_lib.studies.trials import trial
from nids_lib.studies.variants import SIXTEEN, VARIANTS, named

TINY = {
    "simulation.flows": 500,
    "min_flows": 8,
    "training": {"hgb_iterations": 2, "mlp_epochs": 1, "batch_size": 64},
    "adaptation": {"updates": 3, "fine_tune_updates": 2},
}


@pytest.fixture(scope="module")
def run():
    return nids_lib.start("test", overrides=TINY)


def test_there_are_sixteen_variants_in_four_iterations():
    assert np.bincount([variant.iteration for variant in SIXTEEN]).tolist() == [0, 7, 2, 2, 5]


def test_split_is_stratified_disjoint_and_seeded(run):
    split, source = run.pair.split("reverse", 0), run.pair.years[1]
    assert sorted([*split.train_rows, *split.calibration_rows]) == list(range(len(source.y)))
    assert np.bincount(split.calibration_y) == pytest.approx(np.bincount(source.y) / 4, abs=0.5)
    assert split.target_x is run.pair.years[0].x
    assert split.digest == run.pair.split("reverse", 0).digest
    assert set(split.train_rows) != set(run.pair.split("reverse", 1).train_rows)


def test_the_audit_keeps_the_families_with_enough_flows_on_both_sides(run):
    few = run.target.take(run.target.family.isin(["benign", "dos"]))
    assert make_pair(run.source, few, 8).families == ("benign", "dos")
    with pytest.raises(nids_lib.InputError, match="benign flows and an attack family"):
        make_pair(run.source, few.take(few.family == "benign"), 8)


def test_trees_on_ranks_reuse_the_fit_on_raw_values_and_predict_as_if_refitted(
    run, tmp_path, monkeypatch
):
    monkeypatch.setenv("NIDS_CACHE", str(tmp_path))
    split = run.pair.split("forward", 0)
    raw, ranked = (trial(split, v, run.settings) for v in named("hgb_source", "hgb_rank"))
    assert len(list((tmp_path / "_grow").glob("*.lock"))) == 1
    assert not np.array_equal(raw.target_proba, ranked.target_proba)
    monkeypatch.setenv("NIDS_CACHE", "off")
    refitted = trial(split, *named("hgb_rank"), run.settings)
    assert np.array_equal(ranked.target_proba, refitted.target_proba)


def test_a_common_first_step_is_taken_once_and_later_steps_cannot_spoil_it(run, tmp_path):
    log = tmp_path / "log"

    def logged(state):
        with log.open("a") as file:
            file.write("x")
        return state

    def halve_in_place(state):
        state.target_proba[:] /= 2
        return state

    split = run.pair.split("forward", 0)
    halved, whole = (
        trial(split, Variant("mine", hgb, steps=(logged, *[halve_in_place] * n)), run.settings)
        for n in (1, 0)
    )
    totals = [each.target_proba.sum(axis=1).mean() for each in (halved, whole)]
    assert totals == pytest.approx([0.5, 1])
    assert log.read_text() == "x"


def test_permuting_the_targets_labels_changes_no_prediction_and_no_selection(run, monkeypatch):
    monkeypatch.setenv("NIDS_CACHE", "off")
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setattr(type(run.pair), "splits", lambda pair, seeds: [pair.split("forward", 0)])
    compute_trial = scores.compute_trial

    def audit(target):
        seen = {}

        def spy(split, variant, options):
            seen[variant.name] = compute_trial(split, variant, options)
            return seen[variant.name]

        monkeypatch.setattr(scores, "compute_trial", spy)
        return scores.score_variants(replace(run, target=target).pair, VARIANTS, run.settings), seen

    family, audited = run.target.family.to_numpy().copy(), run.pair.years[1].rows
    family[audited] = np.random.default_rng(0).permutation(family[audited])
    honest, honest_trials = audit(run.target)
    permuted, permuted_trials = audit(nids_lib.Flows(run.target.features, family))

    assert not np.allclose(honest["accuracy"], permuted["accuracy"])
    for variant in VARIANTS:
        before, after = honest_trials[variant.name], permuted_trials[variant.name]
        assert np.array_equal(before.target_proba, after.target_proba), variant.name
        assert np.array_equal(before.calibration_proba, after.calibration_proba), variant.name
    assert select(honest)["chosen"].equals(select(permuted)["chosen"])
