// Every answer ranks the whole run again, but nothing that the operator can see may move.
// So the groups down to the foot of the window are held as they are, and only those below change.

import { BUCKETS } from "#pages/buckets.js";
import { identity, isSettled } from "#pages/images.js";
import { sum } from "#pages/numbers.js";

const MOST_HELD = 1500;

/** The groups to hold, or none if they have become too many to ask about. */
export function groupsToHold({ groups, selected }) {
  const last = groups.findLastIndex(
    (group) => group === selected?.group || group.node.getBoundingClientRect().top < innerHeight,
  );
  const held = groups.slice(0, last + 1);
  return sum(held.map(({ tiles }) => tiles.length)) <= MOST_HELD ? held : [];
}

/**
 * The `held` groups with what `view` says of their objects, and then the rest of the view's groups.
 * A group's `unseen` is how many of its objects wait for an answer and have no thumbnail.
 */
export function holdStill(held, view) {
  const groups = held
    .map((section) => {
      const images = section.tiles
        .filter(({ image }) => image.of || image.row in view.held) // a drawn box may have been undone
        .map(({ image }) => (image.of ? image : { ...image, ...view.held[image.row] }));
      return { ...section.data, section, images, unseen: 0 };
    })
    .filter(({ images }) => images.length);
  const shown = new Set(
    groups.flatMap(({ images }) => images.map((image) => identity({ ...image, row: image.leader ?? image.row }))),
  );
  const bucket = BUCKETS.indexOf(view.tab);
  const kept = groups.flatMap(({ images }) => images);

  for (const fresh of view.groups) {
    const isMember = (image) => image.key === fresh.key && image.bucket === bucket && image.leads;
    const waiting = (images) => images.filter((image) => !isSettled(image)).length;
    const images = fresh.images.filter((image) => !shown.has(identity(image)));
    const members = kept.filter(isMember);
    const elsewhere = "key" in fresh ? fresh.open - waiting(members) : waiting(images);
    const begun = groups.findLast(({ name, section }) => section && name === fresh.name);
    // An undo opens the members of an answered group again, also those that have no thumbnail.
    const hides = begun && (begun.section.data.unseen || begun.count > begun.images.length);
    if (hides && waiting(begun.images.filter(isMember))) {
      Object.assign(begun, { unseen: elsewhere, count: fresh.count });
    } else if (images.length) {
      const count = fresh.count - ("key" in fresh ? members.length : fresh.images.length - images.length);
      groups.push({ ...fresh, images, count, unseen: elsewhere - waiting(images) });
    }
  }
  return groups;
}
