// report.html: views cut from the data in the page. The file holds the top of each group, and
// counts at each of the slider's stops, so the figures are exact at any threshold.

import { BUCKETS, isRelevant, isUnknown } from "#pages/buckets.js";
import { byId } from "#pages/dom.js";
import { say } from "#pages/messages.js";
import { number, plural, sum } from "#pages/numbers.js";
import { firstTab, Page } from "#pages/page.js";
import { stopOf } from "#pages/threshold.js";

class Report extends Page {
  data = JSON.parse(byId("data").textContent);
  images = this.data.groups.flatMap(({ images }) => images);
  byRow = new Map(this.images.map((image) => [image.row, image]));

  constructor() {
    super();
    byId("threshold").oninput = ({ target }) => this.setThreshold(this.data.stops[target.value]);
    this.arrive();
  }

  source(kind, image) {
    if (image.of) return kind === "thumbnail" ? image.src : undefined;
    return { thumbnail: this.byRow.get(image.row)?.src, frame: this.framed(image)?.frame }[kind];
  }

  /** The image that carries a frame with this one in it. */
  framed({ id, box }) {
    const holds = (window) => box?.every((side, i) => (i < 2 ? side + 1 >= window[i] : side - 1 <= window[i]));
    return this.images.find((other) => other.id === id && other.frame && holds(other.window));
  }

  async surroundings(image) {
    return image.of
      ? {}
      : { window: this.framed(image)?.window, objects: this.images.filter(({ id }) => id === image.id) };
  }

  lasting() {
    return { threshold: this.query.threshold };
  }

  setThreshold(value) {
    this.remember({ tab: this.view.tab, threshold: value === this.data.threshold ? null : value });
    this.load(true);
  }

  load(stays = false) {
    const { data, query } = this;
    const tabs = [...BUCKETS, "classes", data.places && "places"];
    const tab = query.tab && tabs.includes(query.tab) ? query.tab : firstTab(data.totals);
    const stop = stopOf(data, Number(query.threshold));
    const own = { groups: data.groups.filter(({ bucket }) => BUCKETS[bucket] === tab) };
    this.show({ ...data, tab, ...(stop < 0 ? own : this.atStop(BUCKETS.indexOf(tab), stop)) }, stays);
    if (!("key" in query)) return;
    const group = this.grid.groups.find(({ data }) => data.key === Number(query.key));
    group ? this.grid.selectGroup(group) : say("That group is not in the report. The review has them all.");
  }

  atStop(bucket, stop) {
    const { data } = this;
    const threshold = data.stops[stop];
    const sorted = (was, relevance) => (was % 2) + (relevance >= Math.fround(threshold) ? 0 : 2);
    const resorted = (image) => ({ ...image, bucket: sorted(image.bucket, image.standing) });
    const count = ({ all, above }, relevant) => (relevant ? above[stop] : all - above[stop]);

    // A group that straddles the run's threshold is in the file twice, once for each side.
    const sides = bucket < 0 ? [] : data.groups.filter(({ unknown }) => unknown === isUnknown(bucket));
    const groups = [...Map.groupBy(sides, ({ key }) => key).values()]
      .map((parts) => ({
        ...parts[0],
        count: count(parts[0].side, isRelevant(bucket)),
        images: parts.flatMap(({ images }) => images.map(resorted)).filter((image) => image.bucket === bucket),
      }))
      .filter(({ images }) => images.length)
      .sort((a, b) => b.images[0].relevance - a.images[0].relevance);

    const totals = Object.fromEntries(
      BUCKETS.map((name, i) => [name, count(isUnknown(i) ? data.unknown : data.known, isRelevant(i))]),
    );
    const map = { ...data.map, bucket: data.map.bucket.map((was, i) => sorted(was, data.map.relevance[i])) };
    return { moved: true, threshold, totals, alerts: data.alertsAt[stop], groups, map };
  }

  intro() {
    const { tab, groups, totals, unit, moved } = this.view;
    if (!BUCKETS.includes(tab)) return moved && "This tab follows the run's own threshold, and not the slider.";
    const total = totals[tab];
    if (!total) return "Nothing is in this bucket at this threshold.";
    const shown = sum(groups.map(({ images }) => images.length));
    if (shown === total) return `${plural(total, unit)} in ${plural(groups.length, "group")}, the most relevant first.`;
    return (
      `Showing ${number(shown)} of ${plural(total, unit)}: the top of the most relevant groups. ` +
      "The review shows them all. objects.csv lists every object, and results.csv the best of each picture."
    );
  }
}

new Report();
