// The review: views come from the server, and answers go back to it in the order they were given.

const LISTS = { ask: "Ask me next", audit: "When to stop", answered: "Answered" };

async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(path, body && { ...post, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The review has stopped. Start it again and open the address that it prints.");
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.message);
  return reply;
}

class Review extends Page {
  query = { tab: "OOD_R", page: 0 };
  queue = Promise.resolve();
  waiting = 0;
  /** Whether the last thing sent was an answer. */
  answering = false;
  /** The first image of each answer, so that undoing one can go back to it. */
  trail = [];
  undone = null;

  constructor() {
    super();
    // A key held down must not answer image after image.
    const once = (action) => (event) => event.repeat || action(event);
    const answer = (relevant) => once(({ shiftKey }) => {
      if (!this.selected) return;
      shiftKey ? this.answerGroup(this.selected.group, relevant) : this.answer(this.selected, relevant);
    });
    this.keys.unshift(
      ["Y N", "This image is relevant, or is not", { y: answer(true), n: answer(false) }],
      ["Shift+Y Shift+N", "The same for all that is unanswered in its group", {}],
      ["C", "Name the group as a known class", { c: () => this.askName(this.selected?.group) }],
      ["U", "Undo", { u: once(() => this.undo()) }],
      ["Enter Esc", "Open a group, and leave it", {
        enter: () => this.open(this.selected?.group),
        escape: () => "key" in this.query && this.go({ tab: this.query.tab }),
      }],
      ["[ ]", "Previous or next page", { "[": () => this.turn(-1), "]": () => this.turn(1) }],
      ["5 6 7", Object.values(LISTS).join(", "),
        Object.fromEntries(Object.keys(LISTS).map((tab, i) => [i + 5, () => this.go({ tab })]))],
    );
    byId("actions").prepend(
      button("", "Undo", "U", () => this.undo(), { id: "undo" }),
      button("", "Export alerts", null, () => this.send("export", {}), { id: "export" }),
    );
    const slider = byId("threshold");
    slider.oninput = () =>
      this.drawThreshold(slider.valueAsNumber, this.view.alertsAt[Math.round(100 * slider.value)]);
    slider.onchange = () => this.setThreshold(slider.valueAsNumber);
    addEventListener("beforeunload", (event) => this.waiting && event.preventDefault());
    this.send();
  }

  /** Queue a change, if there is one. The view is drawn again once nothing else is waiting. */
  send(path, body) {
    const report = (error) => {
      this.answering = false; // what was marked on screen may not have been saved
      this.say(error.message, "error");
    };
    this.waiting += 1;
    this.answering = ["answer", "group"].includes(path);
    document.body.ariaBusy = "true";
    this.queue = this.queue.then(async () => {
      if (path) await request(path, body).then(({ message }) => this.say(message), report);
      if (this.waiting === 1) {
        const view = await request(`view?${new URLSearchParams(this.query)}`).catch(report);
        if (view && this.waiting === 1) this.show(view);
      }
      this.waiting -= 1;
      document.body.ariaBusy = String(this.waiting > 0);
    });
  }

  thumbnail({ row, medium }) {
    return medium && `thumbnail/${row}`;
  }

  large(image) {
    const { row, medium, id } = image;
    if (medium === "picture") return h("img", { src: `picture/${row}`, alt: id });
    return medium && [super.large(image), h("audio", { src: `sound/${row}`, controls: true, autoplay: true })];
  }

  // Moving

  go(query) {
    this.query = { page: 0, ...query };
    this.send();
  }

  open(group) {
    if (group && "key" in group) this.go({ tab: this.view.tab, key: group.key });
  }

  turn(by) {
    const page = this.view.page + by;
    if (page >= 0 && page < this.view.pages) this.go({ ...this.query, page });
  }

  setThreshold(threshold) {
    this.send("threshold", { threshold });
  }

  /** Stay in the same group if it has more to answer. */
  successor(before) {
    const open = this.tiles.filter(({ image }) => image.answer < 0);
    return open.find(({ group }) => group.name === before?.group.name) ?? open[0] ?? this.tiles[0];
  }

  // Answering

  answer(tile, relevant) {
    this.mark([tile], relevant);
    this.send("answer", { rows: [tile.image.row], relevant });
  }

  /** `name` also makes the group a known class. */
  answerGroup(group, relevant, name) {
    const tiles = this.tiles.filter((tile) => tile.group === group && tile.image.answer < 0);
    const { tab, revision } = this.view;
    if ("key" in group) this.send("group", { tab, revision, key: group.key, relevant, name });
    else if (tiles.length) this.send("answer", { rows: tiles.map(({ image }) => image.row), relevant });
    this.mark(tiles, relevant);
  }

  /** Show an answer and move on at once, without waiting for the new ranking. */
  mark(tiles, relevant) {
    for (const { image, node } of tiles) {
      node.dataset.answer = image.answer = Number(relevant);
      fill(node.querySelector(".score"), "…");
    }
    if (!tiles.length) return;
    this.trail.push(tiles[0].image.row);
    const rest = this.tiles.slice(this.tiles.indexOf(tiles[0]));
    this.select(rest.find(({ image }) => image.answer < 0) ?? tiles[0]);
  }

  undo() {
    this.undone = this.trail.pop();
    this.send("undo", {});
  }

  askName(group) {
    if (!group || !("key" in group)) return;
    const name = h("input", { type: "text", required: true, maxLength: 100, pattern: ".*\\S.*", ariaLabel: "Name" });
    const relevant = h("input", { type: "checkbox", checked: isRelevant(BUCKETS.indexOf(this.view.tab)) });
    const onsubmit = () => this.answerGroup(group, relevant.checked, name.value);
    this.dialog("naming", h("form", { method: "dialog", onsubmit },
      h("h2", {}, `Name ${plural(group.count, "image")} as a known class`),
      name,
      h("label", {}, relevant, " This class is relevant"),
      h("div.buttons", {}, h("button", {}, "Save"), button("", "Cancel", null, () => byId("dialog").close())),
    ));
    name.focus();
  }

  // Drawing

  /** Every other group is ranked afresh, but the images under the operator's eyes stay put. */
  holdStill(view) {
    const before = this.selected?.group;
    const after = view.groups.find(({ name }) => name === before?.name);
    if (!after || !("key" in after)) return;
    const fresh = new Map(after.images.map((image) => [image.row, image]));
    const held = before.images.map((image) => fresh.get(image.row) ?? (image.answer >= 0 && image));
    before.images.forEach(({ row }) => fresh.delete(row));
    after.images = present([held, [...fresh.values()]]);
  }

  show(view) {
    if (!this.view && firstTab(view.counts) !== view.tab) this.go({ tab: firstTab(view.counts) });
    if (this.answering) this.holdStill(view);
    if (view.page !== this.view?.page || view.key !== this.view?.key) {
      if (view.key === this.view?.key) this.selected = null;
      scrollTo(0, 0);
    }
    document.body.dataset.tab = view.tab;
    super.show(view);
    const undone = this.tiles.find(({ image }) => image.row === this.undone);
    if (undone || this.answering) this.select(undone ?? this.selected);
    this.undone = null;
    const { page, pages } = view;
    fill(byId("pager"), pages > 1 && [
      button("", "Previous", "[", () => this.turn(-1), { disabled: page === 0 }),
      `Page ${number(page + 1)} of ${number(pages)}`,
      button("", "Next", "]", () => this.turn(1), { disabled: page === pages - 1 }),
    ]);
  }

  tabs() {
    const { audit, answered } = this.view;
    const missed = audit?.seen ? `${number(audit.low)}–${number(audit.high)}` : "Audit";
    const figures = { ask: "Teach", audit: missed, answered: number(answered) };
    const label = (tab) => (tab === "audit" && audit?.seen ? "Missed, by the audit" : LISTS[tab]);
    const lists = Object.keys(LISTS).map((tab, i) => this.tab(tab, i + 5, figures[tab], label(tab)));
    return [...super.tabs(), ...lists];
  }

  intro() {
    const { tab, key, groups, total, open, groupCount } = this.view;
    if (tab === "audit") return this.audit();
    if (tab === "ask") return groups.length ? "The answers to these would teach the model most." : "Nothing is left to ask.";
    if (tab === "answered") return groups.length ? "To change an answer, answer again." : "Nothing is answered yet.";
    if (key !== null) return button(".link", "← All groups", "Esc", () => this.go({ tab }));
    const noun = tab === "OOD_R" ? "alert" : "image";
    if (!total) return `No ${noun}s at this threshold.`;
    const left = open ? `${number(open)} to answer.` : "All are answered: press 6 to check what was missed.";
    return `${plural(total, noun)} in ${plural(groupCount, "group")}, the most relevant first. ${left}`;
  }

  audit() {
    const { audit } = this.view;
    const begin = (label) => button("", label, null, () => this.send("audit", {}), { id: "begin-audit" });
    if (!audit) {
      return h("div.panel", {},
        h("h2", {}, "What did the threshold miss?"),
        h("p", {}, "Answer a random sample of the images below it, and stop when the estimate is good enough."),
        begin("Begin an audit"),
      );
    }
    const { population, seen, found, missed, low, high } = audit;
    const range = `between ${number(low)} and ${number(high)}`;
    const verdict =
      !population ? "Nothing unanswered lies below the threshold"
      : !seen ? "Mark the relevant ones with Y, then the rest with Shift+N"
      : low === high ? `Missed: exactly ${number(low)}`
      : found ? `Missed: about ${number(Math.round(missed))}, ${range} at 95% confidence`
      : `Missed: at most ${number(high)}, at 95% confidence`;
    return h("div.panel", {},
      h("h2", { id: "verdict" }, verdict),
      h("p", {},
        `You have checked ${number(seen)} of the ${number(population)} that lay below the threshold ` +
        `when the audit began, and found ${number(found)} relevant. You may stop at any time.`),
      begin("Begin again with the present ranking"),
    );
  }

  groupButtons(group) {
    if (this.view.tab === "answered") return null;
    const { open, count, images } = group;
    const which = `${open < count ? "Other" : "All"} ${number(open)}`;
    const answer = (relevant) => () => this.answerGroup(group, relevant);
    const whole = "key" in group;
    return h("div.buttons", {},
      whole && this.view.key === null && images.length < count && button("", "Show all", "↵", () => this.open(group)),
      open > 0 && button(".yes", `${which} relevant`, "⇧Y", answer(true)),
      open > 0 && button(".no", `${which} irrelevant`, "⇧N", answer(false)),
      whole && button("", "Name", "C", () => this.askName(group)),
    );
  }

  tile(image, group) {
    const node = super.tile(image, group);
    const tile = this.tiles.at(-1);
    const answer = (style, sign, title, relevant) =>
      button(style, sign, null, () => this.answer(tile, relevant), { title, tabIndex: -1 });
    node.append(h("div.buttons", {}, answer(".yes", "✓", "Relevant (Y)", true), answer(".no", "✕", "Irrelevant (N)", false)));
    return node;
  }
}

new Review();
