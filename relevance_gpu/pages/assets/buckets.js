// The four buckets.

/** A bucket's number is its place here. */
export const BUCKETS = ["OOD_R", "ID_R", "OOD_I", "ID_I"];
export const LABELS = ["New and relevant", "Known and relevant", "New, irrelevant", "Known, irrelevant"];
export const isRelevant = (bucket) => bucket < 2;
export const isUnknown = (bucket) => bucket % 2 === 0;
