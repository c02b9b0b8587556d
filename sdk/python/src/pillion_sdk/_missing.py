"""Says why a guest cannot import a module."""

import sys
from pathlib import Path


def advice(module: str) -> str:
    root = module.partition(".")[0]
    if root in sys.stdlib_module_names:
        return "that part of the standard library does not exist in WebAssembly"
    for folder in sys.path:
        path = Path(folder, *module.split("."))
        if any(file.suffix in (".so", ".pyd") for file in path.parent.glob(f"{path.name}.*")):
            return f"{root} has compiled code, which cannot run in WebAssembly; use a pure-Python package"
    return "a plugin has only what is in its folder or in requirements.txt, and is named by an import statement"
