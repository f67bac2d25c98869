// What is said and shown of one object.
// An `image` is an object as the server describes it. One with `of` is not of this run.

import { LABELS } from "#pages/buckets.js";
import { definitions, h } from "#pages/dom.js";
import { minutes } from "#pages/numbers.js";

export const identity = ({ of, row }) => `${of ?? ""}/${row}`;
export const isSettled = ({ answer, named }) => answer >= 0 || Boolean(named);
export const when = ({ time, seconds }) =>
  time?.slice(0, 19).replace("T", " ") ?? (seconds >= 0 ? minutes(seconds) : undefined);

export function verdict({ answer, named, relevance, similarity }) {
  const score = similarity === undefined ? relevance?.toFixed(2) : `≈ ${similarity.toFixed(2)}`;
  return named && answer !== 0 ? `✓ ${named}` : (["✕ no", "✓ yes"][answer] ?? score);
}

export function details(image) {
  return definitions([
    ["Id", image.id],
    ["Bucket", LABELS[image.bucket]],
    ["Answer", ["no", "yes"][image.answer]],
    ["Looks like", image.name && `${image.name} (${Math.round(100 * image.name_confidence)}% sure)`],
    ["Named", image.named || undefined],
    ["Similarity", image.similarity?.toFixed(3)],
    ["Relevance", image.relevance?.toFixed(3)],
    ["Novelty", image.novelty?.toPrecision(3)],
    ["Nearest class", image.nearest || undefined],
    [image.of === "examples" ? "Example of" : "Label in source", image.label === image.group ? undefined : image.label],
    ["Camera", image.group],
    ["Taken", image.time && when(image)],
    ["In the video", image.seconds === undefined ? undefined : minutes(image.seconds)],
    ["Position", image.latitude?.toFixed(5).concat(", ", image.longitude?.toFixed(5))],
    ["Box", image.box?.map(Math.round).join(", ")],
    ["Frames", image.frames > 1 ? image.frames : undefined],
    ["Note", image.note],
  ]);
}

/** A thumbnail, or the name where there is no picture to show. */
export function face({ id, label }, src) {
  const name = h("span.name", {}, label && h("b", {}, label), id);
  if (!src) return name;
  const onerror = ({ target }) => target.replaceWith(name);
  return h("img", { loading: "lazy", draggable: false, src, alt: id, onerror });
}

export function exampleFigure(page, example) {
  const { id, label, src } = example;
  const onclick = () => page.enlarged.show(example);
  return h("figure.example", { title: `${label}: ${id}`, onclick }, face({ id }, src));
}
