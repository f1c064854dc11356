"""From the ways in which exporters write a moment to timestamps."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

_CLOCKS = ("%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S.%f")


class Habits(NamedTuple):
    """What some dates prove about how their file writes all of them."""

    month_first: bool = False  # Exporters write the day first, so it takes a date that cannot be.
    whole_clock: bool = False  # It has 24 hours, or AM and PM.

    def after(self, text: pd.Series) -> "Habits":
        """With what this `text` proves too."""
        local = local_dates(text)
        month_first = local.str.match(r"\d+/(?:1[3-9]|[23]\d)/").any()
        whole_clock = local.str.contains(r"[mM]$| (?:0?0|1[3-9]|2\d):").any()
        return Habits(self.month_first or month_first, self.whole_clock or whole_clock)


def local_dates(text: pd.Series) -> pd.Series:
    """Those of the `text` that start with the day or the month, with slashes between the two."""
    start = r"^(\d\d?)[./-](\d\d?)[./-]"
    return text[text.str.match(start, na=False)].str.replace(start, r"\1/\2/", regex=True)


def timestamps(
    text: pd.Series, unpadded_microseconds: bool = False, habits: Habits | None = None
) -> np.ndarray:
    """Dates, or counts since 1970; missing where a time cannot be read.

    text                   the times as they are written
    unpadded_microseconds  whether a count's fraction lacks its leading zeros, as in LUFlow
    habits                 those of the whole file, if this is only a part of it
    """
    # Most files have plain ISO dates or plain counts throughout, which Arrow reads far faster.
    cells = pa.array(text, pa.large_string())
    with suppress(pa.ArrowInvalid):
        if cells.drop_null()[:1].cast(pa.timestamp("us")):  # A failure costs time for each cell.
            return cells.cast(pa.timestamp("us")).to_numpy(False)
    if text.dropna().str.fullmatch(r"\d+(\.\d*)?").all():
        counts = pd.Series(cells.cast(pa.float64()).to_numpy(False))
        return _since_1970(counts, unpadded_microseconds).to_numpy()
    rows, distinct = text.factorize()
    written = pd.Series(distinct).str.upper().str.removesuffix(" UTC")
    is_count = written.str.fullmatch(r"\d+([.,]\d*)?(E\+?\d+)?")
    counts = written[is_count].str.replace(",", ".").astype(float)
    dates = _dates(written[~is_count], habits or Habits().after(written))
    times = pd.concat([_since_1970(counts, unpadded_microseconds), dates])
    return times.reindex(rows).to_numpy()


def _since_1970(counts: pd.Series, unpadded_microseconds: bool) -> pd.Series:
    """Whatever the unit, the first ten digits are the seconds and the rest are their fraction."""
    extra_digits = np.floor(np.log10(counts.clip(lower=1e9))) - 9
    seconds, rest = divmod(counts, 10**extra_digits)
    if not unpadded_microseconds:
        rest = (rest * 10 ** (6 - extra_digits)).round()
        seconds = seconds.where(extra_digits % 3 == 0)  # No unit has that many digits.
    return pd.to_datetime(seconds * 1e6 + rest, unit="us").dt.as_unit("us")


def _dates(text: pd.Series, habits: Habits) -> pd.Series:
    is_iso = text.str.match(r"\d{4}\D", na=False)
    iso = pd.to_datetime(text[is_iso], format="ISO8601", errors="coerce", utc=True)
    local = local_dates(text)
    date = "%m/%d/%Y" if habits.month_first else "%d/%m/%Y"
    times = pd.Series(pd.NaT, index=local.index, dtype="datetime64[us]")
    for clock in _CLOCKS:
        left = local[times.isna()]
        times.loc[left.index] = pd.to_datetime(left, format=f"{date} {clock}", errors="coerce")
    if not habits.whole_clock:
        # The two corpora use a 12-hour clock with no AM or PM, and were captured by day.
        afternoon = times.dt.year.isin([2017, 2018]) & (times.dt.hour < 7)
        times = times.mask(afternoon, times + pd.Timedelta(hours=12)).mask(times.dt.year == 1970)
    return pd.concat([iso.dt.tz_localize(None).dt.as_unit("us"), times]).reindex(text.index)
