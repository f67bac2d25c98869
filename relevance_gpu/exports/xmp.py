"""XMP sidecar files, which give a photo manager each file's classes as keywords."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from relevance_gpu.exports.finds import Find, Findings
from relevance_gpu.exports.options import Options
from relevance_gpu.exports.output import mirrored, new_folder, summary
from relevance_gpu.exports.pictures import require_any

_SPACES = {
    "xmlns:x": "adobe:ns:meta/",
    "xmlns:rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "xmlns:dc": "http://purl.org/dc/elements/1.1/",
    "xmlns:lr": "http://ns.adobe.com/lightroom/1.0/",
    "xmlns:digiKam": "http://www.digikam.org/ns/1.0/",
}
_NOT_IN_A_KEYWORD = re.compile(r"[|/\x00-\x1f]")


def write_xmp(findings: Findings, out: Path, options: Options) -> str:
    """digiKam looks for `IMG.JPG.xmp`, and Adobe's programs for `IMG.xmp`, so both are written."""
    files: dict[str, list[Find]] = defaultdict(list)
    records = [r for r in findings.found if not findings.pictures.is_replaced(r.item)]
    require_any(dict.fromkeys(record.item.id for record in records), findings.found)
    named = {(find.event, find.label) for r in findings.found for find in r.finds if find.named}
    for record in records:  # a name that was given to one frame is that of its whole event
        files[record.file] += [replace(f, named=(f.event, f.label) in named) for f in record.finds]
    sidecars: dict[Path, list[Find]] = defaultdict(list)
    for file, path in mirrored(files).items():
        for name in dict.fromkeys([f"{path.name}.xmp", f"{path.stem}.xmp"]):
            sidecars[path.with_name(name)] += files[file]
    with new_folder(out) as scratch:
        for path, finds in sidecars.items():
            (scratch / path).parent.mkdir(parents=True, exist_ok=True)
            _packet(finds).write(scratch / path, "utf-8", xml_declaration=True)
    return summary(records, out, len(findings.found) - len(records))


def _packet(finds: list[Find]) -> ElementTree.ElementTree:
    """The tree of keywords keeps what a person has named apart from what the model suggests."""
    tags = sorted(
        {
            ("Named" if find.named else "Suggested", _NOT_IN_A_KEYWORD.sub(" ", find.caption))
            for find in finds
        }
    )
    lists = {
        ("dc:subject", "rdf:Bag"): sorted({keyword for _, keyword in tags}),
        ("lr:hierarchicalSubject", "rdf:Bag"): ["|".join(tag) for tag in tags],
        ("digiKam:TagsList", "rdf:Seq"): ["/".join(tag) for tag in tags],
    }
    add, root = ElementTree.SubElement, ElementTree.Element("x:xmpmeta", _SPACES)
    about = add(add(root, "rdf:RDF"), "rdf:Description", {"rdf:about": ""})
    for (name, kind), values in lists.items():
        container = add(add(about, name), kind)
        for value in values:
            add(container, "rdf:li").text = value
    ElementTree.indent(root)
    return ElementTree.ElementTree(root)
