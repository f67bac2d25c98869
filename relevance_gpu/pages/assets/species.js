// Species by site, and activity by hour. Both count visits, which the exports call independent events.

import { h } from "#pages/dom.js";
import { number, plural, sum } from "#pages/numbers.js";

const TICKS = [0, 6, 12, 18, 24];

const label = ({ name, unnamed }) => (unnamed ? "new, not yet named" : name);
const colour = ({ unnamed }) => `--colour: var(--${unnamed ? "OOD_R" : "ID_R"})`;
const clock = (hour) => `${String(hour).padStart(2, "0")}:00`;
const panel = (id, title, ...content) => h("section.panel.wide", { id }, h("h2", {}, title), content);

export function drawSpecies({ fault, gap, resets, cameras, classes, whole }) {
  if (fault) return panel("sites", "Species by site", h("p.refusal", {}, fault));
  if (!classes.length) return null;
  const note = h(
    "p.quiet",
    {},
    `Visits of what is relevant. A class's events at one camera are one visit until a pause of ${gap} minutes. `,
    whole ? "The sites export has the same figures." : "These are the commonest. The sites export has them all.",
  );
  const doubt = (file) =>
    h(
      "p.refusal",
      {},
      `A camera's clock went back at ${file}, so these figures are in doubt. Give that file's true time in survey.yaml.`,
    );
  const timed = classes.filter(({ hours }) => sum(hours));
  return [
    panel("sites", "Species by site", note, resets.map(doubt), h("div.scrolls", {}, table(cameras, classes))),
    timed.length > 0 && panel("hours", "Activity by hour", h("div.days", {}, timed.map(day))),
  ];
}

/** A cell is darker the higher its rate, or its count where a camera's nights are not known. */
function table(cameras, classes) {
  const rated = cameras.every(({ nights }) => nights);
  const rate = (count, i) => count / (rated ? cameras[i].nights : 1);
  const highest = Math.max(...classes.flatMap(({ sites }) => sites.map(rate)));
  const cell = (each, i) => {
    const [count, { nights }] = [each.sites[i], cameras[i]];
    const style = `${colour(each)}; --share: ${Math.sqrt(rate(count, i) / highest)}`;
    const title = nights ? `${((100 * count) / nights).toFixed(1)} in 100 nights` : "";
    return h(count ? "td.seen" : "td.quiet", { style, title }, number(count));
  };
  const heading = (scope, text) => h("th", { scope }, text);
  const titles = ["Camera", "Nights", ...classes.map(label)].map((text) => heading("col", text));
  const row = ({ name, nights }, i) => {
    const cells = classes.map((each) => cell(each, i));
    return h("tr", {}, heading("row", name), h("td.quiet", {}, nights ? number(nights) : "–"), cells);
  };
  const totals = classes.map(({ total }) => h("td", {}, number(total)));
  return h(
    "table",
    {},
    h("thead", {}, h("tr", {}, titles)),
    h("tbody", {}, cameras.map(row)),
    cameras.length > 1 && h("tfoot", {}, h("tr", {}, heading("row", "All"), h("td"), totals)),
  );
}

/** A class's visits, by the hour at which they began. */
function day(each) {
  const tallest = Math.max(...each.hours);
  const bar = (count, hour) =>
    h("div", { style: `height: ${(100 * count) / tallest}%`, title: `${plural(count, "visit")} from ${clock(hour)}` });
  const ticks = TICKS.map((hour) => h("small", {}, clock(hour)));
  return h(
    "figure.day",
    { style: colour(each) },
    h("figcaption.line", {}, h("b", {}, label(each)), h("small", {}, plural(sum(each.hours), "visit"))),
    h("div.bins", {}, each.hours.map(bar)),
    h("div.line", {}, ticks),
  );
}
