"""Makes `import` work in a running guest, which has no files.

The build stores the compressed source of the standard library, and of every package that the plugin's code names,
directly or through another. A module is compiled from there when it is first imported.
"""

import importlib.abc
import importlib.util
import linecache
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

_IMPORTED = re.compile(rb"(?:^|[:;])[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import\b|import[ \t]+([\w., \t]+))", re.M)

# These need a screen, or serve only to develop or install Python code.
_UNWANTED = {"curses", "ensurepip", "idlelib", "pydoc_data", "tkinter", "turtle", "turtledemo", "venv"}
_UNWANTED |= {"componentize_py", "mypy", "pip", "pytest", "setuptools", "test", "site-packages", "__pycache__"}


class _Module(NamedTuple):
    path: str
    is_package: bool
    source: bytes


class Archive(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """The stored modules, and the importer that serves them."""

    def __init__(self) -> None:
        self._modules: dict[str, _Module] = {}
        self._names: dict[str, str] = {}

    def add(self, roots: set[str], path: Sequence[str] | None = None) -> None:
        """Stores top-level modules and packages, and then the ones that they import."""
        pending, seen = set(roots), set(_UNWANTED)
        while pending := pending - seen:
            seen.add(root := pending.pop())
            for name, file in _files(root, path):
                source = file.read_bytes() if file.is_file() else b""
                self._modules[name] = _Module(str(file), file.name == "__init__.py", zlib.compress(source))
                self._names[str(file)] = name
                # With this, the `traceback` module shows source lines.
                linecache.cache[str(file)] = (partial(self.get_source, name),)
                if root not in sys.stdlib_module_names:
                    pending |= _imported(source)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return importlib.util.spec_from_loader(name, self) if name in self._modules else None

    def get_filename(self, fullname: str) -> str:
        return self._modules[fullname].path

    def is_package(self, fullname: str) -> bool:
        return self._modules[fullname].is_package

    def get_data(self, path: str) -> bytes:
        if path not in self._names:
            raise FileNotFoundError(f"a running plugin has no files; read {Path(path).name} when it is imported")
        return zlib.decompress(self._modules[self._names[path]].source)


def install() -> None:
    archive = Archive()
    standard_library = {entry.stem for entry in Path(linecache.__file__).parent.iterdir()}
    archive.add(standard_library | {name.partition(".")[0] for name in sys.modules})
    sys.meta_path.insert(sys.meta_path.index(PathFinder), archive)


def _files(root: str, path: Sequence[str] | None) -> Iterator[tuple[str, Path]]:
    spec = PathFinder.find_spec(root, path)
    if spec is None:
        return
    if spec.submodule_search_locations is None and spec.origin and spec.origin.endswith(".py"):
        yield root, Path(spec.origin)
    for folder in spec.submodule_search_locations or ():
        yield from _package(root, Path(folder))


def _package(name: str, folder: Path) -> Iterator[tuple[str, Path]]:
    # A namespace package, which has no such file, is stored as an empty one.
    yield name, folder / "__init__.py"
    for entry in folder.iterdir():
        if entry.suffix == ".py" and entry.stem != "__init__":
            yield f"{name}.{entry.stem}", entry
        elif entry.name.isidentifier() and entry.name not in ("__pycache__", "tests") and entry.is_dir():
            yield from _package(f"{name}.{entry.name}", entry)


def _imported(source: bytes) -> set[str]:
    """Errs towards too many: a name that is no module is passed over."""
    lists = (package or names for package, names in _IMPORTED.findall(source))
    return {words[0].decode() for names in lists for item in names.split(b",") if (words := re.findall(rb"\w+", item))}
