// The threshold's slider, over a histogram of the relevance of what is new.

import { byId, fill, h } from "#pages/dom.js";
import { clamp, number, plural } from "#pages/numbers.js";

/** Draw `threshold` in full: one that `--top` chose lies between two of the slider's stops. */
export function drawThreshold({ alertsAt, moved, confirmedKnown }, threshold, alerts) {
  const bins = alertsAt.slice(0, 100).map((count, i) => count - (i < 99 ? alertsAt[i + 1] : 0));
  const tallest = Math.log1p(Math.max(1, ...bins));
  const bar = (count, i) =>
    h(i >= stopOf(threshold) ? "div.above" : "div", { style: `height: ${(100 * Math.log1p(count)) / tallest}%` });
  fill(byId("histogram"), bins.map(bar));
  const short = threshold.toFixed(2);
  byId("threshold").value = stopOf(threshold) / 100;
  byId("threshold-value").value = Number(short) === threshold ? short : String(threshold);
  byId("threshold-alerts").textContent =
    plural(alerts, "alert") +
    (confirmedKnown
      ? `: ${number(alerts - confirmedKnown)} new, and ${number(confirmedKnown)} known that you confirmed`
      : "");
  byId("reset").disabled = !moved;
}

/** The slider's nearest stop, from 0 to 100. */
export const stopOf = (threshold) => clamp(Math.round(100 * threshold), 0, 100);
