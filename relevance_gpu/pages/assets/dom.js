// Making elements.
// Names reach the page only as text nodes and attribute values, never as markup.

export const byId = (id) => document.getElementById(id);
export const present = (nodes) => nodes.flat(Infinity).filter(Boolean);

/** An element: h("p.quiet", { title }, "text", child). Children that are falsy are left out. */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

export const fill = (parent, ...nodes) => parent.replaceChildren(...present(nodes));

/** As `fill`, but a child that is already in its place is not touched, and so keeps a click. */
export function arrange(parent, ...nodes) {
  const wanted = new Set(present(nodes));
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** As `arrange`, for new nodes: a child that looks the same as its replacement stays. */
export function refill(parent, ...nodes) {
  const fresh = present(nodes).map((node) => (typeof node === "string" ? new Text(node) : node));
  const children = [...parent.childNodes];
  arrange(
    parent,
    fresh.map((node, i) => (children[i]?.isEqualNode(node) ? children[i] : node)),
  );
}

/** A button, and the key that does the same. The second click of a double click does nothing. */
export function button(style, label, key, action, properties) {
  const onclick = (event) => {
    event.stopPropagation();
    if (event.detail) event.currentTarget.blur(); // or the space bar would press it again
    if (event.detail < 2 || style.includes(".repeats")) action();
  };
  return h(
    `button${style}`,
    { type: "button", onclick, ...properties },
    label,
    key && h("kbd", { ariaHidden: "true" }, key),
  );
}

export function definitions(pairs) {
  const given = pairs.filter(([, value]) => value !== undefined);
  return h(
    "dl",
    {},
    given.map(([term, value]) => [h("dt", {}, term), h("dd", {}, String(value))]),
  );
}
