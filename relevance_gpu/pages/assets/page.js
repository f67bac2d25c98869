// What the report and the review have in common: the frame of the page, its address and its keys.

import { BUCKETS, LABELS } from "#pages/buckets.js";
import { drawClasses } from "#pages/classes.js";
import { button, byId, definitions, fill, h, present, refill } from "#pages/dom.js";
import { Enlarged } from "#pages/enlarged.js";
import { Grid } from "#pages/grid.js";
import { details } from "#pages/images.js";
import { LikenessMap } from "#pages/map.js";
import { openDialog, peek } from "#pages/messages.js";
import { number, plural, sum } from "#pages/numbers.js";
import { drawPlaces } from "#pages/places.js";
import { drawSpecies } from "#pages/species.js";
import { drawThreshold } from "#pages/threshold.js";

/** The bucket to open on: the alerts, unless only known objects are relevant. */
export const firstTab = ({ OOD_R, ID_R }) => (ID_R && !OOD_R ? "ID_R" : "OOD_R");

/**
 * The page. What it shows is named by `query`, which is kept in the address. A subclass supplies:
 *   load()                         find the view of `query`, and `show` it
 *   setThreshold(value)            null is the run's own
 *   source(kind, image, window)    the address of a thumbnail, frame or sound, if there is one
 *   surroundings(image)            a promise of its picture's window and objects, and its frames
 *   lasting()                      the part of `query` that carries over to another tab
 *   intro()                        the line above the groups
 */
export class Page {
  view = null;
  query = {};
  grid = new Grid(this);
  enlarged = new Enlarged(this);
  map = new LikenessMap(this);
  /** Rows of [keys, what they do, { key: action }, whether a view has use for them], for the keyboard and the help. */
  keys = [
    [
      "← → ↑ ↓",
      "Move between thumbnails",
      {
        arrowleft: () => this.grid.step(-1),
        arrowright: () => this.grid.step(1),
        arrowup: () => this.grid.stepRow(-1),
        arrowdown: () => this.grid.stepRow(1),
      },
    ],
    ["J K", "Next or previous group", { j: () => this.grid.stepGroup(1), k: () => this.grid.stepGroup(-1) }],
    [
      "Space",
      "Show the whole frame, and close it",
      { " ": () => (this.enlarged.open ? this.enlarged.node.close() : this.enlarge(this.grid.selected)) },
    ],
    ["1 2 3 4", "Show a bucket", Object.fromEntries(BUCKETS.map((tab, i) => [i + 1, () => this.go({ tab })]))],
    ["?", "These keys", { "?": () => this.help() }],
  ];

  constructor() {
    addEventListener("keydown", (event) => this.press(event));
    addEventListener("popstate", () => this.arrive());
    addEventListener("pageshow", () => this.arrive());
    byId("threshold").onpointerup = ({ target }) => target.blur();
    byId("reset").onclick = () => this.setThreshold(null);
    byId("actions").append(button(".keys", "Keys", "?", () => this.help()));
  }

  press(event) {
    const { key, target } = event;
    const typing = target.matches("select, input:not([type=range])");
    const taken =
      (target.matches("input") && key.startsWith("Arrow")) ||
      (target.matches("button, audio") && [" ", "Enter"].includes(key));
    const covered = byId("dialog").open || (this.enlarged.open && key === "Escape");
    if (typing || taken || covered || !this.view || event.ctrlKey || event.metaKey || event.altKey) return;
    const rows = this.working(this.enlarged.open ? [...this.enlarged.keys, ...this.keys] : this.keys);
    const list = this.lists().find((each) => each[2] === key);
    const action = list ? () => this.go({ tab: list[0] }) : rows.map((row) => row[2][key.toLowerCase()]).find(Boolean);
    if (!action) return;
    event.preventDefault();
    action(event);
  }

  working(keys) {
    return keys.filter(([, , , applies]) => !applies || applies(this.view));
  }

  help() {
    const [keys, inFrame] = [this.keys, this.enlarged.keys].map((rows) => definitions(this.working(rows)));
    openDialog("Keys", keys, h("h2", {}, "In the whole frame"), inFrame);
  }

  // The address

  /** Show what the address names: after loading the page, and after Back or Forward. */
  arrive() {
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    this.query = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    this.load();
  }

  /** Show another view. What `lasting` gives carries over to it. */
  go(query) {
    this.enlarged.node.close();
    this.remember({ ...this.lasting(), ...query }, "pushState");
    this.load();
  }

  remember(query, how = "replaceState") {
    const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
    const address = new URLSearchParams(given);
    this.query = Object.fromEntries(address);
    if (location.hash !== `#${address}`) history[how](null, "", `#${address}`);
  }

  // Drawing

  /** Draw `view`. If it `stays` where the last was, so do the scrolling and the selection. */
  show(view, stays = false) {
    const selected = stays && this.grid.selected?.image;
    this.view = view;
    document.body.dataset.tab = view.tab;
    peek();
    this.drawHeading();
    this.drawTabs();
    drawThreshold(view);
    refill(byId("intro"), this.intro());
    fill(
      byId("panels"),
      view.tab === "classes"
        ? drawClasses(this)
        : view.tab === "places" && [drawSpecies(view.species), drawPlaces(this, view.places)],
    );
    this.grid.draw(view.groups);
    if (!stays) scrollTo(0, 0);
    const { tiles } = this.grid;
    this.grid.select(this.grid.find(selected) || (tiles.find(({ open }) => open) ?? tiles[0]), false);
    this.map.draw();
  }

  /** The selection has moved to `tile`, or has been drawn again. */
  follow(tile) {
    const [before, now] = [this.followed, tile];
    this.followed = tile;
    refill(byId("details"), tile && details(tile.image));
    if (before?.group !== now?.group) this.map.draw();
    if (!this.enlarged.open || before === now) return;
    if (now) this.enlarged.show(now.image);
    else this.enlarged.node.close();
  }

  enlarge(tile) {
    if (!tile) return;
    this.grid.select(tile, false);
    this.enlarged.show(tile.image);
  }

  drawHeading() {
    const { title, counts, relevant, skipped, hidden, unit } = this.view;
    const more = relevant.length > 8 ? ` and ${relevant.length - 8} more` : "";
    document.title = `${title} · relevance-gpu`;
    byId("title").textContent = title;
    byId("subtitle").textContent = present([
      plural(sum(Object.values(counts)), "image"),
      unit === "event" && "an event is one thing, through all the frames that show it",
      skipped && `${number(skipped)} unreadable (see skipped.csv)`,
      relevant.length && `relevant: ${relevant.slice(0, 8).join(", ")}${more}`,
      hidden,
    ]).join(" · ");
  }

  drawTabs() {
    const { totals, unit } = this.view;
    const tab = (style, name, label, key, properties) =>
      button(style, label, key, () => this.go({ tab: name }), {
        id: `tab-${name}`,
        ariaCurrent: String(name === this.view.tab),
        ...properties,
      });
    refill(
      byId("tabs"),
      BUCKETS.map((name, i) =>
        tab(
          ".tab",
          name,
          [
            h(
              "span.line",
              {},
              h("span", {}, h("strong", {}, number(totals[name])), ` ${unit}${totals[name] === 1 ? "" : "s"}`),
              h("kbd", {}, String(i + 1)),
            ),
            h("small", {}, LABELS[i], h("span.code", {}, ` · ${name}`)),
          ],
          null,
          { style: `--colour: var(--${name})` },
        ),
      ),
    );
    refill(
      byId("lists"),
      this.lists().map(([name, label, key]) => tab(".list", name, label, key)),
    );
  }

  /** The tabs other than the buckets, as [tab, label, key]. */
  lists() {
    return [["classes", "Classes", "8"], ...(this.view.hasPlaces ? [["places", "Where and when", "9"]] : [])];
  }
}
