import html

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

from nids_lib import present
from nids_lib.paths import DOCS
from nids_lib.studies.variants import NEWER, SIXTEEN

AWKWARD = ["<b>x</b>", "a*b*c", "_x_", "[a](b)", "$x^$", "`x`", "{doc}`x`", "a|b", "R&D", "a_b"]


@pytest.mark.parametrize("label", AWKWARD)
def test_a_label_stays_text_in_a_sentence(label):
    rendered = MarkdownIt().renderInline(present.text(label))
    assert "<" not in rendered and html.unescape(rendered) == label


def test_a_label_stays_text_in_a_table_and_a_figure(monkeypatch):
    shown = []
    for module in (present.tables, present.figures):
        monkeypatch.setattr(module, "display", lambda bundle, **_: shown.append(bundle))
    present.table(pd.DataFrame({AWKWARD[0]: AWKWARD}, index=AWKWARD))
    figure, axis = plt.subplots()
    axis.barh(AWKWARD, 1)
    present.show(figure, "bars")
    assert "<b>" not in shown[0]["text/html"] and "&lt;b&gt;" in shown[0]["text/html"]
    assert "&lt;b&gt;x" in shown[1]["image/svg+xml"]


def test_spread_by_hand():
    frame = pd.DataFrame({"group": list("aabc"), "score": [0.1, 0.3, 0.5, None]})
    cells = present.spread(frame, "group", ["score"])["score"]
    assert cells.tolist() == ["0.20\u00a0±\u00a00.14", "0.50", "–"]


def test_every_variant_has_a_readable_name_of_its_own_and_the_key_lists_it():
    key = (DOCS / "methods.md").read_text(encoding="utf-8")
    names = {each.name: present.readable(each.name) for each in (*SIXTEEN, *NEWER)}
    assert len(set(names.values())) == len(names)
    for code, name in names.items():
        assert f"| {name} | `{code}` |" in key


def test_twenty_families_of_ones_own_get_twenty_colours():
    families = ["benign", "dos", *(f"attack {n}" for n in range(20))]
    assert len(set(present.family_colours(families).values())) == len(families)


def test_a_family_that_shares_a_variants_name_keeps_it(monkeypatch):
    shown = []
    for module in (present.tables, present.figures):
        monkeypatch.setattr(module, "display", lambda bundle, **_: shown.append(bundle))
    rows = pd.DataFrame({"direction": "forward", "variant": "hgb_em", "family": ["robust", "doc"]})
    rows["recall"] = 0.5
    present.table(rows.pivot_table("recall", "family", "variant"))
    present.show(present.dots(present.stored(), rows, "recall", "family", "variant"), "dots")
    for markup in (shown[0]["text/html"], shown[1]["image/svg+xml"]):
        assert all(f">{name}<" in markup for name in ("robust", "doc", "HGB + EM"))
    assert present.listing(["robust", "doc"]) == "robust and doc"


def test_a_heatmap_writes_each_known_share_under_its_names():
    shares = pd.DataFrame([[0.9, -0.001, 0.5], [None, 0.25, 1]], ["a", "b"], ["x", "y", "z"])
    axis = Figure().subplots()
    present.heatmap(axis, shares)
    rows = [label.get_text() for label in axis.get_yticklabels()]
    columns = [label.get_text() for label in axis.get_xticklabels()]
    written = {}
    for number in axis.texts:
        column, row = number.get_position()
        written[rows[row] + columns[column]] = number.get_text()
    assert written == {"ax": "0.90", "ay": "0.00", "az": "0.50", "by": "0.25", "bz": "1.00"}
    assert axis.yaxis_inverted()
