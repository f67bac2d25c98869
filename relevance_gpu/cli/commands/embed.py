"""`relevance-gpu embed`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from relevance_gpu.cli.command import Command
from relevance_gpu.errors import InputError
from relevance_gpu.ops.outputs import require_own

log = logging.getLogger(__name__)


def embed(command: Command, source: str, out: str) -> None:
    """Turn images, video or sound into a file of embeddings that any command takes as a source.

    Args:
        source: A folder, a CSV manifest, a video, a file of boxes, or a public data set's name.
        out: The .npz file to write.
    """
    path = Path(out).expanduser()
    if path.suffix.lower() != ".npz" or path.is_dir():
        raise InputError(f"--out is {out}. Give the name of a file that ends in .npz.")
    require_own(path, r"relevance_gpu\.npy", "a file that `embed` wrote")
    embedded = command.pipeline().embed(source)
    if command.writes:
        from relevance_gpu.data.embeddings import write_embeddings

        write_embeddings(path, embedded)
        log.info("Wrote %d × %d embeddings to %s", *embedded.embeddings.shape, out)


def main(args: Sequence[str]) -> None:
    Command("embed", embed, args).run()
