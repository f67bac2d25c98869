"""`relevance-gpu search`."""

import logging
from collections.abc import Sequence

from relevance_gpu.cli.arguments import output_folder, run_plain
from relevance_gpu.errors import InputError
from relevance_gpu.names import Names
from relevance_gpu.ops.outputs import require_own_files

log = logging.getLogger(__name__)


def search(
    runs: list[str],
    out: str,
    like: str | None = None,
    prompt: str | None = None,
    top: int = 100,
    encoder: str | None = None,
    gpus: int | None = None,
    seed: int = 0,
    keep: Names | None = None,
) -> None:
    """Find what is most like a picture, or like some words, in RUNS.

    RUNS is a folder that `triage` wrote, several of those, or a folder of them.

    Args:
        out: The folder for results.csv and search.html.
        like: An image of the thing to find.
        prompt: The thing to find, in words. The runs' encoder must read text, as clip does.
        top: How many objects to list.
        encoder: The runs' encoder, if they do not name it or its folder has moved.
        gpus: 0 embeds the query on the CPU. Left out: on a GPU if there is one.
        keep: people leaves them unblurred in search.html.
    """
    if (like is None) == (prompt is None):
        raise InputError("Give one of --like IMAGE and --prompt TEXT.")
    folder = output_folder(out)

    from relevance_gpu.pages.search import PAGE_FILE, SIGNATURES, Found, write_search
    from relevance_gpu.pipeline.embedding import Embedder
    from relevance_gpu.pipeline.hardware import Hardware, device_for
    from relevance_gpu.pipeline.search import Search
    from relevance_gpu.sharing.keep import Keep
    from relevance_gpu.store.run import RUN_FILE

    if (folder / RUN_FILE).exists():
        raise InputError(f"--out {out} holds a run and its results.csv. Give another folder.")
    require_own_files(folder, SIGNATURES, "search")
    kept, device = Keep.of(keep), device_for(gpus)
    engine = Search(runs, Embedder(encoder, None, Hardware.of(device, None), seed))
    if like is None:
        query, hits = str(prompt), engine.like_words(str(prompt), top)
    else:
        embedding, picture = engine.embed_picture(like)
        hits = engine.like(embedding, top)
    found = [Found(str(engine.folders[h.run]), h.object, h.similarity, h.item) for h in hits]
    write_search(folder, query if like is None else picture, found, len(engine), kept, device)
    log.info(
        "Wrote the best %d of %d to results.csv and %s in %s",
        len(hits),
        len(engine),
        PAGE_FILE,
        out,
    )


def main(args: Sequence[str]) -> None:
    run_plain("search", search, args, positional="runs", nargs="+")
