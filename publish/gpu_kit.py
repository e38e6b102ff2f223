"""Packs the harness and its wheels for a GPU host that has no network."""

import argparse
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

SOURCES = "conformance", "adapters", "suites", "noxfile.py", "pyproject.toml", "README.md"
BASELINE = "reports/baseline.json"
# The backends' own requirements would bring torch. These are the rest, and what runs nox.
BESIDE = "apache-tvm-ffi", "pydantic", "nox", "setuptools"
ON_THE_HOST = "numpy-*", "hf_xet-*"  # large, and there already for torch and transformers
RUN = """#!/bin/sh
# Tests the kernels on this machine's GPU. Arguments go to `conformance run`.
set -eu
cd "$(dirname "$0")"
export PIP_NO_INDEX=1 PIP_FIND_LINKS=wheels PYTHONPATH="$PWD/.site${PYTHONPATH:+:$PYTHONPATH}"
[ -d .site ] || "${PYTHON:-python3}" -m pip install -q --target .site nox setuptools
exec "${PYTHON:-python3}" -m nox -s gpu -- "$@"
"""


def download(folder: Path, python: str, machine: str, *requirements: str) -> None:
    glibcs = "2014", *(f"_2_{minor}" for minor in range(17, 32))
    platforms = (f"--platform=manylinux{each}_{machine}" for each in glibcs)
    pip = sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"
    wanted = f"--dest={folder}", f"--python-version={python}", *platforms, *requirements
    if subprocess.run([*pip, *wanted]).returncode:
        sys.exit(f"not every wheel could be had for Python {python} on {machine}")


def without_bytecode(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if "__pycache__" in member.name else member


def main() -> None:
    parser = argparse.ArgumentParser("nox -s gpu_kit --", description=__doc__)
    parser.add_argument("--python", default="3.12", help="the host's version (default: 3.12)")
    parser.add_argument("--machine", default="x86_64", choices=["x86_64", "aarch64"])
    parser.add_argument("--out", type=Path, default=Path("dist/gpu-kit.tar.gz"))
    parser.add_argument("--hypothesis", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--backend", action="append", required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    ours = tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]
    with tempfile.TemporaryDirectory() as scratch:
        wheels, run = Path(scratch, "wheels"), Path(scratch, "run")
        host = wheels, options.python, options.machine
        download(*host, *ours, *BESIDE, options.hypothesis)
        download(*host, "--no-deps", *options.backend)
        for wheel in (each for pattern in ON_THE_HOST for each in wheels.glob(pattern)):
            wheel.unlink()
        run.write_text(RUN)
        run.chmod(0o755)
        options.out.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(options.out, "w:gz") as kit:
            for name in (*SOURCES, BASELINE):
                kit.add(name, f"gpu-kit/{name}", filter=without_bytecode)
            for path in (wheels, run):
                kit.add(path, f"gpu-kit/{path.name}")
    print(f"{options.out}: {options.out.stat().st_size / 1e6:.0f} MB. On the host:")
    print(f"tar xf {options.out.name} && gpu-kit/run")


if __name__ == "__main__":
    main()
