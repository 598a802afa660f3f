// The scans of the slider's year.

import { address, request } from "./api.js";
import { busy, isBusy, make } from "./dom.js";
import { map, tileOptions, tileQuery } from "./map.js";
import { on, state } from "./state.js";

const tiles = new Map(); // From each image on the map to its place.
const urlOf = (coords, year) => address("scan", { ...tileQuery(coords), year });
export const fetchScan = async (coords, year) => (await request(urlOf(coords, year))).blob();
let layer, idle;

const Scans = L.GridLayer.extend({
  createTile(coords, done) {
    const image = make("img", { alt: "" });
    tiles.set(image, coords);
    load(image).then(() => done(null, image));
    return image;
  },
});

/** The old year stays until the new one has come. A dragged slider asks for one year at a time. */
function load(image) {
  return busy(async () => {
    image.isLoading = true;
    await null; // A step of the queue sets the place and then the year. Ask once it has set both.
    for (let year; year !== state.year && tiles.has(image);) {
      year = state.year;
      image.src = urlOf(tiles.get(image), year);
      await image.decode().catch(() => tiles.has(image) && fetchScan(tiles.get(image), year)); // To learn why.
    }
  }).finally(() => {
    image.isLoading = false;
    clearTimeout(idle);
    idle = setTimeout(lookAhead, 200);
  });
}

async function lookAhead() {
  const { year, run } = state;
  const at = run.years.indexOf(year);
  for (const next of [run.years[at - 1], run.years[at + 1]].filter(Boolean)) {
    for (const coords of tiles.values()) {
      if (isBusy() || state.year !== year) return;
      await fetchScan(coords, next).catch(() => {});
    }
  }
}

export function showScans() {
  layer?.remove();
  const minZoom = Math.max(map.getMinZoom(), -Math.log2(state.run.most_scan_shrink));
  layer = new Scans({ ...tileOptions(), minZoom, maxNativeZoom: 0, className: "scans", zIndex: 1 });
  layer.on("tileunload", ({ tile }) => tiles.delete(tile)).addTo(map);
}

on("year", () => [...tiles.keys()].filter((image) => !image.isLoading).forEach(load));
