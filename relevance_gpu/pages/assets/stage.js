// A picture that can be zoomed and panned, with boxes on it. Boxes are in the picture's pixels.

import { fill, h, refill } from "#pages/dom.js";
import { clamp } from "#pages/numbers.js";

const MOST_ZOOM = 12; // screen pixels to one of the picture's
const LEAST_BOX = 6; // screen pixels: a shorter drag is a slip

export class Stage {
  /** The part of the picture that is on show, which is all of it but for a mosaic, and its size. */
  window = null;
  size = null;
  /** Screen pixels to a pixel of the picture, and where the window's corner is on the stage. */
  scale = 1;
  left = 0;
  top = 0;
  pointers = new Map();
  /** Called with the box that is dragged next, while a person is asked to draw one. */
  onDrawn = null;

  constructor() {
    this.picture = h("img.whole", { draggable: false, onerror: () => this.fail() });
    this.detail = h("img.detail", { draggable: false, hidden: true });
    this.boxes = h("div.boxes");
    this.band = h("div.box.band", { hidden: true });
    this.layer = h("div.layer", { hidden: true }, this.picture, this.detail, this.boxes, this.band);
    this.notice = h("div.notice");
    this.node = h("div.stage", {}, this.notice, this.layer);
    Object.assign(this.node, {
      onpointerdown: (event) => this.press(event),
      onpointermove: (event) => this.drag(event),
      onpointerup: (event) => this.release(event),
      onpointercancel: (event) => this.release(event),
      ondblclick: (event) => (this.zoomed ? this.fit() : this.zoom(3, this.place(event))),
    });
    this.node.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        this.zoom(Math.exp(-clamp(event.deltaY, -100, 100) / (event.ctrlKey ? 100 : 300)), this.place(event));
      },
      { passive: false },
    );
    new ResizeObserver(() => this.size && this.moveTo(this.zoomed ? this.scale : 0)).observe(this.node);
  }

  /** Show something other than a picture. */
  clear(...content) {
    this.window = this.size = null;
    this.layer.hidden = true;
    refill(this.notice, content);
  }

  fail(reason) {
    this.clear(`The picture cannot be read. ${reason ?? "Its file may have been moved."}`);
  }

  /** `source(part)` is the address of a part of the window, or of all of it. */
  show(source, window, alt) {
    const resized = String(window) !== String(this.window);
    Object.assign(this, { source, window, size: [window[2] - window[0], window[3] - window[1]] });
    fill(this.notice);
    this.layer.hidden = false;
    if (this.picture.getAttribute("src") !== source()) {
      Object.assign(this.picture, { src: source(), alt });
      this.detail.hidden = true;
    }
    this.moveTo(resized ? 0 : this.scale);
  }

  /** A box of the picture, measured from the window's corner. */
  inWindow(box) {
    return box.map((side, i) => side - this.window[i % 2]);
  }

  /** Put `node` over `box`. */
  cover(node, box) {
    const [left, top, right, bottom] = this.inWindow(box);
    const [x, y] = this.size.map((side) => (pixels) => `${(100 * pixels) / side}%`);
    Object.assign(node.style, { left: x(left), top: y(top), width: x(right - left), height: y(bottom - top) });
    return node;
  }

  get fitted() {
    const { clientWidth, clientHeight } = this.node;
    return Math.min(clientWidth / this.size[0], clientHeight / this.size[1], MOST_ZOOM);
  }

  fit() {
    if (this.size) this.moveTo(0);
  }

  zoom(factor, [x, y] = [this.node.clientWidth / 2, this.node.clientHeight / 2]) {
    if (!this.size) return;
    const by = clamp(this.scale * factor, this.fitted, MOST_ZOOM) / this.scale;
    this.moveTo(this.scale * by, x - (x - this.left) * by, y - (y - this.top) * by);
  }

  zoomTo(box) {
    const [left, top, right, bottom] = this.inWindow(box);
    const { clientWidth: width, clientHeight: height } = this.node;
    const filling = Math.min(width / (right - left), height / (bottom - top));
    const scale = clamp(0.6 * filling, this.fitted, MOST_ZOOM / 2);
    this.moveTo(scale, (width - scale * (left + right)) / 2, (height - scale * (top + bottom)) / 2);
  }

  /** The picture is never smaller than the stage allows, nor pushed off it. */
  moveTo(scale, left = this.left, top = this.top) {
    this.scale = Math.max(scale, this.fitted);
    this.zoomed = this.scale > 1.001 * this.fitted;
    const [width, height] = this.size.map((side) => side * this.scale);
    const within = (offset, spare) => (spare > 0 ? spare / 2 : clamp(offset, spare, 0));
    this.left = within(left, this.node.clientWidth - width);
    this.top = within(top, this.node.clientHeight - height);
    this.layer.style.cssText = `left: ${this.left}px; top: ${this.top}px; width: ${width}px; height: ${height}px`;
    this.node.classList.toggle("zoomed", this.zoomed);
    clearTimeout(this.sharpening);
    if (this.zoomed) this.sharpening = setTimeout(() => this.sharpen(), 250);
  }

  /** Once the view rests, lay the part in view over it in the file's own resolution. */
  sharpen() {
    const { source, size, node } = this;
    if (!size || this.picture.naturalWidth >= size[0]) return;
    const part = [...this.pixel([0, 0]), ...this.pixel([node.clientWidth, node.clientHeight])];
    const src = source(part);
    if (src === source()) return;
    const onload = () => {
      if (this.picture.getAttribute("src") !== source() || !this.size) return;
      Object.assign(this.cover(this.detail, part), { src, hidden: false });
    };
    h("img", { src, onload });
  }

  /** Where a pointer is on the stage. */
  place({ clientX, clientY }) {
    const { left, top } = this.node.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  /** The picture's pixel at a place on the stage, or the nearest one. */
  pixel([x, y]) {
    const along = (offset, i) => this.window[i] + clamp(Math.round(offset / this.scale), 0, this.size[i]);
    return [x - this.left, y - this.top].map(along);
  }

  askForBox(onDrawn) {
    this.onDrawn = onDrawn;
    this.band.hidden = true;
    this.node.classList.toggle("drawing", Boolean(onDrawn));
  }

  press(event) {
    if (!this.size || event.button) return;
    this.start = this.place(event);
    this.pointers.set(event.pointerId, this.start);
  }

  drag(event) {
    const before = this.pointers.get(event.pointerId);
    if (!before || !this.size) return;
    const now = this.place(event);
    const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    if (apart(now, this.start) < 3) return; // still a click, which a box may want
    this.node.setPointerCapture(event.pointerId);
    const other = [...this.pointers].find(([id]) => id !== event.pointerId)?.[1];
    this.pointers.set(event.pointerId, now);
    if (other) this.zoom(apart(now, other) / apart(before, other), other);
    else if (this.onDrawn) this.cover(this.band, this.dragged(now)).hidden = false;
    else this.moveTo(this.scale, this.left + now[0] - before[0], this.top + now[1] - before[1]);
  }

  release(event) {
    const drawn = this.pointers.delete(event.pointerId) && !this.band.hidden;
    this.band.hidden = true;
    if (!drawn || event.type === "pointercancel") return;
    const box = this.dragged(this.place(event));
    if (Math.min(box[2] - box[0], box[3] - box[1]) * this.scale >= LEAST_BOX) this.onDrawn(box);
  }

  dragged(to) {
    const [[x0, y0], [x1, y1]] = [this.start, to].map((place) => this.pixel(place));
    return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
  }
}
