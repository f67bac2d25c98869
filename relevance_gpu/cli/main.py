"""The `relevance-gpu` command: picks a subcommand and reports a user's mistakes."""

import atexit
import gc
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from relevance_gpu.data.addresses import hidden_in
from relevance_gpu.errors import InputError, is_out_of_memory, require_among

# Each is a module in `commands` with a `main(args)`, imported only when it is run.
COMMANDS = {
    "evaluate": "measure the detector on labelled images; with no source, run the demo",
    "fit": "learn the known classes and which of them matter",
    "triage": "sort new images into known/unknown × relevant/irrelevant",
    "watch": "follow a filling folder, a video or a stream, and print alerts as they happen",
    "review": "answer the alerts of a triage run in a browser",
    "search": "find what is like a picture, or like some words, in earlier runs",
    "export": "write a run's finds as COCO, YOLO, Camtrap DP, a map, counts or folders",
    "embed": "turn images or sound into a file of embeddings",
    "cache": "show how much disk the cache takes, or clear it",
    "experiment": "run one of the thesis's experiments",
    "protect": "choose the outlier set that best protects a classifier",
}


def choose(program: str, commands: dict[str, str], args: Sequence[str]) -> str:
    """The subcommand that `args` starts with. Without one, list them all and exit."""
    if not args or args[0] in ("-h", "--help"):
        width = max(map(len, commands))
        lines = "\n".join(f"  {name:{width}}  {text}" for name, text in commands.items())
        print(f"usage: {program} COMMAND [options]\n\n{lines}\n")
        print(f"`{program} COMMAND --help` lists a command's options.")
        raise SystemExit(0)
    require_among(args[:1], commands, "command")
    return args[0]


@contextmanager
def _ending_tidily() -> Iterator[None]:
    """Let a scheduler's SIGTERM unwind as Ctrl-C does, so that the work so far is saved."""
    if threading.current_thread() is not threading.main_thread():  # only that one gets signals
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _collect_garbage_seldom() -> None:
    """Importing torch and an encoder's library makes a million objects that all stay alive.

    Left as it is, Python searches them again and again, and once more on leaving: seconds in all.
    """
    gc.set_threshold(100_000)
    atexit.register(_leave_garbage)


def _leave_garbage() -> None:
    gc.freeze()
    if "triton" in sys.modules:  # after Python has ended, it would list its objects as leaked
        sys.stderr.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _out_of_memory(error: Exception) -> str:
    if re.search("CUDA|CUBLAS|CUDNN", str(error)):
        return "The GPU ran out of memory.\nStop other programs that use it, or add --gpus 0."
    return (
        "This machine ran out of memory.\nClose other programs, choose a smaller --encoder, or "
        "give fewer pictures at once: a part of the source, a lower --fps or a larger --tile."
    )


def main(args: Sequence[str] | None = None) -> None:
    """Run a command. A user's mistake ends in a short message and exit status 2."""
    if args is None:  # the process is ours, and not that of a program which calls us
        _collect_garbage_seldom()
    args = list(sys.argv[1:] if args is None else args)
    log, handler = logging.getLogger("relevance_gpu"), logging.StreamHandler(sys.stdout)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        command = choose("relevance-gpu", COMMANDS, args)
        with _ending_tidily():
            import_module(f"relevance_gpu.cli.commands.{command}").main(args[1:])
    except (InputError, OSError) as error:
        print(f"error: {hidden_in(str(error))}", file=sys.stderr)
        raise SystemExit(2) from None
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        print(f"error: {_out_of_memory(error)}", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    finally:
        log.removeHandler(handler)
