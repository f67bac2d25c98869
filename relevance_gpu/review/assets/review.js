// The review: views come from the server, and answers go back to it.

import { BUCKETS } from "#pages/buckets.js";
import { button, byId, h, refill } from "#pages/dom.js";
import { complain } from "#pages/messages.js";
import { number } from "#pages/numbers.js";
import { firstTab, Page } from "#pages/page.js";
import { drawThreshold } from "#pages/threshold.js";
import { Answers } from "#review/answers.js";
import { Corrections } from "#review/corrections.js";
import { askExport } from "#review/forms.js";
import { groupsToHold, holdStill } from "#review/holding.js";
import { auditIntro, bucketIntro, drawFilters, FILTERED, FILTERS, searchIntro } from "#review/lists.js";
import { Screen } from "#review/screen.js";
import { Queue, request } from "#review/server.js";

const NEWS_MILLISECONDS = 3000;

class Review extends Page {
  queue = new Queue((isLatest, ask) => this.refresh(isLatest, ask));
  answers = new Answers(this);
  screen = new Screen(this);
  corrections = new Corrections(this);
  filters = true;
  hasOriginals = true;
  /** Whether the next view is of what is on show already, which must then stay where it is. */
  holding = false;
  /** Whether the last input was a key. The page scrolls after the selection only then. */
  usingKeys = false;

  constructor() {
    super();
    const { answers, grid } = this;
    // A key held down must not answer object after object.
    const once = (action) => (event) => event.repeat || action(event);
    const answer = (relevant) =>
      once(({ shiftKey }) =>
        shiftKey && !this.enlarged.open
          ? answers.answerGroup(grid.selected?.group, relevant)
          : answers.answerCurrent(relevant),
      );
    const words = h("input", { type: "search", id: "words", placeholder: "Search", ariaLabel: "Search by words" });
    this.keys.unshift(
      ...this.screen.keys,
      ["Y N", "This object is relevant, or is not", { y: answer(true), n: answer(false) }],
      ["Shift+Y Shift+N", "The same for all that is unanswered in its group", {}],
      [
        "C",
        "Name the group, or one object, as a known class",
        { c: () => answers.name(answers.current, this.enlarged.open ? null : grid.selected?.group) },
      ],
      ["U", "Undo", { u: once(() => this.undo()) }],
      ["M", "More like this object", { m: () => this.findLike(answers.current) }],
      ["/", "Search by words", { "/": () => words.select() }, ({ readsText }) => readsText],
      ["R", "Sort the page again, with any pictures that have arrived", { r: () => this.sort() }],
      [
        "Enter Esc",
        "Open a group, and leave it",
        {
          enter: () => this.open(grid.selected?.group),
          escape: () => "key" in this.query && this.go({ tab: this.view.tab }),
        },
      ],
      ["[ ]", "Previous or next page", { "[": () => this.turn(-1), "]": () => this.turn(1) }, ({ pages }) => pages > 1],
    );
    this.enlarged.keys.push([
      "D",
      "Draw a box round something that was missed, or correct an example's crop",
      { d: () => answers.toggleDrawing() },
    ]);
    this.enlarged.keys.push(...this.corrections.keys);
    setInterval(() => document.hidden || this.listen(), NEWS_MILLISECONDS);
    words.onkeydown = ({ key }) => {
      if (key === "Enter") this.search({ words: words.value });
      if (key === "Enter" || key === "Escape") words.blur();
    };
    byId("actions").prepend(
      words,
      button("", h("span.one-line", { id: "undo-words" }, "Undo"), "U", () => this.undo(), { id: "undo" }),
      button("", "Export", null, () => askExport(this.view.formats, this.filtered(), (body) => this.export(body)), {
        id: "export",
      }),
      button(".primary", "New pictures have arrived. Show them", null, () => this.sort(), {
        id: "arrivals",
        hidden: true,
      }),
    );
    const slider = byId("threshold");
    slider.oninput = () => drawThreshold(this.view, this.view.stops[slider.value], this.view.alertsAt[slider.value]);
    slider.onchange = () => this.setThreshold(this.view.stops[slider.value]);
    addEventListener(
      "keydown",
      ({ key }) => {
        this.usingKeys = true;
        answers.parked &&= ["y", "n", "shift"].includes(key.toLowerCase());
      },
      true,
    );
    addEventListener("pointerdown", () => (this.usingKeys = answers.parked = false), true);
    document.body.ariaBusy = "true";
  }

  source(kind, { row, of, medium, id, box }, part) {
    // A row's number is used again after an undo, so the address says which box is meant.
    const query = { ...(of && { of, id }), ...(box && { box }), ...(part && { window: part }) };
    return medium && `${kind}/${row}?${new URLSearchParams(query)}`;
  }

  surroundings({ row, of }) {
    return request(`object/${row}${of ? `?of=${of}` : ""}`).catch(({ message }) => {
      complain(message);
      return {};
    });
  }

  // Moving

  lasting() {
    return Object.fromEntries(Object.keys(FILTERS).map((name) => [name, this.query[name]]));
  }

  /** The filters that narrow the tab on show. */
  filtered() {
    return Object.fromEntries(
      Object.entries(FILTERED.includes(this.view.tab) ? this.lasting() : {}).filter(([, value]) => value),
    );
  }

  load() {
    this.sorting = true;
    this.queue.add();
  }

  /** Ask whether a watch has added to the run. Nothing moves until the operator says so. */
  async listen() {
    const { behind } = await request("news").catch(() => ({})); // the next change reports a lost server
    byId("arrivals").hidden = !behind;
  }

  sort() {
    if (!byId("arrivals").hidden) this.queue.send("arrivals", {});
    this.load();
  }

  /** Ask for the view of `query` and draw it, unless the operator has done more meanwhile. */
  async refresh(isLatest, ask = (query) => request(`view?${query}`)) {
    const stays = !this.sorting;
    const isRound = ["name", "ask", "audit"].includes(this.view?.tab); // the server holds those still
    const held = stays && !isRound ? groupsToHold(this.grid) : [];
    const rows = held.flatMap(({ tiles }) => tiles.filter(({ image }) => !image.of).map(({ image }) => image.row));
    const query = new URLSearchParams({ ...this.query, ...(rows.length && { held: rows }) });
    const view = await ask(query).catch((error) => {
      if (this.view) drawThreshold(this.view);
      throw error;
    });
    if (!isLatest()) return;
    if (!this.query.tab) {
      this.remember({ ...this.query, tab: firstTab(view.totals) });
      if (this.query.tab !== view.tab) return this.refresh(isLatest);
    }
    const sameRound = isRound && stays && view.groups[0]?.images.every((image) => this.grid.find(image));
    this.sorting = false;
    // A drawn box scores the run from the start, and so the clusters on show no longer exist.
    const kept = view.rows === this.view?.rows ? held : [];
    this.holding = kept.length > 0;
    const groups = holdStill(kept, view);
    if (sameRound) groups[0].section = this.grid.groups[0];
    this.show({ ...view, groups }, stays);
  }

  show(view, stays) {
    super.show(view, stays);
    if (this.screen.active) this.screen.draw();
    const { enlarged, grid, undone, drawn } = this;
    this.undone = this.drawn = null;
    if (grid.find(undone)) grid.select(grid.find(undone));
    this.answers.resume();
    const gone = !enlarged.image?.of && enlarged.image?.row >= view.rows; // its box was undone
    const image = drawn ?? (gone ? grid.selected?.image : (grid.find(enlarged.image)?.image ?? enlarged.image));
    if (enlarged.open) image ? enlarged.show(image) : enlarged.node.close();
    byId("arrivals").hidden = !view.behind;
    drawFilters(this);
    byId("words").hidden = !view.readsText;
    byId("words").value = this.query.words ?? "";
    byId("undo").title = view.undo ? `Undo ${view.undo.words}` : "There is nothing to undo";
    byId("undo-words").textContent = view.undo ? byId("undo").title : "Undo";
    byId("undo").disabled = !view.undo;
    const { page, pages } = view;
    refill(
      byId("pager"),
      pages > 1 && [
        button("", "Previous", "[", () => this.turn(-1), { disabled: page === 0 }),
        `Page ${number(page + 1)} of ${number(pages)}`,
        button("", "Next", "]", () => this.turn(1), { disabled: page === pages - 1 }),
      ],
    );
  }

  open(group) {
    if (group && "key" in group.data) this.go({ tab: this.view.tab, key: group.data.key });
  }

  turn(by) {
    const page = this.view.page + by;
    if (page >= 0 && page < this.view.pages) this.go({ ...this.query, page });
  }

  showCamera(camera) {
    this.go({ tab: "places", camera });
  }

  findLike(image) {
    if (image && image.of !== "examples") this.search({ like: image.row, of: image.of });
  }

  search(wanted) {
    this.go({ tab: "search", everywhere: this.query.everywhere, ...wanted });
  }

  // Changes other than answers

  setThreshold(threshold) {
    this.sorting = true;
    this.queue.send("threshold", { threshold });
  }

  /** The server takes in what a watch has added before it exports. */
  export(body) {
    this.sorting ||= !byId("arrivals").hidden;
    this.queue.send("export", body);
  }

  undo() {
    this.queue.send("undo", { seen: this.view.undo?.number }, (reply) => (this.undone = reply));
  }

  // Words

  lists() {
    const { audit, answered } = this.view;
    const missed = audit?.seen ? `Missed ${number(audit.low)}–${number(audit.high)}` : "When to stop";
    return [
      ["name", "Name them", "0"],
      ["ask", "Ask me next", "5"],
      ["audit", missed, "6"],
      ["answered", ["Answered", h("b.count", {}, number(answered))], "7"],
      ...super.lists(),
      ["search", "More like this"],
    ];
  }

  intro() {
    const { tab, groups } = this.view;
    if (BUCKETS.includes(tab)) return bucketIntro(this);
    if (tab === "name") return this.screen.intro();
    if (tab === "audit") return auditIntro(this);
    if (tab === "search") return searchIntro(this);
    if (tab === "ask")
      return groups.length ? "The answers to these would teach the model most." : "Nothing is left to ask.";
    if (tab === "answered") return groups.length ? "To change an answer, answer again." : "Nothing is answered yet.";
    return tab === "classes" && "Open an example to see the picture that it was cut from, and to correct its crop.";
  }
}

new Review();
