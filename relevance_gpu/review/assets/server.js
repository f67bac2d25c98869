// Talking to the review's server. Changes go one at a time, in the order that they were made.

import { clearError, complain, say } from "#pages/messages.js";

sessionStorage.window ??= crypto.randomUUID();
/** Tells this browser tab's changes from another's. It lasts through a reload. */
const WINDOW = sessionStorage.window;

const STOPPED = "The review has stopped. Start it again and open the address that it prints.";
/** The changes whose view the server can send while it is still saving them. */
const PREVIEWED = ["answer", "group"];

function stopped() {
  throw new Error(STOPPED);
}

async function respond(path, body) {
  const headers = { "Content-Type": "application/json", "X-Window": WINDOW };
  const options = { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) };
  const response = await fetch(path, options).catch(stopped);
  if (!response.ok) throw new Error((await response.json()).message);
  return response;
}

export async function request(path, body) {
  return (await respond(path, body)).json();
}

/** Each line of a reply's JSON, as it arrives. */
async function* linesOf(path, body) {
  const reader = (await respond(path, body)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let text = ""; ; ) {
    const { value, done } = await reader.read().catch(stopped);
    if (done) stopped();
    const lines = (text + value).split("\n");
    text = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

export class Queue {
  last = Promise.resolve();
  waiting = 0;
  unsaved = 0;

  /** `refresh(isLatest, ask)` draws the page again, once nothing else is waiting. */
  constructor(refresh) {
    this.refresh = refresh;
    addEventListener("beforeunload", (event) => this.unsaved && event.preventDefault());
  }

  /** Send a change, and give `settle` the reply, or nothing if it was not saved. */
  send(path, body, settle) {
    if (!this.waiting) clearError();
    this.unsaved += 1;
    this.add(async () => {
      const previewed = this.waiting === 1 && PREVIEWED.includes(path);
      const sending = previewed ? this.preview(path, body) : request(path, body);
      const reply = await sending.catch(({ message }) => complain(message));
      if (reply) say(reply.message, Math.max(4000, 100 * reply.message.length));
      this.unsaved -= 1;
      settle?.(reply);
      return previewed && reply;
    });
  }

  /** Send a change and draw its view. The reply comes once the change has been saved. */
  async preview(path, body) {
    let lines;
    await this.refresh(
      () => this.waiting === 1,
      async (query) => {
        lines = linesOf(`${path}/view?${query}`, body);
        return (await lines.next()).value;
      },
    );
    const { value } = await lines.next();
    if (!value.saved) throw new Error(value.message);
    return value;
  }

  /** `work` may say that it has drawn the page itself. */
  add(work) {
    this.waiting += 1;
    document.body.ariaBusy = "true";
    this.last = this.last
      .then(() => work?.())
      .then((drawn) => !drawn && this.waiting === 1 && this.refresh(() => this.waiting === 1))
      .catch(({ message }) => complain(message))
      .then(() => (document.body.ariaBusy = String(--this.waiting > 0)));
  }
}
