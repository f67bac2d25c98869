"""Writing files so that a crash or a full disk leaves the earlier ones whole."""

import csv
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PARTIAL, _LOCK = ".partial-", ".lock"
_PARTIAL_NAME = re.compile(r"\.partial-(\w{8}|[0-9a-f]{12}(\.\w+)?)")
_NO_LOCK = (OSError, NotImplementedError)  # it is held, or the file system has no locks
_CROWDED = 1000  # entries: a folder with more is swept once, and not before every write
_swept: set[Path] = set()


def cache_folder() -> Path:
    """Where embeddings and downloaded data sets are kept."""
    if chosen := os.environ.get("RELEVANCE_GPU_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "relevance-gpu"


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, and move it onto `path` on success."""
    path = Path(path)
    with writing(path), scratch_folder(path.parent) as folder:
        yield (scratch := folder / f"file{path.suffix}")
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)


@contextmanager
def replacing(folder: Path) -> Iterator[Callable[[str], Path]]:
    """Yield what gives a scratch path for a file's name. All are moved into `folder`, or none.

    Windows lets no file be replaced while a spreadsheet has it open. The files that were replaced
    before it are then put back. They move in the order that they were asked for.
    """
    names: list[str] = []
    with ExitStack() as stack:
        with writing(folder):
            scratch = stack.enter_context(scratch_folder(folder))

        def new(name: str) -> Path:
            names.append(name)
            stack.enter_context(writing(folder / name))
            return scratch / name

        yield new
        for name in names:
            with writing(folder / name), (scratch / name).open("rb+") as file:
                os.fsync(file.fileno())
        with ExitStack() as undoing:
            for name in names:
                target, earlier = folder / name, scratch / f"earlier-{name}"
                with writing(target):
                    if target.is_file() and name != names[-1]:
                        _duplicate(target, earlier)
                    (scratch / name).replace(target)
                undoing.callback(_put_back, earlier, target)
            undoing.pop_all()


def _duplicate(path: Path, copy: Path) -> None:
    try:
        copy.hardlink_to(path)
    except OSError:  # a card's file system has no links
        shutil.copy2(path, copy)


def _put_back(earlier: Path, target: Path) -> None:
    if earlier.exists():
        earlier.replace(target)
    else:
        target.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Makes a failure to write inside name `path`, and not a scratch file or nothing at all."""
    try:
        yield
    except OSError as error:
        about = Path(str(error.filename or path))
        elsewhere = about not in (path, *path.parents) and _PARTIAL not in str(about)
        if elsewhere or str(error).startswith("Cannot write"):
            raise
        cause = os.strerror(error.errno) if error.errno else error
        denied = isinstance(error, PermissionError)
        remedy = "Close any program that has it open" if denied else "Free some space"
        named = type(error)(f"Cannot write {path}: {cause}. {remedy}, or write elsewhere.")
        named.errno = error.errno
        raise named from error


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder in `parent` for unfinished work, which is deleted afterwards.

    A killed process cannot delete its own, but it does let go of the lock inside. Whoever next
    writes in `parent` can therefore tell that the folder is abandoned, and deletes it.
    """
    parent.mkdir(parents=True, exist_ok=True)
    _sweep(parent.absolute())
    folder = Path(tempfile.mkdtemp(prefix=_PARTIAL, dir=parent))
    lock = FileLock(folder / _LOCK, timeout=1)
    try:
        with suppress(*_NO_LOCK):
            lock.acquire()
        yield folder
    finally:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)


def _sweep(parent: Path) -> None:
    if parent in _swept:
        return
    entries = []
    with suppress(OSError):  # a drop box can be written to, and not listed
        entries = list(parent.iterdir())
    if len(entries) > _CROWDED:
        _swept.add(parent)
    for entry in entries:
        with suppress(*_NO_LOCK):
            if _PARTIAL_NAME.fullmatch(entry.name):
                _remove_if_abandoned(entry)


def _remove_if_abandoned(partial: Path) -> None:
    if partial.is_symlink():
        return
    if partial.is_file():  # version 0.1 left these
        partial.unlink()
        return
    # One with nothing in it yet may be a moment old, and about to be locked.
    if {e.name for e in partial.iterdir()} - {_LOCK} or time.time() - partial.stat().st_mtime > 60:
        with FileLock(partial / _LOCK, timeout=0):
            pass
        shutil.rmtree(partial)


def file_stamp(path: Path) -> tuple[int, int, int] | None:
    """Changes when the file is replaced, rewritten or taken away."""
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def looks_like_formula(text: str) -> bool:
    """Whether a spreadsheet would evaluate this cell."""
    return text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))


def unmarked(cell: str) -> str:
    """A cell's text as it was before `write_csv` marked it."""
    return cell[1:] if cell.startswith("'") and looks_like_formula(cell[1:]) else cell


def write_csv(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file atomically. Text that looks like a formula gets a `'` in front."""
    with (
        atomic_write(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(_as_text(header))
        writer.writerows(map(_as_text, rows))


def _as_text(row: Sequence[object]) -> list[object]:
    return [f"'{c}" if isinstance(c, str) and looks_like_formula(c) else c for c in row]
