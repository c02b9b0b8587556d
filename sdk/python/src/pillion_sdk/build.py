"""Compiles the project in the current folder: `python -m pillion_sdk.build [OUTPUT]`."""

import argparse
import importlib.util
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from ._guest import FAILURE_MARK

_PACKAGE = Path(__file__).parent
_COMPONENTIZE = "import componentize_py; componentize_py.script()"
_MAX_LINES = 12


class BuildError(Exception):
    """Its message is all that the user needs to see."""


def build(project: Path, output: Path) -> None:
    if not (project / "plugin.py").is_file():
        raise BuildError(f"there is no plugin.py in {project}; that is where the handler goes")
    if importlib.util.find_spec("componentize_py") is None:
        raise BuildError("componentize-py is missing; install the SDK with its extra, as in `./pillion-sdk[build]`")
    command = [sys.executable, "-P", "-c", _COMPONENTIZE, "--quiet", "--wit-path", str(_PACKAGE / "plugin.wit")]
    command += ["--world", "plugin", "componentize", "pillion_sdk._guest.entry", "--output", str(output)]
    for folder in _import_path(project):
        command += ["--python-path", str(folder)]
    with tempfile.TemporaryDirectory() as empty:
        # Without an environment to look in, componentize-py would add the packages of whichever Python is on PATH.
        Path(empty, "lib", "site-packages").mkdir(parents=True)
        environment = os.environ | {"VIRTUAL_ENV": empty, "RUST_BACKTRACE": "0"}
        done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode != 0:
        raise BuildError(_cause(done.stderr, done.returncode))


def _import_path(project: Path) -> list[Path]:
    """Where this interpreter finds packages, without its standard library: the guest has its own."""
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    folders = dict.fromkeys(it.resolve() for it in (project, _PACKAGE.parent, *map(Path, sys.path)))
    return [it for it in folders if it.is_dir() and it not in (standard, standard / "lib-dynload")]


def _cause(stderr: str, status: int) -> str:
    lines = stderr.splitlines()
    for line in lines:
        if line.startswith(FAILURE_MARK):
            return line.removeprefix(FAILURE_MARK)
    # The rest is a backtrace through CPython's own code.
    telling = [line for line in lines if line.strip() and ".so!" not in line]
    return "\n".join([f"componentize-py ended with status {status}", *telling[-_MAX_LINES:]])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pillion_sdk.build", description="Compiles ./plugin.py.")
    parser.add_argument("output", nargs="?", type=Path, default=Path("plugin.wasm"), help="default: plugin.wasm")
    try:
        build(Path.cwd(), parser.parse_args().output)
    except BuildError as error:
        sys.exit(f"cannot build the plugin: {error}")


if __name__ == "__main__":
    main()
