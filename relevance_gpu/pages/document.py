"""The one HTML page that the report and the review share, with its styles and scripts inside.

The scripts are ES modules, in which `#pages/dom.js` names `relevance_gpu/pages/assets/dom.js`.
An import map of data: URLs carries them, so that the page is one file and needs no build.
"""

import base64
import hashlib
import json
import re
from importlib.resources import files
from string import Template

from relevance_gpu.pages.view import Json

_STYLES = ("page", "grid", "enlarged", "charts", "naming")
_IMPORT = re.compile(r'(?:from|import) "(#\w+/[\w-]+\.js)";')


def render(entry: str, data: Json | None = None) -> str:
    """The page that the module `entry` runs. Its policy bars other scripts and other hosts."""
    imports = json.dumps({"imports": _import_map(entry)}, indent=1)
    content = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return Template(_asset("#pages/page.html")).substitute(
        style="\n".join(_asset(f"#pages/{name}.css") for name in _STYLES),
        entry=entry,
        imports=imports,
        data=content,
        # Imports inherit the nonce. No name in the data can hold the data's own digest.
        nonce=hashlib.sha256((imports + content).encode()).hexdigest(),
    )


def _import_map(entry: str) -> dict[str, str]:
    """A data: URL for `entry`, and for each module that it needs."""
    urls, wanted = {}, [entry]
    while wanted:
        if (name := wanted.pop()) not in urls:
            code = f"{_asset(name)}//# sourceURL={name[1:]}"  # what a debugger calls it
            urls[name] = f"data:text/javascript;base64,{base64.b64encode(code.encode()).decode()}"
            wanted += _IMPORT.findall(code)
    return urls


def _asset(name: str) -> str:
    package, file = name.removeprefix("#").split("/")
    return (files(f"relevance_gpu.{package}") / "assets" / file).read_text("utf-8")
