// The map of likeness. Positions run from 0 to 1000.

import { BUCKETS, LABELS } from "#pages/buckets.js";
import { byId, fill, h } from "#pages/dom.js";
import { peek } from "#pages/messages.js";
import { number } from "#pages/numbers.js";

const MAP_REACH = 60;

export class LikenessMap {
  constructor(page) {
    this.page = page;
    const canvas = byId("map");
    canvas.onpointermove = (event) => this.hover(event);
    canvas.onpointerleave = (event) => peek(event);
    canvas.onclick = (event) => {
      const [{ map }, point] = [page.view, this.pointAt(event)];
      if (point !== undefined) page.go({ tab: BUCKETS[map.bucket[point]], key: map.group[point] });
    };
    addEventListener("resize", () => page.view && this.draw());
    const entry = (style, text) => h("li", {}, h("i", { style }), text);
    fill(
      byId("legend"),
      BUCKETS.map((name, i) => entry(`background: var(--${name})`, LABELS[i])),
      entry("background: var(--text); border-radius: 0", "A relevant class"),
      entry("border: 1.5px solid var(--text)", "The selected group"),
    );
  }

  /** The map is painted once for the next frame, however often it is asked for. */
  draw() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.paint());
  }

  paint() {
    const { map, tab } = this.page.view;
    const group = this.page.grid.selected?.group.data;
    byId("map-note").textContent = map.sampled ? `a sample of ${number(map.positions.length)}` : "alike is close";
    paintMap(byId("map"), map, (point) => map.group[point] === group?.key && BUCKETS[map.bucket[point]] === tab);
  }

  thumbnail(point) {
    return this.page.source("thumbnail", { row: this.page.view.map.rows[point], medium: "picture" });
  }

  hover(event) {
    const [{ map }, point] = [this.page.view, this.pointAt(event)];
    if (point === undefined) return peek(event);
    peekAt(event, { id: map.ids[point] }, this.thumbnail(point), LABELS[map.bucket[point]]);
  }

  /** The point nearest to the pointer. A report lacks the pictures of some. */
  pointAt({ target, offsetX, offsetY }) {
    const scale = 1000 / target.clientWidth;
    const near = this.page.view.map.positions
      .map(([x, y], point) => ({ point, away: Math.hypot(x - offsetX * scale, y - offsetY * scale) }))
      .filter(({ away }) => away < MAP_REACH)
      .sort((a, b) => a.away - b.away);
    return near[0]?.point;
  }
}

export function peekAt(event, { id }, src, caption) {
  const onerror = ({ target }) => (target.hidden = true);
  peek(event, src && h("img", { src, alt: "", onerror }), h("b", {}, id), h("span.quiet", {}, caption));
}

/** Draw the points, alerts on top, with those that `picked` accepts standing out. */
function paintMap(canvas, map, picked) {
  canvas.width = canvas.height = canvas.clientWidth * devicePixelRatio;
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  pen.scale(canvas.width / 1000, canvas.width / 1000);
  const radius = map.positions.length > 1000 ? 6 : 9;
  const dot = ([x, y], size) => {
    pen.beginPath();
    pen.arc(x, y, size, 0, 2 * Math.PI);
    pen.fill();
  };

  for (const chosen of [false, true]) {
    for (const bucket of [3, 2, 1, 0]) {
      pen.fillStyle = style.getPropertyValue(`--${BUCKETS[bucket]}`);
      pen.strokeStyle = style.color;
      pen.lineWidth = 3;
      pen.globalAlpha = chosen ? 1 : 0.6;
      map.positions.forEach((position, point) => {
        if (map.bucket[point] !== bucket || picked(point) !== chosen) return;
        dot(position, chosen ? radius + 3 : radius);
        if (chosen) pen.stroke();
      });
    }
  }
  labelClasses(pen, map.classes, style.color, getComputedStyle(canvas.parentNode).backgroundColor);
}

/** Name the relevant classes, leaving out any name that would cover an earlier one. */
function labelClasses(pen, classes, ink, paper) {
  Object.assign(pen, { globalAlpha: 1, fillStyle: ink, strokeStyle: paper, lineWidth: 10 });
  Object.assign(pen, { font: "600 40px system-ui, sans-serif", lineJoin: "round" });
  const taken = [];
  for (const [name, [x, y]] of classes) {
    const width = Math.min(pen.measureText(name).width, 500);
    const left = Math.min(Math.max(x - width / 2, 5), 995 - width);
    const base = y < 80 ? y + 58 : y - 28;
    const covers = (other) => Math.abs(other.base - base) < 44 && left < other.right && other.left < left + width;
    pen.strokeRect(x - 8, y - 8, 16, 16);
    pen.fillRect(x - 8, y - 8, 16, 16);
    if (taken.some(covers)) continue;
    taken.push({ left, right: left + width, base });
    pen.strokeText(name, left, base, width);
    pen.fillText(name, left, base, width);
  }
}
