"""Sentences computed from the run."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from IPython.display import display

from nids_lib.present.names import readable

if TYPE_CHECKING:
    from nids_lib.studies.protocol import Pair
    from nids_lib.studies.recipe import Variant


def say(markdown: str, exact: bool = False) -> None:
    """Show `markdown`. Unless it is `exact`, it depends on trained models, and nbval masks it."""
    body = markdown if exact else f"{markdown}\n\n<!-- measured -->"
    display({"text/markdown": body, "text/plain": "<text>"}, raw=True)


def text(value: object) -> str:
    """A `value` such as a label or a file name, made safe to put into Markdown."""
    special = r"[\\`*\[\]{}<>&$|#~!:\n\r]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, lambda match: f"&#{ord(match[0])};", str(value))


def listing(names: Iterable[object], none: str = "none") -> str:
    """The `names` as "a, b and c", safe to put into Markdown; the word `none` if there are none."""
    *first, last = [text(name) for name in names] or [none]
    comma = "; " if "," in "".join([*first, last]) else ", "  # A name may hold commas.
    return f"{comma.join(first)} and {last}" if first else last


def variant_listing(names: Iterable[str], none: str = "none") -> str:
    """A `listing` of the variants with these code `names`, or the word `none`."""
    return listing(map(readable, names), none)


def left_out(variants: Iterable["Variant"], pair: "Pair") -> None:
    """Name those of the `variants` that need a feature which the `pair` lacks, if there are any."""
    names = [each.name for each in variants if not each.runs_on(pair)]
    if names:
        listed = variant_listing(names)
        say(f"Left out, for lack of the features that they read: {listed}.", exact=True)
