"""The properties in an XMP packet, whichever of RDF's many layouts it uses."""

from contextlib import suppress
from html.parser import HTMLParser

_MOST = 1 << 20  # characters; Photoshop's lists of earlier documents can run to far more
_WRAPPERS = {"value", "li", "alt", "seq", "bag", "description"}  # RDF's, round a property's value


def properties(packet: bytes | str | None) -> dict[str, str]:
    """Each value, by its name in lower case without a prefix. Of two, the outer one counts."""
    text = packet.decode("latin-1") if isinstance(packet, bytes) else str(packet or "")
    reader = _Reader()
    with suppress(AssertionError):  # how the parser gives up on a damaged declaration
        text = text[:_MOST].replace("\0", "")  # all that UTF-16 adds to a number or a date
        reader.feed(text.replace("<![CDATA[", "").replace("]]>", ""))
    return {name: value for name, (_, value) in reader.found.items()}


class _Reader(HTMLParser):
    """An XML parser would refuse the undeclared prefixes and bare ampersands that cameras write."""

    def __init__(self) -> None:
        super().__init__()
        self.found: dict[str, tuple[int, str]] = {}
        self._open: list[str] = []  # for each open element, the property that it is or wraps

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._open.append(self._property(tag))
        for name, value in attrs:
            if not name.startswith("xml"):
                self._keep(self._property(name), len(self._open) + 1, value or "")

    def handle_endtag(self, tag: str) -> None:
        del self._open[-1:]

    def handle_data(self, data: str) -> None:
        if self._open:
            self._keep(self._open[-1], len(self._open), data)

    def _property(self, name: str) -> str:
        name = name.rpartition(":")[2]
        return self._open[-1] if name in _WRAPPERS and self._open else name

    def _keep(self, name: str, depth: int, value: str) -> None:
        if value.strip() and (name not in self.found or depth < self.found[name][0]):
            self.found[name] = depth, value.strip()
