// The groups of thumbnails, and the selection that moves through them.

import { BUCKETS, isRelevant, LABELS } from "#pages/buckets.js";
import { arrange, button, byId, h, refill } from "#pages/dom.js";
import { exampleFigure, face, identity, isSettled, verdict, when } from "#pages/images.js";
import { number, plural } from "#pages/numbers.js";

class Tile {
  /** An answer that is on its way to the disk. */
  pending = null;

  constructor(page, image) {
    this.page = page;
    this.score = h("span.badge.score");
    this.frames = h("span.badge.frames");
    const enlarge = () => page.enlarge(this);
    this.node = h(
      "div.tile",
      { title: image.id },
      face(image, page.source("thumbnail", image)),
      this.score,
      image.name && h("span.badge.guess", {}, image.name),
      this.frames,
      image.similarity !== undefined && when(image) && h("span.badge.date", {}, when(image).slice(0, 10)),
    );
    // Except on a screenful, the buttons show only under the pointer. They are most of a tile's cost.
    const addButtons = () => {
      const zoom = button("", "⤢", null, enlarge, { title: "Enlarge (Space)", tabIndex: -1 });
      this.node.append(h("div.buttons", {}, zoom, page.answers?.tileButtons(this, image)));
    };
    if (page.screen?.active) addButtons();
    else this.node.addEventListener("pointerenter", addButtons, { once: true });
    this.node.onclick = ({ pointerType }) =>
      page.grid.selected === this || pointerType === "touch" ? enlarge() : page.grid.select(this, false);
  }

  /** Whether answers to other objects have moved it out of the bucket that it is shown in. */
  get moved() {
    const { bucket, leads } = this.image;
    const shown = BUCKETS.indexOf(this.page.view.tab);
    return shown >= 0 && !isSettled(this.image) && (bucket !== shown || !leads);
  }

  /** Whether it waits for an answer. */
  get open() {
    return this.pending === null && !this.image.of && !isSettled(this.image) && !this.moved;
  }

  draw(image = this.image) {
    this.image = image;
    const answer = image.named && image.answer < 0 ? 1 : image.answer;
    this.node.dataset.answer = this.pending === null ? answer : Number(this.pending);
    this.node.classList.toggle("moved", this.moved);
    this.node.classList.toggle("named", Boolean(image.named));
    const text = this.moved ? `→ ${image.leads ? LABELS[image.bucket].toLowerCase() : "another tile"}` : verdict(image);
    refill(this.score, this.pending === null ? text : "…");
    const frames = image.frames ?? 1; // a split or a join changes them
    Object.assign(this.frames, { hidden: frames === 1, title: plural(frames, "frame") });
    refill(this.frames, frames > 1 && `×${number(frames)}`);
  }
}

class Group {
  constructor(page, data) {
    this.page = page;
    this.heading = h("h2");
    this.buttons = h("div.buttons");
    this.body = h("div.tiles");
    this.node = h(
      "section.group",
      {},
      h("div.line", {}, this.heading, this.buttons),
      this.body,
      data.like && this.why(data),
    );
  }

  draw(data, tiles) {
    Object.assign(this, { data, tiles });
    for (const tile of tiles) tile.group = this;
    const { name, count } = data;
    const cut = tiles.length < count ? `, showing ${number(tiles.length)}` : "";
    const { unit, likely } = this.page.view;
    this.likely = likely?.[data.key] ?? data.names ?? [];
    const guess = this.likely.length ? ` · may be ${this.likely.join(", ")}` : "";
    refill(this.heading, name, h("small", {}, plural(count, unit) + cut + guess));
    refill(this.buttons, this.page.answers?.groupButtons(this));
    arrange(
      this.body,
      tiles.map(({ node }) => node),
    );
  }

  /** The known examples that explain the group. */
  why({ like, likeRelevant, nearest, closest, images }) {
    const { view } = this.page;
    const rejected = view.tab === "OOD_I" || images.every(({ answer }) => answer === 0);
    const chosen = isRelevant(BUCKETS.indexOf(view.tab)) ? likeRelevant : like;
    const examples = chosen.map((i) => view.examples[i]);
    const labels = [...new Set(examples.map(({ label }) => label))];
    const names = labels.join(", ") || nearest;
    const lead = rejected ? `Nearest known ${labels.length > 1 ? "classes" : "class"}: ` : "Resembles ";
    const distances = closest.map(([name, distance]) => `${name} (${distance.toFixed(2)})`).join(", ");
    return (
      names &&
      h(
        "div.why",
        {},
        h("p", {}, h("span.quiet", {}, lead), h("b", {}, names)),
        examples.map((example) => exampleFigure(this.page, example)),
        distances && h("p.quiet", { title: "Wasserstein distances" }, `Closest to ${distances}`),
      )
    );
  }
}

export class Grid {
  groups = [];
  tiles = [];
  selected = null;

  constructor(page) {
    this.page = page;
  }

  /** Draw these groups. One that has a `section` is drawn in that `Group`, and then all the tiles are kept. */
  draw(described) {
    const { page } = this;
    const old = described.some(({ section }) => section) ? this.tiles : [];
    const kept = new Map(old.map((tile) => [identity(tile.image), tile]));
    this.groups = described.map((data) => {
      const group = data.section ?? new Group(page, data);
      const tiles = data.images.map((image) => {
        const tile = kept.get(identity(image)) ?? new Tile(page, image);
        kept.delete(identity(image));
        tile.draw(image);
        return tile;
      });
      group.draw(data, tiles);
      return group;
    });
    this.tiles = this.groups.flatMap(({ tiles }) => tiles);
    arrange(
      byId("groups"),
      this.groups.map(({ node }) => node),
    );
  }

  find(image) {
    return image && this.tiles.find((tile) => identity(tile.image) === identity(image));
  }

  select(tile, scroll = true) {
    this.selected?.node.classList.remove("selected");
    this.selected = tile ?? null;
    tile?.node.classList.add("selected");
    if (scroll) tile?.node.scrollIntoView({ block: "nearest" });
    this.page.follow(this.selected);
  }

  step(by) {
    this.select(this.tiles[this.tiles.indexOf(this.selected) + by] ?? this.selected);
  }

  /** Go to the nearest tile in the row above or below. */
  stepRow(by) {
    const from = this.selected?.node.getBoundingClientRect();
    const cost = ({ node }) => {
      const { left, top } = node.getBoundingClientRect();
      const down = by * (top - from.top);
      return down > 1 ? 1e4 * down + Math.abs(left - from.left) : Infinity;
    };
    const costs = this.tiles.map(cost);
    const least = Math.min(...costs);
    if (least < Infinity) this.select(this.tiles[costs.indexOf(least)]);
  }

  stepGroup(by) {
    this.selectGroup(this.groups[this.groups.indexOf(this.selected?.group) + by]);
  }

  selectGroup(group) {
    group?.node.scrollIntoView({ block: "nearest" });
    if (group) this.select(group.tiles[0]);
  }
}
