"""Compiles plugins and runs them on the real host. It takes a minute, and needs `pillion` and idna."""

import json
import os
import random
import subprocess
import time
from pathlib import Path
from typing import Any

import pytest
from pillion_sdk.build import BuildError, build


@pytest.fixture(scope="module")
def probe(tmp_path_factory: pytest.TempPathFactory) -> Path:
    wasm = tmp_path_factory.mktemp("probe") / "plugin.wasm"
    build(Path(__file__).with_name("probe"), wasm)
    return wasm


def host(wasm: Path, *functions: str) -> subprocess.CompletedProcess[str]:
    records = wasm.with_name("input.jsonl")
    records.write_text("".join(json.dumps({"key": None, "value": name}) + "\n" for name in functions))
    command = [os.environ.get("PILLION", "pillion"), "test", "--plugin", str(wasm), "--input", str(records)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, cwd=wasm.parent)


def answers(wasm: Path, *functions: str) -> list[Any]:
    """What each function returned, or why its record was rejected."""
    done = host(wasm, *functions)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(lines) == len(functions), done.stderr
    return [line.get("rejected") or json.loads(line["value"]) for line in lines]


def test_imports_work_after_the_build_and_files_only_during_it(probe: Path) -> None:
    assert answers(probe, "lazy_imports", "data_file") == [
        ["1/2", "xn--bcher-kva.example", 42, 5, ["e9", "00e9", "a8a6"]],
        ["read in the build\n", False],
    ]


def test_failures_name_the_plugins_own_lines(probe: Path) -> None:
    formatted, missing, recursion, exits = answers(probe, "formatted_traceback", "missing_module", "recursion", "exits")
    assert 'return {}["absent"]' in formatted
    assert "named by an import statement); at missing_module (plugin.py:" in missing
    assert "RecursionError: maximum recursion depth exceeded; at recursion (plugin.py:" in recursion
    assert "failed: SystemExit: for good; at exits (plugin.py:" in exits


def test_the_snapshot_freezes_neither_chance_nor_time(probe: Path) -> None:
    before = time.time()
    (first, seeded, clock), (second,) = answers(probe, "chance", "seeded", "clock"), answers(probe, "chance")
    assert all(one != other for one, other in zip(first, second, strict=True))
    assert seeded == random.Random(1).random()
    assert before <= clock <= time.time()


def test_logging_and_printing_reach_the_log_once(probe: Path) -> None:
    log = host(probe, "logs").stderr
    assert (log.count("by logging"), log.count("by print")) == (1, 1)


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("\ndef handle(record, out)\n", r"^SyntaxError: expected ':' \(plugin.py, line 2\)$"),
        ("def handler(record, out): pass", "^plugin.py has no handler"),
        ("def handle(record, out):\n import fast", r"fast has compiled code.*\(plugin.py:2\)$"),
        ("import ssl", "does not exist in WebAssembly"),
    ],
)
def test_a_failed_build_names_its_cause(tmp_path: Path, source: str, complaint: str) -> None:
    (tmp_path / "plugin.py").write_text(source)
    (tmp_path / "fast.cpython-311-x86_64-linux-gnu.so").touch()
    with pytest.raises(BuildError, match=complaint):
        build(tmp_path, tmp_path / "plugin.wasm")
