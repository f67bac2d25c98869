"""The second model: it gives each object a meaning, which a vocabulary turns into a name."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from relevance_gpu.data.records import EncoderSettings, Item, Objects
from relevance_gpu.encoders import NAMER, Encoder, require_same
from relevance_gpu.errors import InputError
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.pipeline.options import NO_NAMER
from relevance_gpu.pipeline.readers import ObjectReader, PictureReader
from relevance_gpu.store.cache import Cache, digest_of
from relevance_gpu.vocabulary.tree import things
from relevance_gpu.vocabulary.vocabulary import TextEncoder, Vocabulary

log = logging.getLogger(__name__)

Encode = Callable[[Encoder, list[Item], PictureReader, str], Objects]
"""As `EmbeddableFrames.encode`."""

_PHRASES_AT_ONCE = 128


def new_vocabulary(embedder: Embedder, looks: EncoderSettings = None) -> Vocabulary | None:
    """The names of a new model whose looks come from the encoder `looks`, if it is to have any.

    They are read by the namer that the user named. Otherwise an encoder that was named reads them
    itself if it can, and the default encoder has the default namer beside it.
    """
    if embedder.namer_name == NO_NAMER or embedder.takes_sound(looks):
        return None
    if name := embedder.namer_name or (None if embedder.name or looks else NAMER):
        namer = embedder.namer_for({"name": name})
        if not namer.reads_text:
            raise InputError(f"--namer {name} cannot read text. Give clip, or a model like it.")
    elif not (namer := embedder.encoder_for(looks)).reads_text:
        return None
    return Vocabulary.of(things(), partial(embed_text, namer), namer.settings)


def text_encoder(embedder: Embedder, words: Vocabulary) -> TextEncoder:
    """Embeds text as `words` was embedded. Its model is loaded only when it is called."""
    return lambda phrases: embed_text(embedder.namer_for(words.encoder), phrases)


def embed_text(encoder: Encoder, phrases: Sequence[str]) -> Tensor:
    """`encoder.embed_text` on the CPU, by way of the cache. Phrases of one length go together."""
    cache, keys = Cache(encoder.settings | {"of": "text"}), {p: digest_of(p) for p in phrases}
    rows = cache.get([*keys.values()])
    missing = sorted((phrase for phrase, key in keys.items() if key not in rows), key=len)
    if len(missing) > _PHRASES_AT_ONCE:
        log.info("%s is reading the vocabulary. The cache keeps it for next time.", encoder.name)
    for start in range(0, len(missing), _PHRASES_AT_ONCE):
        some = missing[start : start + _PHRASES_AT_ONCE]
        with torch.no_grad():
            found = encoder.embed_text(some).float().cpu().numpy()
        cache.put(new := {keys[p]: row.tobytes() for p, row in zip(some, found, strict=True)})
        rows |= new
    joined = bytearray().join(rows[keys[phrase]] for phrase in phrases)
    return torch.frombuffer(joined, dtype=torch.float32).view(len(phrases), -1)


def with_meaning(
    objects: Objects,
    words: Vocabulary | None,
    embedder: Embedder,
    encode: Encode | None,
    shown: list[Item] | None = None,
) -> Objects:
    """`objects` as a model with these `words` takes them. An empty picture's meaning is zero.

    Args:
        objects: They may bring a meaning, from a file of embeddings.
        words: None if the model has no names.
        embedder: Loads the namer.
        encode: Runs it on the objects. None if their pictures are not at hand.
        shown: For each object, what the namer is shown, if not the object itself.
    """
    if words is None:
        return replace(objects, meaning=None, vocabulary=None)
    namer = words.encoder or {}
    if objects.vocabulary is not None:
        if namer and objects.vocabulary.encoder:
            require_same(namer, objects.vocabulary.encoder, "The file's meaning")
        meaning = objects.meaning
    elif _are_one(objects.encoder, namer):
        meaning = objects.looks
    elif encode is None:
        raise InputError(
            f"The model names things with {namer.get('name')}, and these embeddings lack its part. "
            "Make them with `embed` and the same flags as `fit`, or fit with --namer off."
        )
    else:
        meaning = _embedded(objects, shown or objects.items, embedder.namer_for(namer), encode)
    return replace(objects, meaning=meaning, vocabulary=words)


def _are_one(encoder: EncoderSettings, namer: dict) -> bool:
    keys = ("weights", "size") if "weights" in (encoder or {}) else ("name",)
    return encoder is not None and all(encoder[key] == namer.get(key) for key in keys)


def _embedded(objects: Objects, shown: list[Item], namer: Encoder, encode: Encode) -> Tensor:
    """Each object is cut from its picture as it was for its looks."""
    wanted = [None if own.empty else item for own, item in zip(objects.items, shown, strict=True)]
    once = {(item.id, item.box): item for item in wanted if item}.values()
    cut = [item for item in once if item.box and objects.setting is not None]
    whole = [item for item in once if not (item.box and objects.setting is not None)]
    parts = [
        encode(namer, items, reader(namer.size or 0), "Naming objects")
        for items, reader in ((cut, ObjectReader), (whole, PictureReader))
        if items
    ]
    rows = torch.cat([objects.looks.new_zeros(1, namer.dimension), *(p.looks for p in parts)])
    read = (item for part in parts for item in part.items)
    places = {(item.id, item.box): place for place, item in enumerate(read, 1)}
    return rows[[places.get((item.id, item.box), 0) if item else 0 for item in wanted]]
