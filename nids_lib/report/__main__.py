"""The nids-report command."""

import argparse
import errno
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from nids_lib.errors import InputError
from nids_lib.settings import Settings, load_settings, setting_fields
from nids_lib.settings.listing import settings_rows

DISK_FULL = (
    "the disk is full. Make room for the output, the temporary folder and the cache, or move the "
    "cache with NIDS_CACHE. The last report is unharmed."
)


def _override(assignment: str) -> tuple[str, Any]:
    name, equals, value = assignment.partition("=")
    field = setting_fields().get(name := name.strip())
    is_text = field is not None and field.annotation == str | None  # A path is no YAML.
    try:
        if equals:
            return name, (value or None) if is_text else yaml.safe_load(value)
    except yaml.YAMLError:
        pass
    raise argparse.ArgumentTypeError(f"{assignment!r} is not NAME=VALUE, as in caps.benign=2000")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nids-report",
        description="Train intrusion detectors on one set of flows, audit them on another, and "
        "build the report. With no --source and --target, it runs on simulated flows.",
        epilog="Models and executed notebooks are cached in the folder that NIDS_CACHE names "
        "(default: your user cache folder; `off` for none).",
    )
    add = parser.add_argument
    add("--source", metavar="PATH", help="labelled flows: a file or a folder")
    add("--target", metavar="PATH", help="the flows to audit on, with or without labels")
    add("--params", default="default", help="a YAML file, or default, paper or test")
    add("--out", type=Path, default="report/build", help="output folder (default: %(default)s)")
    add("--labels", metavar="CSV", help="a label_queue.csv that an analyst has filled in")
    add("--notebook", action="append", default=[], metavar="NAME", help="run only this; repeatable")
    add(
        "--set",
        action="append",
        default=[],
        type=_override,
        metavar="NAME=VALUE",
        help="override one setting, as in --set seeds=1; repeatable",
    )
    add("--lab", action="store_true", help="open the notebooks in JupyterLab, with these options")
    add(
        "--handout",
        action="store_true",
        help="write the notebooks, unsolved, to OUT/handout",
    )
    add("--list-settings", action="store_true", help="print every setting and its value, and stop")
    return parser


def _print_settings(settings: Settings) -> None:
    for name, value, meaning in settings_rows(settings):
        print(f"{name} = {value}\n    {meaning}")


def _open_lab(options: argparse.Namespace, overrides: dict[str, Any]) -> None:
    from nids_lib.report.lab import open_lab
    from nids_lib.report.notebooks import find_scripts

    def absolute(path: str | None) -> str | None:
        if path and not Path(path).expanduser().exists():
            raise InputError(f"{path}: there is no such file or folder.")
        return path and str(Path(path).expanduser().absolute())

    is_file = Path(options.params).expanduser().is_file()
    defaults = {
        "params": absolute(options.params) if is_file else options.params,
        "source": absolute(options.source),
        "target": absolute(options.target),
        "overrides": overrides,
    }
    open_lab(defaults, options.out, find_scripts(options.notebook)[0].name)


def _build(settings: Settings, options: argparse.Namespace) -> None:
    # Imported late, so that --help and a bad setting answer at once.
    from nids_lib.report.kernels import begin_imports

    if not options.out.expanduser().exists():  # A first build, which will need kernels.
        begin_imports()
    from nids_lib.report.build import build

    build(settings, options.source, options.target, options.out, options.notebook)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So `kill` stops the kernels too.
    overrides = dict(options.set) | ({"labels": options.labels} if options.labels else {})
    try:
        settings = load_settings(options.params, overrides, simulated=options.source is None)
        if options.list_settings:
            _print_settings(settings)
            return 0
        if options.handout:
            from nids_lib.report.handout import write_handout

            write_handout(options.out.expanduser() / "handout", options.notebook)
            return 0
        if options.lab:
            _open_lab(options, overrides)
        _build(settings, options)
    except (InputError, OSError) as error:
        is_full = isinstance(error, OSError) and error.errno == errno.ENOSPC
        print(f"nids-report: {DISK_FULL if is_full else error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("nids-report: stopped. Finished work is cached.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
