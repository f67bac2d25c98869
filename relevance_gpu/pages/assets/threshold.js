// The threshold's slider. Its value is a place among the view's `stops`, which rise from 0 to 1.

import { byId } from "#pages/dom.js";
import { number, plural } from "#pages/numbers.js";

/** The place of the stop that is nearest to `threshold`. */
export function stopOf({ stops }, threshold) {
  const distances = stops.map((stop) => Math.abs(stop - threshold));
  return distances.indexOf(Math.min(...distances));
}

/** Draw the slider at `threshold`, under a bar for each stop, so that a gap in the scores shows as a cliff. */
export function drawThreshold(view, threshold = view.threshold, alerts = view.alerts) {
  const { stops, moved, confirmedKnown, filtered } = view;
  const chosen = stopOf(view, threshold);
  const bars = (from, to) =>
    stops
      .slice(from, to)
      .map((stop, i) => `M${from + i} 100v${-4 - 96 * stop}h1V100z`)
      .join("");
  const [below, above] = byId("scores").querySelectorAll("path");
  below.ownerSVGElement.setAttribute("viewBox", `0 0 ${stops.length} 100`);
  below.setAttribute("d", bars(0, chosen));
  above.setAttribute("d", bars(chosen));
  const text = Number(threshold.toFixed(2)) === threshold ? threshold.toFixed(2) : String(threshold);
  Object.assign(byId("threshold"), { max: stops.length - 1, value: chosen, ariaValueText: text });
  byId("threshold-value").value = text;
  const parts = `: ${number(alerts - confirmedKnown)} new, and ${number(confirmedKnown)} known that you confirmed`;
  byId("threshold-alerts").textContent =
    plural(alerts, "alert") + (filtered ? " in all" : "") + (confirmedKnown ? parts : "");
  byId("reset").disabled = !moved;
}
