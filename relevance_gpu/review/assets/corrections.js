// Correcting the enlarged object's event, its count, or what its camera ignores.

import { button, byId, h } from "#pages/dom.js";
import { face, when } from "#pages/images.js";
import { openDialog, say } from "#pages/messages.js";
import { openForm } from "#review/forms.js";

export class Corrections {
  constructor(page) {
    this.page = page;
    const ours = (action) => () => this.image.of || action();
    this.keys = [
      ["T", "Count the individuals in this event", { t: ours(() => this.count()) }],
      ["S", "Split the event, so that a new one begins with this frame", { s: ours(() => this.split()) }],
      ["G", "Join this event to one before or after it", { g: ours(() => this.join()) }],
      ["I", "Draw a zone that this camera is to ignore", { i: ours(() => this.toggleZone()) }],
    ];
  }

  get image() {
    return this.page.enlarged.image;
  }

  /** What the server has said of the enlarged object, once it has. */
  get around() {
    const { around } = this.page.enlarged;
    return around?.image?.row === this.image.row ? around : {};
  }

  /** The enlarged view stays on its object, whatever becomes of that object's thumbnail. */
  send(path, body, ...others) {
    const { image, page } = this;
    page.queue.send(path, { ...body, rows: [image.row, ...others] }, () => (page.drawn = image));
  }

  count() {
    const limits = { min: 1, max: 100_000, required: true };
    const count = h("input", { type: "number", ariaLabel: "Count", value: this.around.count || "", ...limits });
    const note = h("p", {}, "The most of its class that were seen at once. It overrules the boxes in this event.");
    openForm("How many?", "Save", () => this.send("count", { count: count.valueAsNumber }), count, note);
    count.focus();
    count.select();
  }

  split() {
    this.send("split", {});
  }

  join() {
    const { neighbours = [] } = this.around;
    const offer = (other) => {
      const join = () => {
        byId("dialog").close();
        this.send("join", {}, other.row);
      };
      const label = [face(other, this.page.source("thumbnail", other)), h("small", {}, when(other) ?? other.id)];
      return button(".neighbour", label, null, join, { title: other.id });
    };
    if (neighbours.length) openDialog("Which is the same thing?", h("div.neighbours", {}, neighbours.map(offer)));
    else say("This camera has no other event that could be the same thing.");
  }

  toggleZone() {
    const { enlarged } = this.page;
    if (!enlarged.stage.size || !this.image.box) return;
    enlarged.askForBox(!enlarged.stage.onDrawn && ((box) => this.send("zone", { box })));
    if (enlarged.stage.onDrawn) say("Drag a box over what this camera is to ignore.");
  }

  buttons({ of, box, medium }) {
    const { count, frames = [], neighbours = [] } = this.around;
    const isLater = frames.findIndex(({ row }) => row === this.image.row) > 0;
    return (
      !of && [
        button("", count ? `Count: ${count}` : "Count", "T", () => this.count()),
        button("", "Ignore a zone", "I", () => this.toggleZone(), { disabled: !box || medium !== "picture" }),
        button("", "Split here", "S", () => this.split(), { disabled: !isLater }),
        button("", "Join to…", "G", () => this.join(), { disabled: !neighbours.length }),
      ]
    );
  }
}
