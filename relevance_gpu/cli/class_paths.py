"""Building what a `class_path` on the command line or in a config names.

Only the user's own flags and configs come here. Nothing that a model or a run holds ever does.
"""

from functools import partial, update_wrapper
from pkgutil import resolve_name
from typing import Any

from jsonargparse import Namespace

from relevance_gpu.errors import InputError


def built(value: Any) -> Any:
    """`value`, with each `{class_path, init_args}` in it replaced by that object or function."""
    if isinstance(value, Namespace):
        value = value.as_dict()
    if not isinstance(value, dict):
        return value
    value = {key: built(each) for key, each in value.items()}
    if "class_path" not in value:
        return value
    path, arguments = str(value["class_path"]), value.get("init_args") or {}
    try:
        found = resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import {path}: {error}. Install its package, or add its folder to PYTHONPATH."
        ) from error
    if not isinstance(found, type):
        return update_wrapper(partial(found, **arguments), found) if arguments else found
    try:
        return found(**arguments, **value.get("dict_kwargs", {}))
    except TypeError as error:
        raise InputError(f"{path} does not take those init_args: {error}.") from error
