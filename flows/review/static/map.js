// The Leaflet map. Its units are the pixels of the run's own grid, so no scan is reprojected.

import { byId } from "./dom.js";
import { state } from "./state.js";

export const OUTLINE_ZOOM = -1; // Further out, buildings are dots.
export const map = L.map("map", {
  crs: L.extend({}, L.CRS.Simple, { distance: (a, b) => L.CRS.Simple.distance(a, b) * state.run.resolution_m }),
  maxZoom: 3,
  keyboard: false, // The arrows move through time.
  fadeAnimation: false,
});
map.attributionControl.setPrefix("Leaflet");
map.on("zoomend viewreset", () => byId("map").classList.toggle("far", map.getZoom() < OUTLINE_ZOOM));

export const boundsOf = ([left, top, right, bottom]) => L.latLngBounds([-bottom, left], [-top, right]);
export const tileQuery = ({ x, y, z }) => ({ version: state.run.version, zoom: z, x, y });
export const tileOptions = () => ({
  tileSize: state.run.tile_px,
  bounds: boundsOf(state.run.box),
  minZoom: map.getMinZoom(),
  keepBuffer: 0,
  updateWhenZooming: false,
});

export function fitRun() {
  map.setMinZoom(1 - state.run.one_in.length);
  if (map.getZoom() !== undefined) return;
  map.fitBounds(boundsOf(state.run.first_view), { maxZoom: 1 });
  L.control.scale({ imperial: false }).addTo(map);
}

const zoomFor = (box) => Math.min(map.getBoundsZoom(boundsOf(box).pad(1)), 1);
export const goTo = (box) => map.setView(boundsOf(box).getCenter(), zoomFor(box), { animate: false });

/** The tiles of zoom `z` that the map would show around a box. */
export function tilesAround(box, z) {
  const middle = map.project(boundsOf(box).getCenter(), z);
  const half = map.getSize().multiplyBy(2 ** (z - zoomFor(box) - 1));
  const [from, to] = [middle.subtract(half), middle.add(half)].map((at) => at.divideBy(state.run.tile_px).floor());
  const tiles = [];
  for (let x = from.x; x <= to.x; x++) for (let y = from.y; y <= to.y; y++) tiles.push({ x, y, z });
  return tiles;
}

const ring = L.layerGroup().addTo(map);
/** A ring around the building, so that nothing covers the ink that is being judged. */
export function highlight(box) {
  ring.clearLayers();
  if (!box) return;
  const radius = Math.hypot(box[2] - box[0], box[3] - box[1]) / 2 + 7;
  for (const [color, weight] of [
    ["#fff", 7],
    ["#1d4f7c", 3],
  ]) {
    L.circle(boundsOf(box).getCenter(), { radius, color, weight, fill: false, interactive: false }).addTo(ring);
  }
}
