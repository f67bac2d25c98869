// Talking to the review's server. Changes go one at a time, in the order that they were made.

import { clearError, complain, say } from "#pages/messages.js";

sessionStorage.window ??= crypto.randomUUID();
/** Tells this browser tab's changes from another's. It lasts through a reload. */
const WINDOW = sessionStorage.window;

export async function request(path, body) {
  const headers = { "Content-Type": "application/json", "X-Window": WINDOW };
  const response = await fetch(path, { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) }).catch(
    () => {
      throw new Error("The review has stopped. Start it again and open the address that it prints.");
    },
  );
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.message);
  return reply;
}

export class Queue {
  last = Promise.resolve();
  waiting = 0;
  unsaved = 0;

  /** `refresh(isLatest)` draws the page again, once nothing else is waiting. */
  constructor(refresh) {
    this.refresh = refresh;
    addEventListener("beforeunload", (event) => this.unsaved && event.preventDefault());
  }

  /** Send a change, and give `settle` the reply, or nothing if it was not saved. */
  send(path, body, settle) {
    if (!this.waiting) clearError();
    this.unsaved += 1;
    this.add(async () => {
      const reply = await request(path, body).catch(({ message }) => complain(message));
      if (reply) say(reply.message, Math.max(4000, 100 * reply.message.length));
      this.unsaved -= 1;
      settle?.(reply);
    });
  }

  add(work) {
    this.waiting += 1;
    document.body.ariaBusy = "true";
    this.last = this.last
      .then(work)
      .then(() => this.waiting === 1 && this.refresh(() => this.waiting === 1))
      .catch(({ message }) => complain(message))
      .then(() => (document.body.ariaBusy = String(--this.waiting > 0)));
  }
}
