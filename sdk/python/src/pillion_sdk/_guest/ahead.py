"""Runs the imports inside the project's functions during the build.

One that cannot work then ends the build, where it would otherwise reject every record that reaches it.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType


def run_imports(plugin: ModuleType) -> None:
    project = Path(str(plugin.__file__)).parent
    done: set[str] = set()
    while names := sys.modules.keys() - done:
        done |= names
        for name in sorted(names):
            module = sys.modules[name]
            file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
            if file.suffix == ".py" and file.is_relative_to(project):
                imports = ast.Module([*_unconditional_imports(ast.parse(file.read_bytes()))], [])
                exec(compile(imports, file, "exec"), vars(module).copy())


def _unconditional_imports(tree: ast.AST) -> Iterator[ast.stmt]:
    """Code under `if` or `try` may be meant for another platform, so it is left alone."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            yield from _unconditional_imports(node)
        elif isinstance(node, (ast.Import, ast.ImportFrom)) and isinstance(tree, ast.FunctionDef):
            yield node
