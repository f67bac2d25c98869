// The known classes: whether each matters, how many there are of it, and its examples.

import { h } from "#pages/dom.js";
import { exampleFigure } from "#pages/images.js";
import { number, plural } from "#pages/numbers.js";

export function drawClasses(page) {
  const { classes, examples, unit } = page.view;
  const examplesOf = Map.groupBy(Object.values(examples), ({ label }) => label);
  return classes.map((known) => {
    const { name, relevant, seen } = known;
    const shown = examplesOf.get(name) ?? [];
    const cut = shown.length < known.examples ? `, showing ${number(shown.length)}` : "";
    const counts = `${plural(known.examples, "example")}${cut} · ${plural(seen, unit)} in this run`;
    return h(
      "section.group.class",
      {},
      h(
        "div.line",
        {},
        h(
          "h2",
          {},
          name,
          h(relevant ? "span.tag.matters" : "span.tag", {}, relevant ? "matters" : "does not matter"),
          h("small", {}, counts),
        ),
        h("div.buttons", {}, page.answers?.classButtons(known)),
      ),
      h(
        "div.tiles",
        {},
        shown.map((example) => exampleFigure(page, example)),
      ),
    );
  });
}
