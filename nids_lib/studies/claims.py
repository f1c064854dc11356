"""A published claim, and the verdict of a stated rule on what we measured."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

import pandas as pd

REPRODUCED, NOT_REPRODUCED, NOT_TESTABLE = "reproduced", "not reproduced", "not testable"


@dataclass(frozen=True)
class Claim:
    paper: str  # "audit" or "generalization"
    claim: str
    published: str
    measured: str
    rule: str
    verdict: str


def verdict(holds: bool | None) -> str:
    """None means that the data cannot put the claim to the test."""
    return NOT_TESTABLE if holds is None else REPRODUCED if holds else NOT_REPRODUCED


def both_ways(values: Iterable[float], form: str = ".2f") -> str:
    """A figure per direction, as "forward / reverse"."""
    return " / ".join("–" if pd.isna(value) else f"{value:{form}}" for value in values) or "–"


def claims_table(claims: Iterable[Claim]) -> pd.DataFrame:
    return pd.DataFrame([asdict(claim) for claim in claims])
