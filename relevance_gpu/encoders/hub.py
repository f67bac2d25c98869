"""Failing at once, not after a minute of retries, when weights cannot be downloaded."""

from contextlib import suppress
from pathlib import Path

_TIMEOUT_SECONDS = 10


def require_reachable(repository: str | None) -> None:
    """Raise ConnectionError if `repository` was never downloaded and the hub does not answer."""
    from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_url

    if not repository:
        return
    if (Path(constants.HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}").exists():
        return
    url = hf_hub_url(repository, "config.json")
    try:
        with suppress(errors.HfHubHTTPError):  # an answer: the library will explain it
            get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS)
    except Exception as error:  # the HTTP client, and so its errors, differs between releases
        raise ConnectionError(f"Hugging Face cannot be reached ({error})") from error
