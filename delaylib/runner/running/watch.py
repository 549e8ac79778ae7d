"""Inside a kernel: which of the user's files the notebook reads, and their fingerprints then.

Python's audit hooks (`sys.addaudithook`) report each file that is opened, listed or imported.
"""

import genericpath
import glob
import json
import os
import re
import sys
import sysconfig
import zoneinfo
from collections.abc import Iterable
from multiprocessing import spawn
from pathlib import Path
from types import FrameType
from typing import Any
from urllib.request import url2pathname

from delaylib.runner.running.fingerprints import ABSENT, LIBRARY, differing, fingerprint

ROOTS = [str(LIBRARY), sysconfig.get_path("stdlib"), *zoneinfo.TZPATH]
ROOTS += [os.path.join(sys.prefix, name) for name in ("lib", "share")]
ROOTS += ["/proc", "/sys", "/etc", "/usr/lib", "/usr/share", "/System"]
INSTALLATION = re.compile(
    "|".join(f"^{re.escape(os.path.join(root, ''))}" for root in ROOTS)
    + r"|[/\\](site-packages|dist-packages|__pycache__)([/\\]|$)"
    + r"|fontlist-v[\w.]+json|\.(nbi|nbc|ttf|otf|ttc)$"  # caches and fonts
    + r"|python3\d+\.zip$|^<frozen "
)
# Modules that reach the file system on behalf of whoever called them.
FILE_MODULES = {"os", "genericpath", "pathlib", "glob", "importlib"}
# These list a folder only to search it, so other names there make no difference.
SEARCHERS = {"glob", "importlib._bootstrap_external"}


class Watch:
    """Watches this process from now on, and logs as it goes, so forked children count too."""

    def __init__(self, folder: str, created: Iterable[str] = ()) -> None:
        # A log for each interpreter, since on Windows two that append can overwrite each other.
        self.folder, self.log = folder, Path(folder, f"read-{os.getpid()}").open("ab")  # noqa: SIM115
        self.seen: dict[str, str | None] = {}
        self.created: set[str] = set(created)  # what the run made is no input to it
        handlers: dict[str, Any] = {
            "open": self._open,
            "import": lambda name, library, *_: self._read(library),  # of a compiled module
            "ctypes.dlopen": self._read,
            "sqlite3.connect": self._connect,
            "os.mkdir": lambda path, *_: self._wrote(path, whole=not os.path.exists(path)),
            "os.rename": self._rename,
            "os.listdir": self._list,
            "os.scandir": self._list,
            "glob.glob/2": lambda pattern, _, root, __: self._match(root or ".", pattern),
            "pathlib.Path.glob": self._match,
        }

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                handlers[event](*arguments)

        def stat(path: Any, *, real: Any = os.stat, **options: Any) -> Any:
            """`exists` and its kin raise no audit event."""
            try:
                return real(path, **options)
            except FileNotFoundError:
                if _asked_by_user():
                    self._read(path)
                raise

        for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            if os.stat in able:
                able.add(stat)
        os.stat = stat
        for name in ("exists", "isfile", "isdir"):  # Windows has its own, which bypass `os.stat`
            setattr(os.path, name, getattr(genericpath, name))
        # A worker of the "spawn" or "forkserver" method unpickles this before any of its work.
        prepare = spawn.get_preparation_data
        spawn.get_preparation_data = lambda name: prepare(name) | {"delaylib": self}
        sys.meta_path.append(self)
        sys.addaudithook(hook)

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickling starts a watch, in a worker that could not inherit this one."""
        return Watch, (self.folder, list(self.created))

    def find_spec(self, name: str, folders: Any = None, target: Any = None) -> None:
        """As the last finder, this is asked only about the imports that fail."""
        if _asked_by_user():
            for folder in folders or ["."]:
                for ending in (".py", "/__init__.py"):
                    self._read(os.path.join(folder, name.rpartition(".")[2] + ending))

    def _open(self, path: Any, mode: str | None, flags: int) -> None:
        if isinstance(path, str) and path.endswith(".pyc") and "__pycache__" in path:
            importing = sys._getframe(2).f_code.co_name == "get_data"
            if importing and _user_path(path.partition("__pycache__")[0] + "module.py"):
                # Bytecode misses an edit within the same second, and hides the source from us.
                raise FileNotFoundError(path)
        elif flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            self._wrote(path, whole=bool(flags & (os.O_TRUNC | os.O_EXCL)))
        elif (name := _user_path(path)) and (os.path.isfile(name) or not os.path.exists(name)):
            self._read(name)

    def _connect(self, database: Any) -> None:
        """SQLite takes a path, or a URI such as file:plant.db?mode=ro."""
        name = os.fsdecode(database)
        name = url2pathname(name, require_scheme=True) if name.startswith("file:") else name
        self._read(name if os.path.isfile(name) else None)

    def _rename(self, source: Any, target: Any, *_: Any) -> None:
        self._read(source)
        self._wrote(target, whole=True)

    def _list(self, path: Any) -> None:
        if sys._getframe(2).f_globals.get("__name__") not in SEARCHERS and _asked_by_user():
            self._read(path or ".")

    def _match(self, root: Any, pattern: Any) -> None:
        if _asked_by_user() and not self._is_output(os.path.abspath(root)):
            self._read(os.path.join(glob.escape(os.path.abspath(root)), os.fsdecode(pattern)))

    def _is_output(self, name: str) -> bool:
        return not self.created.isdisjoint([name, *map(str, Path(name).parents)])

    def _read(self, path: Any) -> None:
        if (name := _user_path(path)) and name not in self.seen and not self._is_output(name):
            self.seen[name] = None  # first, since the fingerprint opens it too
            self._note(name, fingerprint(name))

    def _wrote(self, path: Any, whole: bool) -> None:
        if name := _user_path(path):
            if whole:
                self.created.add(name)
            if self.seen.get(name) == ABSENT:
                self._note(name, None)
                del self.seen[name]

    def _note(self, name: str, found: str | None) -> None:
        self.seen[name] = found
        try:
            self.log.write(json.dumps([name, found]).encode() + b"\n")
            self.log.flush()
        except OSError as error:  # which `exists` and its kin would take for a missing file
            raise RuntimeError(f"cannot write in {self.folder}: {error}") from None


def files_read(folder: str) -> dict[str, str]:
    """Each file's fingerprint in a run's logs; None there cancels an entry."""
    read: dict[str, str] = {}
    for log in Path(folder).glob("read-*"):
        own: dict[str, str] = {}
        # A full disk can cut the last line, and that must not hide the cause of the failure.
        for name, found in map(json.loads, log.read_bytes().split(b"\n")[:-1]):
            if found:
                own.setdefault(name, found)
            else:
                own.pop(name, None)
        # No file has this fingerprint, so a run whose workers saw different versions fails.
        read |= own | dict.fromkeys(differing(read, own), "two versions")
    return read


def _user_path(path: Any) -> str | None:
    """The absolute path, unless it is a descriptor or belongs to the installation."""
    if not isinstance(path, str | bytes | os.PathLike) or not path:
        return None
    name = os.path.abspath(os.fsdecode(path))
    cell = f"ipykernel_{os.getpid()}" in name  # a traceback looks for a cell's source there
    return None if cell or INSTALLATION.search(name) else name


def _asked_by_user() -> bool:
    """False where a library searches for its plug-ins and settings, which are no input."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if module != __name__ and module.partition(".")[0] not in FILE_MODULES:
            return not INSTALLATION.search(frame.f_code.co_filename)
        if module.startswith("importlib.metadata"):
            break
        frame = frame.f_back
    return False
