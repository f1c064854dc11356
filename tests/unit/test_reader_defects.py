"""The corpora's defects come out right, and bad input gets one message that names its cause."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest

from nids_lib.data.features import FEATURES
from nids_lib.data.reader import read_flows
from nids_lib.data.schema import IDLE, TIMES
from nids_lib.data.stream import FlowFiles
from nids_lib.errors import InputError
from tests.unit.flow_files import LAYOUTS, assert_features, invent, save, to_text, with_cell

CLEAN = to_text(invent())
LINES = CLEAN.splitlines(keepends=True)


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    monkeypatch.setenv("NIDS_CACHE", "off")


@pytest.mark.parametrize("labelled", [True, False])
def test_the_ledger_accounts_for_every_line(tmp_path, labelled):
    table = invent() if labelled else invent().drop(columns="label")
    header, *rows = to_text(table).splitlines(keepends=True)
    commas = "," * header.count(",") + "\n"
    text = ["Title\n", header, rows[0], "\ufeff" + header, commas, "\n", *rows[1:], header.strip()]
    flows = read_flows(save(tmp_path, "".join(text)))
    assert_features(flows, table)
    assert flows.details.line.tolist() == [3, 7, 8, 9]
    names = ["lines", "header", "blank", "repeated_header", "read", "kept", "dropped"]
    assert flows.ledger.loc[0, names].tolist() == [10, 2, 2, 2, 4, 4, 0]


@pytest.mark.parametrize("rate", ["Infinity", "-Infinity", "NaN", "inf", "", " ", "NA", "1e999"])
def test_a_row_with_an_infinite_rate_is_kept(tmp_path, rate):
    flows = read_flows(save(tmp_path, with_cell(invent(), 1, flow_byts_s=rate, flow_pkts_s=rate)))
    assert_features(flows, with_cell(invent(), 1, flow_byts_s=np.nan, flow_pkts_s=np.nan))
    assert flows.ledger.missing_values[0] == 1


def test_whole_numbers_may_turn_into_decimals(tmp_path):
    table = invent(["Benign"] * 1200)
    table.loc[1199, "idle_std"] = 0.25
    assert_features(read_flows(save(tmp_path, table)), table)


def test_unseen_windows_negative_durations_and_1970_are_kept(tmp_path):
    table = invent().assign(init_bwd_win_byts=-1.0)
    table.loc[0, ["flow_duration", "flow_pkts_s"]] *= -1
    flows = read_flows(save(tmp_path, with_cell(table, 0, timestamp="10/01/1970 03:04:26")))
    assert_features(flows, table)
    assert flows.details.timestamp.isna().tolist() == [True, False, False, False]
    assert flows.ledger.loc[0, ["negative_duration", "bad_timestamp"]].tolist() == [1, 1]


@pytest.mark.parametrize(
    "times",
    [
        {"02/03/2018 01:05:00": "2018-03-02 13:05", "02/03/2018 08:00:00": "2018-03-02 08:00"},
        {"6/7/2017 3:15": "2017-07-06 15:15", "6/7/2017 12:15": "2017-07-06 12:15"},
        {"02/03/2018 01:05:00": "2018-03-02 01:05", "02/03/2018 15:00:00": "2018-03-02 15:00"},
        {"7/5/2017 03:04:02 AM": "2017-05-07 03:04:02", "7/5/2017 3:04 PM": "2017-05-07 15:04"},
        {"2018-03-02 03:00:00.25": "2018-03-02 03:00:00.25", "soon": None},
        {"2/14/2018 9:00": "2018-02-14 09:00", "3/2/2018 9:00": "2018-03-02 09:00"},
        {"02.03.2018 09:00": "2018-03-02 09:00", "": None},
    ],
)
def test_timestamps(tmp_path, times):
    flows = read_flows(save(tmp_path, invent(["Benign"] * 2).assign(timestamp=list(times))))
    assert flows.details.timestamp.tolist() == [pd.Timestamp(time) for time in times.values()]


@pytest.mark.parametrize(("unit", "divisor"), [("seconds", 1e6), ("milliseconds", 1e3)])
def test_times_come_out_in_microseconds(tmp_path, unit, divisor):
    assert len(TIMES) == 23
    table = with_cell(invent(), 0, flow_pkts_s=np.nan)  # This row cannot tell, so it follows.
    written = table.assign(**{name: table[name] / divisor for name in TIMES})
    flows = read_flows(save(tmp_path, written, layout="python"))
    np.testing.assert_allclose(flows.features, table[list(FEATURES)].astype(float), rtol=1e-12)
    assert flows.ledger.time_unit[0] == unit


def test_one_file_may_join_two_units(tmp_path):
    table = invent()
    table.loc[0, list(TIMES)] /= 1e6
    flows = read_flows(save(tmp_path, table))
    np.testing.assert_allclose(flows.features, invent()[list(FEATURES)], rtol=1e-12)
    assert flows.ledger.time_unit[0] == "microseconds and seconds"


def test_a_unit_that_cannot_be_verified_is_reported(tmp_path):
    table = invent().assign(flow_pkts_s=np.nan)
    with pytest.warns(UserWarning, match="flows.csv.*taken for microseconds"):
        assert_features(read_flows(save(tmp_path, table)), table)


def test_idle_clock_readings_are_missing_and_counted(tmp_path):
    flows = read_flows(save(tmp_path, with_cell(invent(), 2, idle_max="1.463434442409116E15")))
    assert_features(flows, with_cell(invent(), 2, **dict.fromkeys(IDLE, np.nan)))
    assert flows.ledger.clock_idle[0] == 1


SCALERS = {
    "standard": lambda x: (x - x.mean()) / x.std(),
    "min-max": lambda x: (x - x.min()) / (x.max() - x.min()),
    "log": np.log1p,
}


@pytest.mark.parametrize("scaler", SCALERS)
def test_scaled_files_are_refused_by_name(tmp_path, scaler):
    table = invent(["Benign"] * 60)
    table[list(FEATURES)] = SCALERS[scaler](table[list(FEATURES)])
    with pytest.raises(InputError, match="flows.csv.*scaled.*flow_duration.*tot_fwd_pkts"):
        read_flows(save(tmp_path, table))


@pytest.mark.parametrize("scaler", ["standard", "min-max"])
@pytest.mark.parametrize("name", ["flow_duration", "totlen_fwd_pkts", "flow_iat_mean"])
def test_one_scaled_feature_is_named(tmp_path, scaler, name):
    table = invent(["Benign"] * 60)
    table[name] = SCALERS[scaler](table[name])
    with pytest.raises(InputError, match=rf"transformed: {name}\."):
        read_flows(save(tmp_path, table))


REFUSALS = {
    "flows.csv: the file is empty": "",
    "is empty": "\ufeff \r\n",
    "header but no flows": LINES[0],
    "HTML": "<!DOCTYPE html>\n<html><body>403 Forbidden</body></html>",
    "Git LFS pointer": "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "UTF-16": CLEAN.encode("utf-16"),
    "packet capture": b"\xd4\xc3\xb2\xa1\x02\0\x04\0",
    "binary": b"\xd0\xcf\x11\xe0\0\0",
    "no header": "".join(LINES[1:]),
    "line 1 holds a flow, but is above the header": LINES[1] + CLEAN,
    "it has no features, only Src IP, Label": "Src IP,Label\n192.0.2.1,Bot\n",
    "none of its columns holds numbers: name, town": "name,town\nAda,Lund\n",
    "columns 79 and 80 are both 'idle min'": CLEAN.replace("Label", "idle min,Label"),
    "line 3 is cut short": "".join([*LINES[:2], LINES[2][:90] + "\n", *LINES[3:]]),
    "line 5 is cut short: it has": CLEAN[:-60],
    "line 5 is cut short: the file ends inside the label 'Beni'": CLEAN[:-3],
    "line 5 is cut short: the file ends inside the label ''": CLEAN[:-7],
    "line 3 has too many fields": CLEAN.replace("Bot", "7,Bot"),
    "line 6 is a header with other columns": CLEAN + to_text(invent(), "2018 with addresses"),
    "line 4, column 'Idle Max': '12x' is not": to_text(with_cell(invent(), 2, idle_max="12x")),
    "mix commas and points: '1,234' .line 2": to_text(with_cell(invent(), 0, idle_max="1,234")),
    "line 3 .* quotation that never ends": CLEAN.replace("Bot", '"Bot'),
    "line 1 is longer than the limit": "x" * 300_000,
    "line 6 is longer than the limit": CLEAN + "1," * 40_000 + "\n",
    "1,080 columns, past the limit": CLEAN.replace("Label", "Label" + ",x" * 1000),
    "damaged or cut short": gzip.compress(CLEAN.encode())[:-20],
    "damaged": b"PAR1 and then nothing",
    "is damaged": b"PK\x03\x04 and then nothing",
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read_flows(save(tmp_path, REFUSALS[cause]))
    assert str(refusal.value).startswith("flows.csv: ")
    assert "\n" not in str(refusal.value)


def test_an_endless_line_is_refused_before_the_file_is_read(tmp_path):
    # Reading on would meet the missing end of the gzip stream, and give that message instead.
    packed = gzip.compress(CLEAN.encode() + b"1" * 20_000_000, compresslevel=1)[:-20]
    with pytest.raises(InputError, match="line 6 is longer"):
        read_flows(save(tmp_path, packed))


def test_a_cut_line_is_found_outside_the_sample_but_a_bad_number_is_not(tmp_path):
    caps = {"attack": 0}
    assert len(read_flows(save(tmp_path, with_cell(invent(), 1, idle_max="?!")), caps)) == 2
    with pytest.raises(InputError, match="line 3 is cut short"):
        read_flows(save(tmp_path, CLEAN.replace(LINES[2], LINES[2][40:])), caps)


def test_a_repeated_header_in_another_order_is_refused(tmp_path):
    layout = LAYOUTS["2018"]
    swapped = to_text(invent(), [layout[1], layout[0], *layout[2:]])
    with pytest.raises(InputError, match="line 6 is a header with other columns"):
        read_flows(save(tmp_path, CLEAN + swapped))


def test_paths_that_hold_no_flows(tmp_path):
    for path, cause in [(tmp_path / "x", "no such"), (tmp_path, "holds no"), ([], "list is|empty")]:
        with pytest.raises(InputError, match=cause):
            read_flows(path)
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w") as workbook:
        workbook.writestr("xl/workbook.xml", "")
    with pytest.raises(InputError, match="book.xlsx: this is a workbook"):
        read_flows(tmp_path / "book.xlsx")


def test_an_archive_beside_its_own_files_is_not_read_twice(tmp_path):
    path = save(tmp_path, CLEAN, "MachineLearningCVE/Monday.pcap_ISCX.csv")
    with zipfile.ZipFile(tmp_path / "MachineLearningCSV.zip", "w") as archive:
        archive.write(path, path.relative_to(tmp_path))
    for paths in (tmp_path, [path, path]):
        with pytest.raises(InputError, match="copies of one file"):
            read_flows(paths)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"caps": {"dos": 5}}, "not 'dos'"),
        ({"caps": {"benign": -1}}, "benign cap"),
        ({"caps": {"benign": 0, "attack": 0}}, "No flow is left"),
        ({"seed": 0.5}, "seed"),
        ({"attempted": "keep"}, "not 'keep'"),
        ({"label_map": {"Bot": None}}, "label_map"),
    ],
)
def test_bad_arguments(tmp_path, arguments, cause):
    with pytest.raises(InputError, match=cause):
        read_flows(save(tmp_path, CLEAN), **arguments)


@pytest.mark.parametrize(
    ("first", "last", "meant"),
    [
        ("03/02/2024 08:00", "03/13/2024 08:00", "2024-03-02 08:00"),
        ("03/02/2018 02:00", "03/02/2018 14:00", "2018-02-03 02:00"),
        ("03/02/2018 02:00", "03/02/2018 03:00", "2018-02-03 14:00"),
    ],
)
def test_a_file_read_in_parts_has_one_way_of_writing_dates(tmp_path, first, last, meant):
    rows = [f"{time},1,2,3" for time in [first] * 300_000 + [last]]
    (tmp_path / "a.csv").write_text("\n".join(["timestamp,a,b,c", *rows]))
    first_flow = FlowFiles(tmp_path / "a.csv").take(np.array([0]))
    assert first_flow.details["timestamp"].tolist() == [pd.Timestamp(meant)]
