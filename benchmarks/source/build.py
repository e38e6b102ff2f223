"""xgrammar's sdist, built with other flags or other source, in an environment of its own."""

import importlib.metadata
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
import venv
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from conformance.core.errors import UsageError
from conformance.core.files import cache_dir

VERSION = importlib.metadata.version("xgrammar")
HOME = cache_dir() / "source" / f"xgrammar-{VERSION}"
LIBRARY = "libxgrammar_bindings.so"
FLAGS = (
    *("-std=c++17", "-O1", "-fPIC", "-w", "-fdata-sections"),
    *("-DXGRAMMAR_ENABLE_CPPTRACE=0", "-DXGRAMMAR_ENABLE_INTERNAL_CHECK=0"),
)


class CompileError(Exception):
    """Its text is what the compiler printed."""


def sdist() -> Path:
    """The unpacked source of the installed release."""
    if not (folder := HOME / "sdist").exists():
        HOME.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=HOME) as scratch:
            pip = sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", scratch
            if subprocess.run([*pip, "--no-binary=xgrammar", f"xgrammar=={VERSION}"]).returncode:
                raise UsageError(f"cannot download the source of xgrammar {VERSION}")
            (archive,) = Path(scratch).iterdir()
            shutil.unpack_archive(archive, scratch, filter="data")
            Path(scratch, f"xgrammar-{VERSION}").rename(folder)
    return folder


def measured() -> list[str]:
    """The files that count, under `cpp/`: all but the bindings and the helpers of its tests."""
    names = (str(path.relative_to(sdist() / "cpp")) for path in sdist().glob("cpp/**/*.cc"))
    return sorted(name for name in names if not name.startswith(("tvm_ffi/", "testing.cc")))


class Build:
    """A copy of the source, its objects, and interpreters that load the library made of them."""

    def __init__(self, name: str, flags: Sequence[str] = ()) -> None:
        if not shutil.which("g++"):
            raise UsageError("building xgrammar needs g++")
        self.folder, self.flags = HOME / name, (*FLAGS, *flags)
        self.sources = self.folder / "cpp"
        self.library = self.folder / LIBRARY
        if not self.sources.exists():
            shutil.copytree(sdist() / "cpp", self.sources)

    def compile(self, source: Path) -> Path:
        if not (made := source.with_suffix(".o")).exists():
            # The sdist's own copy of dlpack is too old for tvm-ffi.
            headers = _installed("tvm_ffi") / "include", sdist() / "include"
            includes = [f"-I{path}" for path in (*headers, sdist() / "3rdparty/picojson")]
            print(f"compiling {source.name}", file=sys.stderr)
            _gcc(*self.flags, *includes, "-c", source, "-o", made)
        return made

    def make(self, at_once: int) -> None:
        if self.library.exists():
            return
        sources = sorted(self.sources.rglob("*.cc"), key=lambda path: -path.stat().st_size)
        with ThreadPoolExecutor(at_once) as pool:
            objects = list(pool.map(self.compile, sources))
        ffi = _installed("tvm_ffi") / "lib"
        libraries = f"-L{ffi}", f"-Wl,-rpath,{ffi}", "-ltvm_ffi", "-pthread"
        here = Path(__file__).parent
        counters = here / "counters.cc", f"-Wl,-T,{here / 'counters.ld'}"
        _gcc(*self.flags, "-shared", *objects, *counters, *libraries, "-o", self.library)

    def python(self, name: str = "python", on_start: str = "") -> Path:
        """An interpreter that has our packages, with this build in place of the wheel's."""
        home = self.folder / name
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
        lines = [f"import site; site.addsitedir({path!r})" for path in site.getsitepackages()]
        link, wanted = packages / "harness.pth", "\n".join([*lines, on_start])
        if not link.exists() or link.read_text() != wanted:
            venv.create(home, clear=True, symlinks=True)
            for folder in ("xgrammar", f"xgrammar-{VERSION}.dist-info"):
                shutil.copytree(_installed(folder), packages / folder)
            shutil.copy(self.library, packages / "xgrammar")
            link.write_text(wanted)
        return home / "bin" / "python"


def take_counters(path: Path) -> list[int]:
    """The places that were counted since the last call."""
    counters = np.memmap(path, np.uint64)
    counted = np.flatnonzero(counters)
    counters[counted] = 0
    return list(map(int, counted))


def _installed(folder: str) -> Path:
    return Path(sysconfig.get_path("platlib"), folder)


def _gcc(*arguments: str | Path) -> None:
    done = subprocess.run(["g++", *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise CompileError(done.stderr)
