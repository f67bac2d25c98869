// Answering and naming: the buttons, and what is shown while a change is on its way.

import { BUCKETS, isRelevant } from "#pages/buckets.js";
import { button, present } from "#pages/dom.js";
import { say } from "#pages/messages.js";
import { number, plural } from "#pages/numbers.js";
import { askName } from "#review/forms.js";

/** A new group must have been on show this long before all of it can be answered at once. */
export const LOOK_MILLISECONDS = 700;

export class Answers {
  /** The time before which a group's answer is taken for a second press of the key. */
  notBefore = 0;
  /** Whether the selection had no open tile to go on to. `Y` and `N` then wait for one. */
  parked = false;

  constructor(page) {
    this.page = page;
    this.grid = page.grid;
  }

  /** The object that a key is about: the one in the enlarged view, or else the selected one. */
  get current() {
    const { enlarged, grid } = this.page;
    return enlarged.open ? enlarged.image : grid.selected?.image;
  }

  /** A key answers the next thing. To change an answer, a person has to go back to it. */
  answerCurrent(relevant) {
    if (this.parked) say("Nothing else is open here. To change an answer, select it first.");
    else this.answer(this.current, relevant);
  }

  /** Go on to a tile that has come since the selection was parked. */
  resume() {
    const next = this.parked && this.grid.tiles.find(({ open }) => open);
    if (!next) return;
    this.parked = false;
    this.grid.select(next, this.page.usingKeys);
  }

  answer(image, relevant) {
    if (!image || image.of) return;
    this.send("answer", { rows: [image.row], relevant }, this.tilesOf(image), relevant);
  }

  /** An object's tile, or that of its event if it is in one of the event's other frames. */
  tilesOf(image) {
    const { selected } = this.grid;
    const inEvent = selected?.image.event === image.event && selected.image.id !== image.id;
    return present([this.grid.find(image) ?? (inEvent && selected)]);
  }

  answerGroup(group, relevant) {
    if (!group || performance.now() < this.notBefore) return;
    const tiles = group.tiles.filter(({ open }) => open);
    if (!tiles.length && !group.data.unseen) return;
    this.notBefore = Infinity;
    this.send(...this.about(group, tiles, "answer", { relevant }), tiles, relevant);
    this.page.queue.last.then(() => (this.notBefore = performance.now() + LOOK_MILLISECONDS));
  }

  /** The request for a group: by its tiles' rows, unless it has more than those. */
  about({ data }, tiles, path, body) {
    if (!data.unseen) return [path, { ...body, rows: tiles.map(({ image }) => image.row) }];
    const { tab, revision } = this.page.view;
    const rowsOf = (some) => some.filter(({ image }) => !image.of).map(({ image }) => image.row);
    const shown = this.grid.tiles.flatMap(({ image }) => (image.of ? [] : [image.row, image.leader ?? image.row]));
    const which = { tab, revision, key: data.key, rows: rowsOf(tiles), shown: [...new Set(shown)] };
    return ["group", { ...body, ...this.page.lasting(), ...which }];
  }

  /** Ask for a class for `image`, or for its whole `group` if one is given. */
  name(image, group) {
    if (!image || image.of) return;
    const { classes, unit, tab } = this.page.view;
    const renames = tab === "answered";
    const tiles = group?.tiles.filter(({ image, moved }) => !image.of && !moved && (renames || !image.named)) ?? [];
    const count = tiles.length + (group?.data.unseen ?? 0);
    const bucket = group && BUCKETS.includes(tab) ? BUCKETS.indexOf(tab) : image.bucket;
    askName(
      classes,
      group?.likely ?? [],
      isRelevant(bucket),
      count > 1 && `All ${plural(count, unit)} ${renames ? "shown in" : "in"} this group`,
      (body, all) => {
        const one = ["name", { ...body, rows: [image.row] }];
        const named = all ? tiles.filter((tile) => tile.image.answer !== Number(!body.relevant)) : this.tilesOf(image);
        this.send(...(all ? this.about(group, tiles, "name", body) : one), named, true);
      },
    );
  }

  /** Mark `tiles` and move on at once, without waiting for the disk. A failure takes the marks off. */
  send(path, body, tiles, answer) {
    const mark = (pending) => {
      for (const tile of tiles) Object.assign(tile, { pending }).draw();
    };
    mark(answer);
    this.page.queue.send(path, body, (saved) => {
      if (saved && !body.name) for (const { image } of tiles) image.answer = Number(answer);
      mark(null);
    });
    if (!tiles.length) return;
    const rest = this.grid.tiles.slice(this.grid.tiles.indexOf(tiles[0]));
    const next = [...rest, ...this.grid.tiles].find(({ open }) => open);
    this.parked = !next;
    this.grid.select(next ?? tiles[0], this.page.usingKeys);
  }

  /** Ask for a box in the enlarged view, or stop asking. */
  toggleDrawing() {
    const { enlarged, queue } = this.page;
    const { image, stage } = enlarged;
    if (!stage.size || !this.canDraw(image)) return;
    const show = (reply) => (this.page.drawn = reply && { ...image, row: reply.row, box: null });
    const send = (box) => {
      if (image.of) queue.send("redraw", { example: image.row, box });
      else queue.send("draw", { rows: [image.row], box }, show);
      say("Saving the box…", 120_000); // the first has to wait for the encoder
    };
    enlarged.askForBox(!stage.onDrawn && send);
    if (stage.onDrawn) say("Drag a box round it.");
  }

  /** A model of whole pictures has no crop to correct. */
  canDraw({ of, medium, box }) {
    return medium === "picture" && (!of || (of === "examples" && Boolean(box || this.page.view.cropped)));
  }

  // Buttons

  tileButtons(tile, { of }) {
    if (this.page.screen.active) return this.page.screen.tileButtons(tile);
    const answer = (style, sign, title, relevant) =>
      button(style, sign, null, () => this.answer(tile.image, relevant), { title, tabIndex: -1 });
    return !of && [answer(".yes", "✓", "Relevant (Y)", true), answer(".no", "✕", "Irrelevant (N)", false)];
  }

  groupButtons(group) {
    const { page } = this;
    const { data, tiles } = group;
    if (tiles[0].image.of) return null;
    const chosen = () => (this.grid.selected?.group === group ? this.grid.selected : group.tiles[0]);
    const name = button("", "Name", "C", () => this.name(chosen().image, group));
    if (page.view.tab === "answered") return name;
    const open = tiles.filter(({ open }) => open).length + data.unseen;
    const answer = (style, word, key, relevant) =>
      button(style, `${word} to ${number(open)}`, key, () => this.answerGroup(group, relevant), {
        title: `All in this group that have no answer are ${relevant ? "relevant" : "irrelevant"}`,
        disabled: !open,
      });
    return [
      "key" in data &&
        page.view.key === null &&
        tiles.length < data.count &&
        button("", "Show all", "↵", () => page.open(group)),
      answer(".yes", "Yes", "⇧Y", true),
      answer(".no", "No", "⇧N", false),
      name,
    ];
  }

  enlargedButtons(image) {
    const answer = (style, label, key, relevant) =>
      button(style, label, key, () => this.answer(this.current, relevant), {
        ariaPressed: String(image.answer === Number(relevant)),
      });
    return [
      !image.of && [
        answer(".yes", "Relevant", "Y", true),
        answer(".no", "Irrelevant", "N", false),
        button("", "Name", "C", () => this.name(this.current)),
      ],
      image.of !== "examples" && button("", "More like this", "M", () => this.page.findLike(this.current)),
      this.canDraw(image) &&
        button(".wide", image.of ? "Correct the crop" : "Draw a missed box", "D", () => this.toggleDrawing(), {
          ariaPressed: String(Boolean(this.page.enlarged.stage.onDrawn)),
        }),
      this.page.corrections.buttons(image),
    ];
  }

  classButtons({ name, relevant, seen }) {
    const show = () => this.page.go({ tab: relevant ? "ID_R" : "ID_I", label: name });
    const flip = () => this.page.queue.send("class", { name, relevant: !relevant });
    return [
      button("", relevant ? "It does not matter" : "It matters", null, flip),
      button("", "Show in this run", null, show, { disabled: !seen }),
    ];
  }
}
