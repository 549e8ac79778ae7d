"""Writing that never costs the user a file."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that replaces `path` atomically, so an interruption leaves the old file whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:  # the user never named the draft
        if error.filename == str(draft):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, text: str) -> None:
    """Write all of `text` as UTF-8, or leave the file as it was."""
    with replacing(path) as draft:
        draft.write_text(text, "utf-8", newline="")


def refuse_unwritable(folder: Path) -> None:
    """Raise now what writing there would raise after the work. Only trying tells on all systems."""
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(b"0")
    except OSError as error:
        raise OSError(error.errno, f"cannot write in {folder}: {error.strerror}") from None


def refuse_target(
    what: str, target: Path, suffixes: tuple[str, ...], *sources: Path | None
) -> None:
    """Raise unless a result can go there, and would not replace a file that it is made from."""
    if target.suffix.lower() not in suffixes or not target.parent.is_dir() or target.is_dir():
        raise ValueError(f"{what} is {target}; name a {suffixes[0]} file in a folder that exists")
    if target.exists() and any(one and one.exists() and one.samefile(target) for one in sources):
        raise ValueError(f"{what} is {target}, which is also read; name another file")
    refuse_unwritable(target.parent)
