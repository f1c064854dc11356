"""Digests of values and of the code that computes with them."""

import ast
import hashlib
import sys
import sysconfig
from functools import cache
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import pandas as pd
from joblib.hashing import NumpyHasher
from pydantic import BaseModel

_PACKAGE = Path(__file__).parent
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def _read_sources() -> dict[str, bytes]:
    return {
        ".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts): path.read_bytes()
        for path in sorted(_PACKAGE.rglob("*.py"))
        if ".ipynb_checkpoints" not in path.parts
    }


# Read at import: a key must describe the code that runs, not what an editor saved later.
_SAVED = {path: path.stat().st_mtime_ns for path in _PACKAGE.rglob("*.py")}
SOURCES = _read_sources()


def library_was_edited() -> bool:
    untouched = all(path.exists() and path.stat().st_mtime_ns == t for path, t in _SAVED.items())
    return not untouched and _read_sources() != SOURCES


@cache
def package_versions() -> dict[str, str]:
    found = {dist.metadata["Name"]: dist.version for dist in metadata.distributions()}
    found.pop("nids-audit", None)  # Its source is digested instead.
    return {"python": sys.version.split()[0], **dict(sorted(found.items()))}


@cache
def _imports(module: str) -> frozenset[str]:
    names: set[str] = set()
    for node in ast.walk(ast.parse(SOURCES[module])):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names.add(node.module or "")
            names.update(f"{node.module}.{alias.name}" for alias in node.names)
    return frozenset({*names, *(f"{name}.__init__" for name in names)} & SOURCES.keys())


@cache
def source_digest(module: str) -> str:
    """A digest of a library module and of every library module that it imports, however deep."""
    reached = {module, f"{module}.__init__"} & SOURCES.keys()
    while more := {name for known in reached for name in _imports(known)} - reached:
        reached |= more
    return hashlib.sha256(b"\0".join(SOURCES[name] for name in sorted(reached))).hexdigest()


def _is_library(module: str) -> bool:
    return module.partition(".")[0] == "nids_lib"


def _is_installed(module: str) -> bool:
    if module == "__main__":
        return False
    file = getattr(sys.modules.get(module), "__file__", None)
    return file.startswith(_INSTALLED) if file else module in sys.modules


def _global_names(code: CodeType) -> set[str]:
    nested = (_global_names(item) for item in code.co_consts if isinstance(item, CodeType))
    return set(code.co_names).union(*nested)


class _Hasher(NumpyHasher):
    """joblib's hasher, taught that a function is what it does, not what it is called."""

    def __init__(self) -> None:
        super().__init__(hash_name="sha1", coerce_mmap=True)
        self._described: set[int] = set()

    def save(self, obj: Any) -> None:
        super().save(self._stand_in(obj))

    def memoize(self, obj: Any) -> None:
        """Equal values digest alike, whether or not they are one object."""

    def _stand_in(self, obj: Any) -> Any:
        if isinstance(obj, FunctionType | type):
            return self._describe(obj)
        if isinstance(obj, ModuleType):
            if _is_library(obj.__name__):
                return source_digest(obj.__name__)
            return (
                obj.__name__
                if _is_installed(obj.__name__)
                else Path(obj.__file__ or "").read_bytes()
            )
        if isinstance(obj, CodeType):
            return [obj.co_code, obj.co_consts, obj.co_names]
        if isinstance(obj, pd.DataFrame | pd.Series):
            frame = pd.DataFrame(obj)
            return [repr(frame.dtypes.to_dict()), pd.util.hash_pandas_object(frame).to_numpy()]
        if isinstance(obj, BaseModel):
            return [type(obj), dict(obj)]  # Its pickle also says which values were spelt out.
        if isinstance(obj, frozenset):
            return set(obj)
        if isinstance(obj, dict):
            return ["dict", *obj.items()]  # Order can matter to the function.
        if hasattr(type(obj), "digest") and _is_library(type(obj).__module__):
            return [type(obj), obj.digest]
        return obj

    def _describe(self, obj: FunctionType | type) -> list[Any]:
        module = obj.__module__ or ""
        parts: list[Any] = [module, obj.__qualname__]
        if id(obj) in self._described or (not _is_library(module) and _is_installed(module)):
            return parts
        self._described.add(id(obj))
        if _is_library(module):
            parts.append(source_digest(module))
        if isinstance(obj, type):
            if not _is_library(module):
                parts += [obj.__bases__, _class_members(obj)]
            return parts
        parts += [obj.__code__, [cell.cell_contents for cell in obj.__closure__ or ()]]
        if not _is_library(module):
            used = sorted(_global_names(obj.__code__) & obj.__globals__.keys())
            parts += [obj.__defaults__, obj.__kwdefaults__, [obj.__globals__[n] for n in used]]
        return parts


def _class_members(cls: type) -> dict[str, Any]:
    return {
        name: getattr(member, "fget", None) or getattr(member, "__func__", member)
        for name, member in vars(cls).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    }


def fingerprint(*values: Any) -> str:
    """A digest of data, settings and functions, those defined in a notebook included.

    A library class with a `digest` property is taken at its word, so big arrays are hashed once.
    """
    return str(_Hasher().hash(values))
