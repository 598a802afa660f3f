// Joins the parts: tabs, keys and clicks.

import { get } from "./api.js";
import { audit } from "./audit.js";
import { buildingAt, showBuildings } from "./buildings.js";
import { corrections } from "./corrections.js";
import { busy, byId } from "./dom.js";
import { explore, openBuilding } from "./explore.js";
import { OUTLINE_ZOOM, fitRun, map } from "./map.js";
import { buildingShown, press } from "./panel.js";
import { queue, warmQueue } from "./queue.js";
import { keepUp } from "./saving.js";
import { showScans } from "./scans.js";
import { on, set, state } from "./state.js";
import { showTimeline, stepYear } from "./timeline.js";
import { counted, span } from "./words.js";

const MODES = { explore, queue, audit, corrections };
const tabs = document.querySelectorAll("nav button");

function enter(mode) {
  set("mode", mode);
  MODES[mode]();
}

on("mode", () => tabs.forEach((tab) => (tab.ariaCurrent = tab.dataset.mode === state.mode)));
for (const tab of tabs) tab.onclick = () => enter(tab.dataset.mode);

on("run", () => {
  const { title, buildings, years } = state.run;
  document.title = `${title} · Mapstrata review`;
  byId("title").textContent = title;
  byId("size").textContent = `${counted(buildings, "building")}, ${span(years, " to ")}`;
  fitRun();
  showTimeline();
  showScans();
  showBuildings();
  if (state.mode === "explore" && buildingShown()) openBuilding(buildingShown().building_id, false);
  else enter(state.mode ?? "explore");
});

map.on("click", ({ latlng }) => {
  if (map.getZoom() < OUTLINE_ZOOM) return map.setView(latlng, Math.min(map.getZoom() + 3, 0));
  if (state.mode === "audit" && buildingShown()) return; // A stray click must not lead away from the sample.
  busy(async () => {
    const id = await buildingAt(latlng);
    if (id) openBuilding(id, false);
  });
});

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.type === "number" || !state.run) return;
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key],
    key = event.key.toUpperCase();
  if (direction) {
    event.preventDefault();
    stepYear(
      direction,
      buildingShown()?.editions.map(({ year }) => year),
    );
  } else if (key === "B") byId("show-buildings").click();
  else if (key === "+" || key === "-") map.setZoom(map.getZoom() + (key === "+" ? 1 : -1));
  else if (!event.repeat) press(key); // A key that is held down must not accept building after building.
});

busy(async () => {
  set("run", await get("run"));
  keepUp();
}).then(() => setTimeout(warmQueue, 500));
