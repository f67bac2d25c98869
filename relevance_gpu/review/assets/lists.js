// What stands above the review's thumbnails: the filters, and each tab's own words.

import { BUCKETS, isUnknown } from "#pages/buckets.js";
import { button, byId, h, present, refill } from "#pages/dom.js";
import { face } from "#pages/images.js";
import { number, plural } from "#pages/numbers.js";
import { openForm } from "#review/forms.js";

export const FILTERS = { camera: "All cameras", day: "All days", label: "All classes" };
export const FILTERED = [...BUCKETS, "name", "answered", "places"];

export function drawFilters(page) {
  const { view, query } = page;
  const applies = FILTERED.includes(view.tab);
  const choices = { camera: view.cameras, day: view.days, label: view.classes.map(({ name }) => name) };
  const select = ([name, all]) => {
    const values = [...new Set(present([choices[name], query[name]]))];
    const onchange = ({ target }) => {
      target.blur();
      page.go({ tab: page.view.tab, [name]: target.value });
    };
    const option = (value, text = value) => h("option", { value, defaultSelected: value === query[name] }, text);
    const properties = { id: `filter-${name}`, ariaLabel: all, disabled: !applies, onchange };
    return (
      (values.length > 1 || query[name]) &&
      h(
        query[name] ? "select.set" : "select",
        properties,
        option("", all),
        values.map((value) => option(value)),
      )
    );
  };
  refill(byId("filters"), Object.entries(FILTERS).map(select));
}

export function bucketIntro(page) {
  const { tab, key, total, open, groupCount, unit } = page.view;
  if (key !== null) return button(".link", "← All groups", "Esc", () => page.go({ tab }));
  const filtered = Object.values(page.lasting()).some(Boolean);
  const held = page.grid.groups.length && page.holding;
  if (!total && !held) return `Nothing is in this bucket at this threshold${filtered ? ", with these filters" : ""}.`;
  const left = open ? `${number(open)} to answer.` : "All are answered: press 6 to check what was missed.";
  return h(
    "div.line",
    {},
    h(
      "span.one-line",
      {},
      `${plural(total, unit)} in ${plural(groupCount, "group")}, the most relevant first. ${left}`,
    ),
    h(
      "div.buttons",
      {},
      button(".link", "Sort again", "R", () => page.sort(), { id: "sort", disabled: !page.holding }),
      isUnknown(BUCKETS.indexOf(tab)) &&
        page.view.readsText &&
        !page.view.hasNames &&
        button(".link", "Guess names", null, () => page.queue.send("guess", {})),
    ),
  );
}

export function auditIntro(page) {
  const { audit, unit } = page.view;
  const begin = () => page.queue.send("audit", {});
  if (!audit) {
    return h(
      "div.panel",
      {},
      h("h2", {}, "What did the threshold miss?"),
      h("p", {}, `Answer a random sample of the ${unit}s below it, and stop when the estimate is good enough.`),
      button(".primary", "Begin an audit", null, begin, { id: "begin-audit" }),
    );
  }
  const { population, seen, found, missed, low, high } = audit;
  const range = `between ${number(low)} and ${number(high)}`;
  const estimate = !population
    ? "Nothing unanswered lies below the threshold"
    : !seen
      ? "Mark the relevant ones with Y, then the rest with Shift+N"
      : low === high
        ? `Missed: exactly ${number(low)}`
        : found
          ? `Missed: about ${number(Math.round(missed))}, ${range} at 95% confidence`
          : `Missed: at most ${number(high)}, at 95% confidence`;
  const again = () =>
    openForm(
      "Begin the audit again?",
      "Begin again",
      begin,
      h(
        "p",
        {},
        "This draws a new sample, and the present estimate is lost. Undo does not bring it back. Your answers stay.",
      ),
    );
  return h(
    "div.panel",
    {},
    h("h2.one-line", { id: "verdict", title: estimate }, estimate),
    h(
      "p",
      {},
      `You have checked ${number(seen)} of the ${number(population)} that lay below the threshold ` +
        `when the audit began, and found ${number(found)} relevant. You may stop at any time.`,
    ),
    button("", "Begin again…", null, again, { id: "begin-audit" }),
  );
}

export function searchIntro(page) {
  const { search, groups } = page.view;
  const { like, refusal, others, everywhere, fixed, leftOut } = search;
  const { words } = page.query;
  const widen = () => page.go({ ...page.query, everywhere: everywhere ? null : 1 });
  const scope = everywhere ? "Search this run only" : `Also search the ${plural(others, "other run")} beside this one`;
  const heading = like ? `Most like ${like.id}` : words ? `Most like “${words}”` : "More like this";
  const hint =
    like || words
      ? !groups.length && "Nothing else is in the runs that were searched."
      : `Select any object and press M${page.view.readsText ? ", or type words in the search box" : ""}.`;
  return h(
    "div.panel.query",
    {},
    like &&
      h("figure.example", { onclick: () => page.enlarged.show(like) }, face(like, page.source("thumbnail", like))),
    h(
      "div",
      {},
      h("h2", {}, heading),
      refusal ? h("p.refusal", {}, refusal) : hint && h("p", {}, hint),
      leftOut?.map((reason) => h("p.quiet", {}, reason)),
      others > 0 &&
        !fixed &&
        !like?.of &&
        button(".link", scope, null, widen, { id: "scope", value: JSON.stringify(page.query) }),
    ),
  );
}
