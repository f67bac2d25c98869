"""Weights from Hugging Face. What is on this machine is used without asking the network.

Left to themselves, the libraries check each file for a newer version. With no network they retry
for half a minute, and with one they may swap the weights under a fitted model.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock
from typing import TypeVar

from safetensors.torch import load_file
from torch import Tensor

Loaded = TypeVar("Loaded")

_TIMEOUT_SECONDS = 10
_loading = RLock()  # the offline switch is the whole process's


def local_folder(repository: str, *files: str) -> Path:
    """The folder on this machine that holds these `files` of a repository, one or more.

    Raises:
        OSError: A file was never downloaded, and cannot be now.
    """
    from huggingface_hub import hf_hub_download

    paths = cache_first(repository, lambda: [hf_hub_download(repository, file) for file in files])
    return Path(paths[0]).parents[files[0].count("/")]


def load_checkpoint(repository: str, file: str) -> dict[str, Tensor]:
    """The tensors of a safetensors `file`. Each is read from the disk only when it is used."""
    return load_file(local_folder(repository, file) / file)


def cache_first(repository: str | None, load: Callable[[], Loaded]) -> Loaded:
    """Call `load`, in which a library fetches what it needs of `repository`, offline if it can.

    Args:
        repository: None if the files are not on Hugging Face.
        load: It must raise if a file is missing. It is then called again, with the network.
    """
    from huggingface_hub import constants

    if not repository:
        return load()
    with _loading:
        if (Path(constants.HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}").exists():
            with suppress(Exception), _offline():  # each library has its own errors
                return load()
        _require_reachable(repository)
        return load()


@contextmanager
def _offline() -> Iterator[None]:
    from huggingface_hub import constants

    before, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = before


def _require_reachable(repository: str) -> None:
    """Fail at once, not after a minute of retries, if the hub does not answer."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(repository, "config.json")
    try:
        with suppress(errors.HfHubHTTPError):  # an answer: the library will explain it
            get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS)
    except Exception as error:  # the HTTP client, and so its errors, differs between releases
        raise ConnectionError(f"Hugging Face cannot be reached ({error})") from error
