// The enlarged view: an object in its whole frame, beside the others there, above its event.

import { BUCKETS, isRelevant } from "#pages/buckets.js";
import { button, byId, fill, h, present, refill } from "#pages/dom.js";
import { details, face, identity, verdict, when } from "#pages/images.js";
import { raiseStatus } from "#pages/messages.js";
import { Stage } from "#pages/stage.js";

const FRAME_MILLISECONDS = 350;

export class Enlarged {
  /** The object on show, which answers belong to. */
  image = null;
  /** The event's frames, each as its object. */
  frames = [];
  /** All that the page last found round an object. */
  around = null;
  /** Whether to zoom in on each object that is shown. */
  close = false;
  playing = null;

  constructor(page) {
    this.page = page;
    this.stage = new Stage();
    this.node = byId("enlarged");
    [this.title, this.tools, this.strip] = [h("h2"), h("div.buttons.tools"), h("div.strip")];
    [this.crop, this.buttons, this.facts] = [h("div.crop"), h("div.actions"), h("div.facts")];
    this.node.append(
      h(
        "div.line.bar",
        {},
        this.title,
        this.tools,
        button(".close", "✕", null, () => this.node.close(), { ariaLabel: "Close", title: "Close (Esc)" }),
      ),
      this.stage.node,
      this.strip,
      h("div.side", {}, this.crop, this.buttons, this.facts),
    );
    this.node.addEventListener("close", () => !this.open && this.stop());
    this.node.oncancel = (event) => {
      if (this.stage.onDrawn) event.preventDefault();
      this.askForBox(null);
    };
    const { stage } = this;
    const boxed = ({ hasBoxes }) => hasBoxes;
    this.keys = [
      ["Z", "Zoom in on the object, or out again", { z: () => this.toggleZoom() }, boxed],
      [
        "+ −",
        "Zoom, as do the wheel and a pinch; drag to pan",
        { "+": () => stage.zoom(1.5), "=": () => stage.zoom(1.5), "-": () => stage.zoom(1 / 1.5) },
        (view) => page.hasOriginals || boxed(view),
      ],
      [
        ", . P",
        "Step through the event's frames, or play them",
        { ",": () => this.stepFrame(-1), ".": () => this.stepFrame(1), p: () => this.play(!this.playing) },
        ({ unit }) => page.hasOriginals && unit === "event",
      ],
      ["O", "Go to the next object in the frame", { o: () => this.stepObject() }, boxed],
      ["B", "Brighten the picture", { b: () => this.toggle("bright") }],
      ["H", "Hide the boxes", { h: () => this.toggle("bare") }, boxed],
    ];
  }

  get open() {
    return this.node.open;
  }

  /** Show `image` at once, and then whatever the page finds round it. */
  async show(image) {
    const same = this.open && identity(image) === identity(this.image);
    const inEvent = this.open && this.frames.some((frame) => identity(frame) === identity(image));
    const inPicture = this.open && image.id === this.image.id && image.of === this.image.of;
    this.image = image;
    if (!this.open) {
      this.node.showModal();
      this.node.focus();
      raiseStatus();
    }
    if (!same) this.askForBox(null);
    if (!inEvent) {
      this.play(false);
      this.frames = [];
    }
    if (!inPicture) this.objects = [image];
    if (!inPicture && !inEvent) {
      this.stage.clear();
      this.around = null;
    }
    // Another object of a mosaic is in another window of it, which is not known yet.
    this.draw(inPicture && !same ? null : this.stage.window, !same);
    if (this.playing) return;

    const asked = this.page.surroundings(image);
    this.asked = asked;
    const found = await asked;
    if (asked !== this.asked || this.playing || !this.open) return;
    this.image = { ...image, ...(found.image && { box: undefined, ...found.image }) };
    this.around = found;
    this.objects = found.objects ?? [this.image];
    this.frames = found.frames ?? [];
    this.draw(found.window, !same);
    if (!found.window && image.medium === "picture" && this.page.source("frame", image)) this.stage.fail(found.missing);
    else if (!found.window) {
      const note =
        image.medium === "picture" &&
        h("p.quiet", {}, "The report holds only this thumbnail. The review shows the whole picture.");
      this.stage.clear(face(image, this.page.source("thumbnail", image)), note);
    }
  }

  stop() {
    this.play(false);
    this.askForBox(null);
    this.stage.clear();
    fill(this.crop); // which ends a sound
  }

  draw(window, changed) {
    const { image, page, stage } = this;
    this.title.textContent = image.id;
    const sound = image.medium === "sound" && page.source("sound", image);
    const thumbnail = image.box && page.source("thumbnail", image);
    refill(
      this.crop,
      sound ? h("audio", { src: sound, controls: true, autoplay: true }) : thumbnail && face(image, thumbnail),
    );
    refill(this.facts, details(image));
    this.drawButtons();
    this.drawStrip();
    if (!window) return;
    stage.show((part) => page.source("frame", image, part), window, image.id);
    const boxed = this.objects.filter(({ box }) => box);
    const area = ({ box: [left, top, right, bottom] }) => (right - left) * (bottom - top);
    fill(
      stage.boxes,
      this.around?.zones?.map((zone) => stage.cover(h("div.box.zone"), zone)),
      boxed.toSorted((a, b) => area(b) - area(a)).map((object) => this.box(object)),
    );
    if (changed && this.close) image.box ? stage.zoomTo(image.box) : stage.fit();
  }

  box(object) {
    const current = identity(object) === identity(this.image);
    const notable = current || isRelevant(object.bucket) || object.answer >= 0;
    const node = h(
      current ? "div.box.current" : notable ? "div.box" : "div.box.faint",
      { onclick: () => current || this.stage.onDrawn || this.show(object) },
      verdict(object) && h("span", {}, present([!object.named && object.name, verdict(object)]).join(" ")),
    );
    node.style.setProperty("--colour", `var(--${BUCKETS[object.bucket] ?? "ID_R"})`);
    return this.stage.cover(node, object.box);
  }

  drawButtons() {
    const { grid } = this.page;
    const place = grid.tiles.indexOf(grid.selected);
    const toggle = (label, key, on, action) => button("", label, key, action, { ariaPressed: String(on) });
    const has = (name) => this.node.classList.contains(name);
    refill(
      this.tools,
      this.image.box && toggle("Zoom in", "Z", this.close, () => this.toggleZoom()),
      toggle("Brighten", "B", has("bright"), () => this.toggle("bright")),
      this.image.box && toggle("Hide boxes", "H", has("bare"), () => this.toggle("bare")),
      place >= 0 && [
        button(".repeats", "←", null, () => grid.step(-1), { ariaLabel: "Previous", disabled: place === 0 }),
        button(".repeats", "→", null, () => grid.step(1), {
          ariaLabel: "Next",
          disabled: place === grid.tiles.length - 1,
        }),
      ],
    );
    refill(this.buttons, this.page.answers?.enlargedButtons(this.image));
  }

  drawStrip() {
    const { frames, page } = this;
    const node = (frame) => {
      const src = page.source("thumbnail", frame);
      const title = when(frame) ?? frame.id;
      return button(".frame", face(frame, src), null, () => this.pick(frame.row), { title, value: frame.row });
    };
    const rows = frames.map(({ row }) => row).join();
    if (rows !== this.stripRows) {
      this.stripRows = rows;
      this.player = button(".play", "", null, () => this.play(!this.playing), { title: "Play or pause (P)" });
      fill(this.strip, frames.length > 1 && [this.player, h("div.frames", {}, frames.map(node))]);
    }
    this.player.textContent = this.playing ? "Pause" : "Play";
    this.strip.querySelectorAll(".frame").forEach((frame, i) => {
      frame.ariaCurrent = String(frames[i].row === this.image.row);
      frame.dataset.answer = frames[i].answer;
    });
    this.strip.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  toggle(name) {
    this.node.classList.toggle(name);
    this.drawButtons();
  }

  toggleZoom() {
    if (!this.stage.size) return;
    this.close = !this.stage.zoomed && Boolean(this.image.box);
    this.close ? this.stage.zoomTo(this.image.box) : this.stage.fit();
    this.drawButtons();
  }

  /** Let the next drag draw a box, and give it to `onDrawn`. Null takes that back. */
  askForBox(onDrawn) {
    if (onDrawn) this.play(false);
    const once = (box) => {
      this.askForBox(null);
      onDrawn(box);
    };
    this.stage.askForBox(onDrawn && once);
    if (this.image) this.drawButtons();
  }

  stepObject() {
    const place = this.objects.findIndex((object) => identity(object) === identity(this.image));
    this.show(this.objects[(place + 1) % this.objects.length]);
  }

  pick(row) {
    this.play(false);
    this.show(this.frames.find((frame) => frame.row === row));
  }

  frameAfter(by) {
    const place = this.frames.findIndex(({ row }) => row === this.image.row);
    return this.frames.at((place + by) % this.frames.length);
  }

  stepFrame(by) {
    if (this.frames.length > 1) this.pick(this.frameAfter(by).row);
  }

  /** Each frame is loaded before it is shown, so that a box is never drawn on another's picture. */
  async play(on) {
    if (Boolean(this.playing) === on || (on && this.frames.length < 2)) return;
    const turn = on ? {} : null;
    this.playing = turn;
    this.drawStrip();
    while (turn && turn === this.playing) {
      const next = this.frameAfter(1);
      const loaded = h("img", { src: this.page.source("frame", next) })
        .decode()
        .catch(() => {});
      await Promise.all([loaded, new Promise((done) => setTimeout(done, FRAME_MILLISECONDS))]);
      if (turn === this.playing) this.show(next);
    }
  }
}
