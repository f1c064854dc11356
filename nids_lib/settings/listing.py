"""The settings of a run, for people to read."""

import json
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from nids_lib.settings import WHEN_SIMULATED, Settings, load_settings, setting_fields


def recorded(settings: Settings) -> dict[str, Any]:
    """The settings with files by name alone: a report gets passed on, and folders are private."""
    values = settings.model_dump(mode="json")
    corrected = values["corrected"]
    for place, key in ((values, "labels"), (corrected, "source"), (corrected, "target")):
        place[key] = place[key] and Path(place[key]).name
    values["networks"] = {name: Path(path).name for name, path in values["networks"].items()}
    for role, paths in values["timed"].items():
        values["timed"][role] = [Path(path).name for path in paths]
    values["alarm"]["queues"] = [Path(path).name for path in values["alarm"]["queues"]]
    return values


def settings_rows(settings: Settings) -> list[tuple[str, str, str]]:
    """Each setting's name, value and meaning."""
    values = recorded(settings)
    rows = []
    for name, field in setting_fields().items():
        meaning = field.description or ""
        if name in WHEN_SIMULATED:
            usual = json.dumps(field.default)
            meaning += f" Unset: {usual}, or {WHEN_SIMULATED[name]} on simulated flows."
        rows.append((name, json.dumps(reduce(getitem, name.split("."), values)), meaning))
    return rows


def changed_settings(settings: Settings, simulated: bool) -> dict[str, Any]:
    """The settings that differ from their defaults, by dotted name."""
    defaults = load_settings(simulated=simulated)
    rows = zip(settings_rows(settings), settings_rows(defaults), strict=True)
    return {name: json.loads(value) for (name, value, _), (_, usual, _) in rows if value != usual}
