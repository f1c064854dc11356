"""Rare attacks, time order, partial labels and an analyst's words."""

import numpy as np
import pandas as pd
import pytest

from nids_lib import Flows, InputError, audit, read_flows
from tests.unit.toy_flows import traffic

pytestmark = pytest.mark.filterwarnings("ignore:.*hold text")


def labelled_flows(table):
    return Flows(table, table["Label"])


def examined(target, source=None, **options):
    source = traffic([3_000, 200, 100], 99) if source is None else source
    return audit("answer", labelled_flows(source), Flows(target), **options)


def rounds(result, table, times):
    for _ in range(times):
        result = result.with_labels(table["Label"][result.queue(25)])
    return result


@pytest.fixture(scope="module")
def wormy():
    table = traffic([4_900, 40, 10, 50], 1)
    return examined(table), table


def test_one_percent_of_a_new_family_is_changed_and_then_degraded(wormy):
    start, table = wormy
    result = rounds(start, table, 2)
    assert (start.verdict, result.verdict) == ("changed", "degraded")
    assert result.recall.low <= 0.5 <= result.recall.high < 0.9
    assert result.recall.estimate == pytest.approx(0.5, abs=0.05)
    assert result.false_positive_rate.estimate == 0
    worms = int(np.sum(result.labels == "worm"))
    [miss] = result.misses[["family", "dst_port", "src_ip", "flows"]].to_numpy().tolist()
    assert miss == ["worm", 445, "203.0.113.9", worms]
    assert f"lacks: worm ({worms})" in repr(result)
    assert {445, "203.0.113.9"} <= set(start.evidence["from"])
    assert "assumes independent flows" in repr(start)


def test_misses_picked_by_hand_count_and_the_tolerance_can_be_set(wormy):
    start, table = wormy
    found = table["Label"][table["Label"] == "worm"][:13]
    result = start.with_labels(found)
    assert result.losses["recall"] == "shown"
    assert result.recall.high <= 50 / 63
    assert examined(table, tolerance=0.5).with_labels(found).verdict == "changed"


def test_a_sound_detector_is_not_cleared_cheaply():
    table = traffic([4_950, 40, 10], 2)
    result = rounds(examined(table), table, 4)
    assert (result.verdict, result.losses["recall"]) == ("consistent", "still open")
    assert result.recall.low < 0.5 < result.recall.estimate
    assert 1_000 < result.labels_to_settle <= 4_900
    everything = result.with_labels(table["Label"])
    assert set(everything.losses.values()) == {"ruled out"}
    assert everything.labels_to_settle == 0


def test_false_alarms_are_listed_and_degrade():
    table = traffic([4_950, 40, 10], 3)
    table.loc[table.query("Label == 'benign'").index[:250], "answer"] = "dos"
    result = rounds(examined(table), table, 4)
    assert result.losses["false_positive_rate"] == "shown"
    assert result.false_positive_rate.low <= 250 / 4_950 <= result.false_positive_rate.high
    assert result.false_alarms[["family", "dst_port"]].to_numpy().tolist() == [["dos", 443]]


def bursty_day(day):
    """Two hours of each day hold a harmless burst that no other hour resembles."""
    table = traffic([6_000, 100, 100], day, day)
    for number, hour in enumerate(np.random.default_rng(day).choice(24, 2, replace=False)):
        rows = table.index[(table["timestamp"].dt.hour == hour) & (table["Label"] == "benign")]
        table.loc[rows[:30], ["size", "pace"][number]] *= 4 + 3 * day
    return table


def test_quiet_days_with_the_sources_kind_of_burst_stay_quiet():
    source = pd.concat([bursty_day(day) for day in range(3)], ignore_index=True)
    results = [examined(bursty_day(day), source) for day in (3, 4, 5)]
    assert not any(result.changed for result in results)
    assert "varies over time" in repr(results[0])


def test_the_timeline_finds_the_onset():
    table = traffic([6_000, 50, 50, 240], 5, day=1)
    table = table[(table["Label"] != "worm") | (table["timestamp"].dt.hour >= 12)]
    result = examined(table, traffic([6_000, 100, 100], 6, day=0))
    timeline = result.timeline("1h")
    assert timeline["flows"].sum() == len(table)
    assert timeline["start"].dt.hour.tolist() == list(range(24))
    assert timeline["fires"][:12].sum() <= 1 and timeline["fires"][12:].sum() >= 11
    assert len(result.plot_timeline().axes) == 2
    for every in ("hourly", "", "0h", "-1h", "60"):
        with pytest.raises(InputError, match="A window is a length"):
            result.timeline(every)


def test_a_rare_family_in_a_small_source_does_not_blunt_the_alarm():
    for seed in range(3):
        source = traffic([1_900, 98, 2], seed)
        assert examined(traffic([700, 300, 0, 1_000], 7), source).changed


def test_the_verdict_ignores_the_label_column(tmp_path):
    table = traffic([1_940, 0, 0, 60], 8)
    few = table["Label"].where((table["Label"] == "benign") & (table.index < 300))
    source, verdicts = labelled_flows(traffic([3_000, 200, 100], 99)), []
    for number, labels in enumerate([table["Label"], few, None]):
        written = table.assign(Label=labels)
        written.to_csv(tmp_path / f"{number}.csv", index=False)
        for target in (read_flows(tmp_path / f"{number}.csv"), labelled_flows(written)):
            result = audit("answer", source, target)
            verdicts.append((result.flows, result.p_value, result.verdict))
    assert len(set(verdicts)) == 1
    assert verdicts[0][::2] == (2_000, "changed")


def test_250_attacks_in_half_a_million_flows_are_all_seen():
    table = traffic([500_000, 0, 0, 250], 9)
    start = examined(table, traffic([40_000, 200, 100], 10))
    assert (start.verdict, start.summary()["target_flows"]) == ("changed", 500_250)
    assert np.sum(table["Label"][start.pool.rows] == "worm") == 250
    assert rounds(start, table, 1).verdict == "degraded"


def test_an_analysts_words():
    table = traffic([400, 60, 40], 11)
    start = examined(table)
    words = table["Label"].map({"benign": "Normal", "dos": "attack", "web": " WEB"})
    words[:5] = ["?", "unknown", "??", "n/a", ""]
    result = start.with_labels(words)
    assert (result.verdict, len(result.labels), result.new_families) == ("consistent", 495, {})
    assert result.accuracy.estimate == 1
    assert result.queue(9).tolist() == [4]  # Only the row that nobody looked at.
    for slip in ("bengin", "atack", "ok", "False Positive", "none"):
        with pytest.raises(InputError, match="Did you mean"):
            start.with_labels(pd.Series([slip]))
    assert start.with_labels(pd.Series(["new: webs"])).new_families == {"webs": 1}


def test_the_repair_keeps_what_the_original_caught_and_says_how_good_it_is():
    table = traffic([4_940, 60], 12).assign(dst_port=443)
    attacks = table.index[table["Label"] == "dos"]
    table.loc[attacks[13:], "answer"] = "benign"
    start = examined(table)
    for times in (1, 4):
        result = rounds(start, table, times)
        flagged = result.repaired.predict(table) != "benign"
        assert flagged[attacks].sum() >= 13
        assert flagged.sum() == flagged[attacks].sum()
    quality = result.repair_quality
    assert quality["fixed"] > 5 and quality["broken"] == 0
    assert quality["recall"].low <= flagged[attacks].mean() <= quality["recall"].high


def test_probabilities_stored_for_a_partly_labelled_target_meet_their_flows(tmp_path):
    source, table = traffic([600, 100, 50]), traffic([400, 60, 40], 1)
    stored = [pd.get_dummies(side["answer"], dtype=float) for side in (source, table)]
    partly = table.assign(Label=table["Label"].where(table.index % 2 == 0))
    paths = [tmp_path / "b.csv", tmp_path / "a.csv"]
    partly[:300].to_csv(paths[0], index=False)
    partly[300:].to_csv(paths[1], index=False)
    for target in (read_flows(paths), labelled_flows(partly)):
        result = audit(stored, labelled_flows(source), target)
        assert result.predicted.tolist() == result.target.unused["answer"].tolist()
        assert (result.flows, result.notes) == (500, ())
        kept_only = audit([stored[0], stored[1][::2]], labelled_flows(source), target)
        assert "leaves out 250 flows" in repr(kept_only)


def test_labels_are_taken_where_nobody_has_seen_an_attack():
    table = traffic([600], 1)
    result = rounds(examined(table, traffic([600])), table, 2)
    assert result.summary()["verdict"] == "consistent"
    assert set(result.repaired.predict(table)) == {"benign"}


@pytest.mark.parametrize("worms", [0, 30])
def test_the_repair_keeps_an_answer_that_the_audit_never_met(worms):
    table = traffic([400, 60, 40, worms], 1)
    repaired = rounds(examined(table), table, 1).repaired
    later = table.assign(answer="heartbleed")
    assert set(repaired.predict(later)) == {"heartbleed"}
    assert repaired.predict_proba(later).shape == (len(later), len(repaired.classes_))


def test_the_column_of_answers_is_no_feature_in_any_spelling():
    sides = traffic([600, 100]), traffic([400, 60], 1)
    source, table = (side.assign(answer=side["answer"] != "benign") for side in sides)
    result = rounds(audit("Answer", labelled_flows(source), Flows(table)), table, 1)
    assert "answer" not in result.repaired.features
    assert "benign" not in result.repaired.predict(table.assign(answer=True))


def test_a_two_class_detectors_word_for_an_attack_is_no_new_family():
    sides = traffic([600, 100]), traffic([400, 60], 1)
    source, table = (side.replace({"answer": {"dos": "malicious"}}) for side in sides)
    assert examined(table, source).with_labels(pd.Series(["malicious"])).new_families == {}


def test_the_repair_answers_a_table_without_flows(wormy):
    start, table = wormy
    assert rounds(start, table, 1).repaired.predict(table[:0]).shape == (0,)
