// What lies over the page: dialogs, the status line and the peek beside the pointer.

import { button, byId, fill, h, refill } from "#pages/dom.js";
import { clamp } from "#pages/numbers.js";

export function openDialog(title, ...content) {
  const dialog = byId("dialog");
  const close = button(".close", "✕", null, () => dialog.close(), { ariaLabel: "Close" });
  fill(dialog, h("div.sheet", {}, h("div.line", {}, h("h2", {}, title), close), content));
  if (!dialog.open) dialog.showModal();
  raiseStatus();
}

/** A modal dialog covers the whole page, so the message lives inside whichever is on top. */
export function raiseStatus() {
  const top = [byId("dialog"), byId("enlarged")].find(({ open }) => open);
  (top ?? document.body).append(statusLine);
}

const statusLine = byId("status");
let statusTimer;

export function say(text, milliseconds = 4000) {
  if (statusLine.className === "error") return; // good news must not hide it
  statusLine.textContent = text;
  clearTimeout(statusTimer);
  statusTimer = setTimeout(() => fill(statusLine), milliseconds);
}

/** Show an error until `clearError`. */
export function complain(text) {
  clearTimeout(statusTimer);
  statusLine.className = "error";
  fill(statusLine, text, button(".close", "✕", null, clearError, { ariaLabel: "Dismiss" }));
}

export function clearError() {
  if (statusLine.className !== "error") return;
  statusLine.className = "";
  fill(statusLine);
}

/** Show `content` beside the pointer, or hide it if there is none. */
export function peek(event, ...content) {
  const node = byId("peek");
  refill(node, ...content);
  node.hidden = !node.firstChild;
  if (node.hidden) return;
  const left = event.clientX + 16 + node.offsetWidth < innerWidth ? 16 : -16 - node.offsetWidth;
  node.style.left = `${Math.max(4, event.clientX + left)}px`;
  node.style.top = `${clamp(event.clientY - 40, 4, innerHeight - node.offsetHeight - 4)}px`;
}

for (const dialog of document.querySelectorAll("dialog")) dialog.addEventListener("close", raiseStatus);
byId("dialog").onpointerdown = ({ target, currentTarget }) => target === currentTarget && target.close();
