// Where and when: a timeline for each camera, and the finds on a plot of their positions.

import { BUCKETS, LABELS } from "#pages/buckets.js";
import { button, h, present } from "#pages/dom.js";
import { when } from "#pages/images.js";
import { peekAt } from "#pages/map.js";
import { peek } from "#pages/messages.js";
import { minutes, number, plural, sum } from "#pages/numbers.js";

const METRES_A_DEGREE = 111_320;
const DAY = 86_400;

export function drawPlaces(page, places) {
  const { cameras, cameraCount, finds, findCount, positions } = places;
  const { unit } = page.view;
  const notes = [
    `A dot is a relevant ${unit}: orange is new, and blue is known. Grey is every picture that was taken.`,
    finds.length < findCount && ` Showing the first ${number(finds.length)} of ${number(findCount)}.`,
    cameras.length < cameraCount && ` Showing the ${cameras.length} of ${number(cameraCount)} cameras with most finds.`,
  ];
  const timelines = cameras.map((camera) =>
    timeline(
      page,
      camera,
      finds.filter((find) => find.camera === camera.name && find.at !== null),
    ),
  );
  const placed = finds.filter(({ latitude, longitude }) => latitude !== undefined && longitude !== undefined);
  return [
    h(
      "section.panel.wide",
      {},
      h("h2", {}, "When"),
      h("p.quiet", {}, notes),
      timelines.length ? timelines : "These pictures have no times.",
    ),
    h(
      "section.panel.wide",
      {},
      h("h2", {}, "Where"),
      positions?.length
        ? positionPlot(page, positions, placed)
        : h(
            "p.quiet",
            {},
            positions
              ? "These pictures have no positions."
              : "This report leaves the positions out. The review shows them.",
          ),
    ),
  ];
}

/** A dot for these finds, at `x` and `y` percent. It shows the first, and opens it. */
function dot(page, [find, ...others], x, y) {
  const more = others.length && `and ${plural(others.length, "other")} here`;
  const caption = present([when(find), find.named || LABELS[find.bucket], more]).join(" · ");
  return button(".dot", others.length > 0 && number(others.length + 1), null, () => page.enlarged.show(find), {
    ariaLabel: find.id,
    style: `left: ${x}%; top: ${y}%; background: var(--${BUCKETS[find.bucket]})`,
    onpointermove: (event) => peekAt(event, find, page.source("thumbnail", find), caption),
    onpointerleave: (event) => peek(event),
  });
}

function timeline(page, { name, pictures, finds: count, dated, span: [start, end], bins }, finds) {
  const tallest = Math.max(...bins);
  const label = (at) => {
    if (!dated) return minutes(at);
    const text = new Date(1000 * at).toISOString().replace("T", " ");
    return text.slice(0, end - start > 10 * DAY ? 10 : end - start > 600 ? 16 : 19);
  };
  const at = (share) => start + share * (end - start);
  const bar = (size, i) =>
    h("div", {
      style: `height: ${size && 12 + (88 * size) / tallest}%`,
      title: `${plural(size, "picture")} from ${label(at(i / bins.length))}`,
    });
  // Finds that would hide each other are stacked, and those that do not fit share the top dot.
  const columns = Map.groupBy(finds, (find) => Math.round((80 * (find.at - start)) / (end - start)));
  const dots = [...columns.values()].map((column) =>
    present([[column[0]], [column[1]], [column[2]]]).map((find, level) =>
      dot(page, level < 2 ? [find] : column.slice(2), (100 * (find.at - start)) / (end - start), 84 - 30 * level),
    ),
  );
  const heading = page.filters ? button(".link", name, null, () => page.showCamera(name)) : name;
  return h(
    "div.timeline",
    {},
    h(
      "div.camera",
      {},
      h("b", {}, heading),
      h("small", {}, `${plural(count, "find")} in ${plural(pictures, "picture")}`),
    ),
    h(
      "div.track",
      {},
      h("div.dots", {}, dots),
      h("div.bins", {}, bins.map(bar)),
      h(
        "div.line.axis",
        {},
        [0, 0.5, 1].map((share) => h("small", {}, label(at(share)))),
      ),
    ),
  );
}

/** North is up, and a metre is as long across as down. */
function positionPlot(page, positions, finds) {
  const all = [...positions, ...finds.map(({ latitude, longitude }) => [latitude, longitude])];
  const [north, east] = positions[0];
  const wrapped = (degrees) => ((degrees + 540) % 360) - 180; // a survey may lie across 180°
  const metres = ([latitude, longitude]) => [
    wrapped(longitude - east) * Math.cos((north * Math.PI) / 180) * METRES_A_DEGREE,
    (latitude - north) * METRES_A_DEGREE,
  ];
  const ranges = [0, 1].map((axis) => all.map((place) => metres(place)[axis]));
  const [[west, far], [south, top]] = ranges.map((values) => [Math.min(...values), Math.max(...values)]);
  const width = 1.25 * Math.max(far - west, 2 * (top - south), 40); // the plot is twice as wide as high
  const percent = (place) => {
    const [x, y] = metres(place);
    return [50 + (100 * (x - (west + far) / 2)) / width, 50 - (200 * (y - (south + top) / 2)) / width];
  };
  const speck = (place) =>
    h("i", {
      style: percent(place)
        .map((at, i) => `${["left", "top"][i]}: ${at}%`)
        .join(";"),
    });
  const where = ({ latitude, longitude }) => percent([latitude, longitude]);
  const stacks = Map.groupBy(finds, (find) =>
    where(find)
      .map((at, i) => Math.round(at / (1.5 + 1.5 * i)))
      .join(),
  );
  const ruler = 10 ** Math.floor(Math.log10(width / 3));
  const centre = [
    north + (south + top) / 2 / METRES_A_DEGREE,
    wrapped(east + sum(positions.map((p) => wrapped(p[1] - east))) / positions.length),
  ];
  return h(
    "div.plot",
    {},
    positions.map(speck),
    [...stacks.values()].map((stack) => dot(page, stack, ...where(stack[0]))),
    h("small.north", {}, `↑ North · near ${centre.map((degrees) => degrees.toFixed(4)).join(", ")}`),
    h(
      "small.ruler",
      { style: `width: ${(100 * ruler) / width}%` },
      ruler < 1000 ? `${ruler} m` : `${number(ruler / 1000)} km`,
    ),
  );
}
