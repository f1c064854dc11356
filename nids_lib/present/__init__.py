"""Figures, tables and computed sentences: the same in JupyterLab and on the page."""

from nids_lib.present.claims import scorecard, verdicts
from nids_lib.present.comparisons import dots, gain_figure, heatmap
from nids_lib.present.exercises import check
from nids_lib.present.figures import chart, family_colours, legend_below, panels, show, slider
from nids_lib.present.names import readable, with_names
from nids_lib.present.origins import last_build, results, stored, this_run
from nids_lib.present.prose import left_out, listing, say, text, variant_listing
from nids_lib.present.tables import per_family, spread, table

__all__ = [
    "chart", "check", "dots", "family_colours", "gain_figure", "heatmap", "last_build", "left_out",
    "legend_below", "listing", "panels", "per_family", "readable", "results", "say", "scorecard",
    "show", "slider", "spread", "stored", "table", "text", "this_run", "variant_listing",
    "verdicts", "with_names",
]  # fmt: skip
