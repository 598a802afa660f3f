// The year slider, and the legend that follows it.

import { byId, fill, make, tag } from "./dom.js";
import { OUTLINE_ZOOM, map } from "./map.js";
import { on, set, state } from "./state.js";
import { number, span } from "./words.js";

const MOST_TICKS = 10;
const slider = byId("slider");

export function showTimeline() {
  const { years } = state.run;
  const last = years.length - 1,
    every = Math.ceil(years.length / MOST_TICKS);
  const tick = (year, n) =>
    n % every === 0 && make("span", { style: { left: `${(100 * n) / (last || 1)}%` } }, `${year}`);
  slider.max = last;
  fill(byId("ticks"), years.map(tick));
  set("year", years.includes(state.year) ? state.year : years[last]);
  showYear();
}

/** To the next of these years, if there is one that way. */
export function stepYear(direction, years = state.run.years) {
  const next = direction > 0 ? years.find((year) => year > state.year) : years.findLast((year) => year < state.year);
  if (next) set("year", next);
}

function showYear() {
  slider.value = state.run.years.indexOf(state.year);
  slider.ariaValueText = byId("year").value = state.year;
  const gone = tag("tr", tag("td", tag("span.swatch.gone"), `Gone by ${state.year}`), tag("td"));
  fill(byId("classes"), state.run.legend.map(legendRow), map.getZoom() >= OUTLINE_ZOOM && gone);
  byId("scale-note").textContent = scaleNote(-map.getZoom());
}

function legendRow({ years, colour, count }) {
  const label = years.length ? `New in ${span(years, "–")}` : "Already there";
  const swatch = make("span.swatch", { style: { background: colour } });
  return tag(years[0] > state.year ? "tr.later" : "tr", tag("td", swatch, label), tag("td", number(count)));
}

function scaleNote(stepsOut) {
  if (-stepsOut >= OUTLINE_ZOOM) return "";
  const oneIn = state.run.one_in[stepsOut];
  const dots = oneIn > 1 ? `A dot for one building in ${number(oneIn)}.` : "A dot for each building.";
  return `${dots} Zoom in for ${2 ** stepsOut > state.run.most_scan_shrink ? "scans and " : ""}outlines.`;
}

slider.oninput = () => set("year", state.run.years[slider.value]);
on("year", showYear);
map.on("zoomend", () => state.year && showYear());
