// Naming by the screenful. Nothing is saved until the screenful is confirmed.

import { button, byId, fill, h } from "#pages/dom.js";
import { number, plural } from "#pages/numbers.js";
import { LOOK_MILLISECONDS } from "#review/answers.js";
import { askName } from "#review/forms.js";

const NOTHING = { name: "nothing", relevant: false };

export class Screen {
  /** By row, the `{ name, relevant }` that a person has put in the place of the proposed one. */
  renamed = new Map();
  /** The rows that are picked out, to be shown again at the end under another name. */
  pickedOut = new Set();
  /** The time before which a confirmation is taken for a second press of the key. */
  notBefore = 0;

  constructor(page) {
    this.page = page;
    const { grid, enlarged } = page;
    const applies = () => this.active;
    const name = ({ shiftKey }) => grid.selected && this.name(shiftKey ? grid.selected.group.tiles : [grid.selected]);
    const confirm = ({ repeat }) => repeat || enlarged.open || this.confirm();
    this.keys = [
      ["Enter", "Confirm the names on this screen", { enter: confirm }, applies],
      ["X", "Pick this one out, or put it back", { x: () => grid.selected && this.toggle(grid.selected) }, applies],
      ["C Shift+C", "Give this one another name, or its whole group", { c: name }, applies],
      ["B", "Brighten the thumbnails", { b: () => this.brighten() }, applies],
    ];
  }

  get active() {
    return this.page.view?.tab === "name";
  }

  /** What a tile would be confirmed as. The name is null if there is none yet. */
  naming({ image, group }) {
    return this.renamed.get(image.row) ?? { name: group.data.proposed, relevant: group.data.relevant };
  }

  isKept(tile) {
    return !this.pickedOut.has(tile.image.row) && this.naming(tile).name !== null;
  }

  toggle({ image }) {
    if (!this.pickedOut.delete(image.row)) this.pickedOut.add(image.row);
    this.draw();
  }

  brighten() {
    document.body.classList.toggle("brightened");
  }

  /** Ask for the name of these tiles. A group's exceptions keep theirs. */
  name(tiles) {
    const { classes } = this.page.view;
    const usual = this.usual(tiles[0].group).name;
    const isPlain = (tile) => !this.pickedOut.has(tile.image.row) && this.naming(tile).name === usual;
    const chosen = tiles.some(isPlain) ? tiles.filter(isPlain) : tiles;
    const offers = new Map([NOTHING, ...this.renamed.values(), ...classes].map((each) => [each.name, each]));
    const guesses = new Set(chosen.flatMap(({ image }) => image.name ?? []));
    const save = (naming) => {
      for (const { image } of chosen) {
        this.renamed.set(image.row, { ...naming, name: naming.name.trim() });
        this.pickedOut.delete(image.row);
      }
      this.draw();
    };
    askName([...offers.values()], [...guesses].slice(0, 6), true, false, save, true);
  }

  /** Say whether a new class matters, wherever on the screen it is. */
  setRelevant(name, relevant) {
    for (const tile of this.page.grid.tiles)
      if (this.naming(tile).name === name) this.renamed.set(tile.image.row, { name, relevant });
    this.draw();
  }

  confirm() {
    const { grid, queue } = this.page;
    if (performance.now() < this.notBefore || queue.waiting || !grid.tiles.length) return;
    const said = (tiles) => tiles.map((tile) => ({ ...this.naming(tile), rows: [tile.image.row] }));
    const named = said(grid.tiles.filter((tile) => this.isKept(tile)));
    const pickedOut = said(grid.tiles.filter((tile) => !this.isKept(tile)));
    this.page.sorting = true;
    queue.send("confirm", { named, pickedOut }, (saved) => {
      if (saved) [this.renamed, this.pickedOut] = [new Map(), new Set()];
    });
    queue.last.then(() => (this.notBefore = performance.now() + LOOK_MILLISECONDS));
  }

  /** The naming that most of a group's tiles have. */
  usual({ tiles }) {
    const namings = tiles.map((tile) => this.naming(tile));
    const votes = ({ name }) => namings.filter((each) => each.name === name).length;
    return namings.reduce((best, each) => (votes(each) > votes(best) ? each : best));
  }

  // Drawing

  intro() {
    const { naming, unit } = this.page.view;
    if (!naming.left) return `Every ${unit} here has a name or a no. The tab Answered lists them.`;
    const confirm = button(".primary", h("span"), "↵", () => this.confirm(), { id: "confirm" });
    const progress = `${number(naming.named)} named, and ${plural(naming.left, unit)} to go. `;
    return h(
      "div.line",
      {},
      h("span", {}, progress, h("span.quiet", {}, "Click an odd one to pick it out, or press its ✎ to name it.")),
      h(
        "div.buttons",
        {},
        button("", "Brighten", "B", () => this.brighten()),
        confirm,
      ),
    );
  }

  tileButtons(tile) {
    return button("", "✎", null, () => this.name([tile]), { title: "Name this one (C)", tabIndex: -1 });
  }

  /** Put the names and marks on the grid, which has drawn the proposals. */
  draw() {
    const { grid, view } = this.page;
    for (const group of grid.groups) {
      const usual = this.usual(group);
      this.drawHeading(group, usual, !view.classes.some(({ name }) => name === usual.name));
      for (const tile of group.tiles) {
        const [{ name }, isOut] = [this.naming(tile), this.pickedOut.has(tile.image.row)];
        tile.node.classList.toggle("picked-out", isOut);
        tile.score.textContent = isOut ? "picked out" : name === usual.name ? "" : (name ?? "no name");
        tile.node.onclick = () => {
          grid.select(tile, false);
          this.toggle(tile);
        };
      }
    }
    const kept = grid.tiles.filter((tile) => this.isKept(tile)).length;
    const label = byId("confirm")?.querySelector("span");
    if (label) label.textContent = kept ? `Confirm ${plural(kept, "name")}` : "Leave these for later";
  }

  drawHeading(group, { name, relevant }, isNew) {
    const isGuess = !group.data.recognised && name === group.data.proposed && name !== null;
    fill(group.heading, name ?? "No name yet", isGuess && "?", h("small", {}, number(group.tiles.length)));
    const flip = () => this.setRelevant(name, !relevant);
    const title = "This makes a new class. Only a class that matters is exported.";
    fill(
      group.buttons,
      isNew && name !== null && button(".link", relevant ? "matters" : "does not matter", null, flip, { title }),
      button("", "Name", null, () => this.name(group.tiles), { title: "Name this group (Shift+C)" }),
    );
  }
}
