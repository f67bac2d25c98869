"""A stream's address, and how to name it without giving away its password."""

import re
from pathlib import Path

_SCHEME = r"[a-z][a-z0-9+.-]+://"  # of two letters or more, since C://footage is a folder
_ADDRESS = re.compile(rf"({_SCHEME})([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_IN_TEXT = re.compile(
    r"\b[a-z][a-z0-9+.-]+:[/\\]{1,2}"  # `Path` makes one slash of two
    r"(?:[^\s/@]*:(?:[^@/\n]|\n )*@\S*|\S+)"  # a password may hold spaces, where YAML breaks lines
    r"|(?<!\S)(?!\W*[a-z]:[/\\])[^\s:]+:\S+@\S+",  # no scheme, and no Windows drive either
    re.IGNORECASE,
)
_HIDDEN = "..."


def is_address(source: str) -> bool:
    return bool(_ADDRESS.match(source))


def is_stream(source: str) -> bool:
    """Whether `source` is an address, a camera's device or a named pipe."""
    return is_address(source) or Path(source).is_char_device() or Path(source).is_fifo()


def without_secrets(source: str) -> str:
    """Of an address, only the scheme, host and port: cameras take passwords in the path too."""
    if not (found := _ADDRESS.match(source)):
        return _HIDDEN if _IN_TEXT.search(source) else source  # an address, but mistyped
    scheme, authority, rest = found.groups()
    # With a later @, what looks like the host may be the start of a password that holds a slash.
    return scheme + (_HIDDEN if "@" in rest else authority.rpartition("@")[2])


def hidden_in(text: str) -> str:
    """`text`, with dots for all of each address that may be a secret."""

    def hidden(found: re.Match[str]) -> str:
        name = without_secrets(found[0])
        return name if name == found[0] or name.endswith(_HIDDEN) else f"{name}/{_HIDDEN}"

    return _IN_TEXT.sub(hidden, text)
