"""Sizes of the alarm and label studies, in chapters 12 to 14."""

from typing import Annotated

from pydantic import Field

from nids_lib.settings.section import Section

Seeds = Annotated[int, Field(ge=1, le=100)]
Draws = Annotated[int, Field(ge=1, le=100_000)]


class Effort(Section):
    seeds: Seeds = Field(1, description="Detectors per pair in chapters 12 and 13, on real flows.")
    draws: Draws = Field(100, description="Shuffled windows per scenario, on real flows.")
    repeats: Draws = Field(3, description="Runs of our queue per detector, on real flows.")


class SideEffort(Effort):
    seeds: Seeds = Field(1, description="Detectors per pair in those chapters, on simulated flows.")
    draws: Draws = Field(80, description="Shuffled windows per scenario, on simulated flows.")
    repeats: Draws = Field(1, description="Runs of our queue per detector, on simulated flows.")


class Alarm(Section):
    main: Effort = Effort()
    side: SideEffort = SideEffort()
    window: int = Field(2_000, ge=50, le=20_000, description="Most flows in a shuffled window.")
    budgets: tuple[Annotated[int, Field(ge=1, le=2_000)], ...] = Field(
        (25, 50, 75, 100, 150, 200),
        min_length=1,
        description="Label counts on the learning curves. Rows are chosen anew at each.",
    )
    queue_rows: int = Field(100, ge=1, le=2_000, description="New rows in label_queue.csv.")
    queues: tuple[str, ...] = Field(
        (), description="More filled-in queues. A build adds those in its results folder."
    )
