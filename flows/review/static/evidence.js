// Buildings from the server, and fetching the next ones before they are wanted.

import { Kept, get } from "./api.js";
import { fetchOutlines } from "./buildings.js";
import { painted } from "./dom.js";
import { OUTLINE_ZOOM, tilesAround } from "./map.js";
import { fetchScan } from "./scans.js";
import { on } from "./state.js";

const AHEAD = 3;
const kept = new Kept();
let latest = 0;

export const fetchBuilding = (building_id, corrected = true) =>
  kept.of(`${building_id} ${corrected}`, () => get("building", { building_id, corrected }));

export const forgetBuilding = (id) => kept.delete(`${id} true`);

/** One request at a time, so that what the user asks for meanwhile does not wait. */
export async function lookAhead(ids, corrected = true) {
  const turn = ++latest;
  await painted();
  try {
    for (const id of ids.slice(0, AHEAD)) {
      if (turn !== latest) return;
      const { box, last_seen } = await fetchBuilding(id, corrected);
      for (const tile of tilesAround(box, OUTLINE_ZOOM)) await fetchOutlines(tile);
      for (const tile of tilesAround(box, 0)) await fetchScan(tile, last_seen);
    }
  } catch {
    // It fails again, and is told, if that building's turn comes.
  }
}

on("run", () => kept.clear());
