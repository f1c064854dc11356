"""Sizes of the alarm and label-budget studies. The methods themselves have no settings."""

from typing import Annotated

from pydantic import Field

from nids_lib.settings.section import Section

Seeds = Annotated[int, Field(ge=1, le=100)]
Draws = Annotated[int, Field(ge=1, le=100_000)]


class Effort(Section):
    seeds: Seeds = Field(5, description="Seeds of the alarm and label studies, on your flows.")
    draws: Draws = Field(400, description="Windows per false-alarm rate.")
    repeats: Draws = Field(200, description="Queues per accuracy estimate.")


class SideEffort(Effort):
    seeds: Seeds = Field(1, description="Seeds of those studies on simulated and corrected flows.")
    draws: Draws = Field(80, description="Windows per false-alarm rate, on those flows.")
    repeats: Draws = Field(40, description="Queues per accuracy estimate, on those flows.")


class Alarm(Section):
    main: Effort = Effort()
    side: SideEffort = SideEffort()
    window: int = Field(2_000, ge=50, le=20_000, description="Most flows in a monitored window.")
    budgets: tuple[Annotated[int, Field(ge=1, le=2_000)], ...] = Field(
        (10, 25, 50, 100, 200, 400, 1_000),
        min_length=1,
        description="Label counts on the learning curves. Rows are chosen anew at each.",
    )
    queue_rows: int = Field(100, ge=1, le=2_000, description="New rows in label_queue.csv.")
