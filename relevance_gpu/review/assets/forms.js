// The review's dialogs.

import { button, byId, fill, h } from "#pages/dom.js";
import { openDialog } from "#pages/messages.js";

export function openForm(title, submit, onsubmit, ...fields) {
  const cancel = button("", "Cancel", null, () => byId("dialog").close());
  const buttons = h("div.buttons", {}, h("button.primary", {}, submit), cancel);
  openDialog(title, h("form", { method: "dialog", onsubmit }, fields, buttons));
}

const choice = (type, properties, ...label) => {
  const input = h("input", { type, ...properties });
  return [input, h("label", {}, input, h("span", {}, label))];
};

/**
 * Calls `save({ name, relevant }, all)`. A class that exists keeps its spelling and relevance.
 * With `atOnce`, a click on an offered name is enough.
 */
export function askName(classes, likely, relevant, wholeGroup, save, atOnce = false) {
  const name = h("input", { type: "text", required: true, maxLength: 100, pattern: ".*\\S.*", autocomplete: "off" });
  Object.assign(name, { ariaLabel: "Name", placeholder: "A class, old or new" });
  const [matters, mattersLabel] = choice("checkbox", { checked: relevant }, "This class matters");
  const [all, allLabel] = choice("radio", { name: "which", checked: Boolean(wholeGroup) }, wholeGroup);
  const [, oneLabel] = choice("radio", { name: "which" }, "Only the selected one");
  const [offers, note] = [h("div.offers"), h("p.quiet")];
  const folded = (text) => text.normalize().trim().toLowerCase();
  const guesses = likely.filter((guess) => !classes.some((each) => folded(each.name) === guess));
  const offered = [...guesses.map((name) => ({ name })), ...classes];
  matters.onchange = () => (relevant = matters.checked);
  name.oninput = () => {
    const typed = folded(name.value);
    const known =
      classes.find((each) => each.name === name.value.trim()) ?? classes.find((each) => folded(each.name) === typed);
    Object.assign(matters, { checked: known?.relevant ?? relevant, disabled: Boolean(known) });
    note.textContent = known
      ? `This adds to ${known.name}.`
      : typed
        ? "This makes a new class."
        : "Choose a class, or type a new one.";
    const offer = (each) =>
      button(
        "",
        each.name,
        null,
        () => {
          name.value = each.name;
          name.oninput();
          if (atOnce) name.form.requestSubmit();
          else name.focus();
        },
        { ariaPressed: String(each === known) },
      );
    fill(
      offers,
      offered
        .filter((each) => known || folded(each.name).includes(typed))
        .slice(0, 60)
        .map(offer),
    );
  };
  name.oninput();
  const onsubmit = () => save({ name: name.value, relevant: matters.checked }, all.checked);
  openForm(
    "Name as a known class",
    "Save",
    onsubmit,
    name,
    note,
    offers,
    mattersLabel,
    wholeGroup && [allLabel, oneLabel],
  );
  name.focus();
}

const FINDS = {
  relevant: ["Relevant", "new or known, and not answered no"],
  new: ["New", "relevant, and of no known class"],
  confirmed: ["Confirmed", "answered yes, or named as a class that matters"],
};

/** Calls `save({ format, only, crops, keep, ...filters })`. With no format, the alerts are copied in order of rank. */
export function askExport(formats, filters, save) {
  const option = (name, value, checked, title, note) =>
    choice("radio", { name, value, checked }, title, h("small", {}, note))[1];
  const fieldset = (legend, ...options) => h("fieldset", {}, h("legend", {}, legend), options);
  const [crops, cropsLabel] = choice("checkbox", {}, "Crops, and not whole pictures");
  const narrowed = Object.values(filters).join(", ");
  const [narrow, narrowLabel] = choice("checkbox", { checked: true }, `Only what the filters show: ${narrowed}`);
  const kept = { people: "Leave people unblurred", positions: "Leave positions in the pictures" };
  const keeps = fieldset(
    "For sharing",
    Object.entries(kept).map(([value, label]) => choice("checkbox", { value }, label)[1]),
  );
  const kinds = fieldset(
    "Format",
    option("format", "", true, "alerts", "the alerts and confirmed finds, in one folder"),
    Object.entries(formats).map(([name, purpose]) => option("format", name, false, name, purpose)),
  );
  const finds = fieldset(
    "Finds",
    Object.entries(FINDS).map(([only, words], i) => option("only", only, i === 0, ...words)),
  );
  const chosen = (set) => set.querySelector(":checked").value;
  kinds.onchange = () => {
    finds.disabled = !chosen(kinds);
    crops.disabled = chosen(kinds) !== "folders";
    keeps.disabled = !["coco", "yolo", "video"].includes(chosen(kinds));
  };
  kinds.onchange();
  const onsubmit = () =>
    save({
      format: chosen(kinds),
      only: chosen(finds),
      crops: crops.checked && !crops.disabled,
      keep: [...keeps.querySelectorAll(":checked")].map(({ value }) => value).join(),
      ...(narrow.checked && filters),
    });
  openForm(
    "Export",
    "Export",
    onsubmit,
    kinds,
    finds,
    narrowed && narrowLabel,
    cropsLabel,
    keeps,
    h("p.quiet", {}, "It is written into the run's folder, under a new name."),
  );
}
