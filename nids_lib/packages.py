"""Which code is installed, and so known by its version, and which can be edited."""

import sys
from functools import cache
from importlib import metadata, util
from pathlib import Path

# What computes our results, directly or for another package. A test tool is not among them.
NUMERICAL = (
    "numpy", "scipy", "pandas", "pyarrow", "sklearn", "torch", "xgboost", "umap", "numba",
    "pytorch_tabnet", "rtdl_revisiting_models",
)  # fmt: skip
DRAWING = ("altair", "matplotlib", "seaborn")
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"

# The distributions behind each package. Finding them is slow, so a build tells its kernels.
OWNERS: dict[str, list[str]] = {}


def _distributions(package: str) -> list[str]:
    if not OWNERS:
        OWNERS.update(metadata.packages_distributions())
    return OWNERS.get(package, [])


@cache
def installed_version(package: str) -> str | None:
    """The version of a top-level package, wherever it is installed; None for one's own code."""
    if package in sys.stdlib_module_names:
        return PYTHON
    if package == "nids_lib":
        return None
    for name in _distributions(package):
        distribution = metadata.distribution(name)
        spec = util.find_spec(package)
        home = Path(str(distribution.locate_file("")))
        elsewhere = spec is None or not Path(spec.origin or home).is_relative_to(home)
        editable = elsewhere or (home / "pyproject.toml").exists() or (home / "setup.py").exists()
        if not editable:
            return distribution.version
    return None


def versions(packages: tuple[str, ...]) -> dict[str, str]:
    """Python's version, and that of each distribution behind these packages."""
    names = [name for package in packages for name in _distributions(package)]
    return {"python": PYTHON} | {name: metadata.version(name) for name in sorted(names)}


def library_files() -> list[Path]:
    files = Path(__file__).parent.rglob("*.py")
    return sorted(
        path for path in files if not {".ipynb_checkpoints", "bundled"} & set(path.parts[-3:])
    )


def _save_times() -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in library_files()}


_AT_IMPORT = _save_times()


def library_was_edited() -> bool:
    """Whether a file of nids_lib was saved since this process imported it."""
    return _save_times() != _AT_IMPORT
