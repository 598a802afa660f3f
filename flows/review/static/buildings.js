// The layer of buildings: outlines from near, dots from afar.

import { Kept, address, get, request } from "./api.js";
import { busy, byId, make } from "./dom.js";
import { OUTLINE_ZOOM, map, tileOptions, tileQuery } from "./map.js";
import { isGone, paintDots, paintOutlines, seenSoFar } from "./paint.js";
import { on, state } from "./state.js";

const kept = new Kept();
const painters = new Map(); // For each canvas on the map.
const outlineSide = () => state.run.tile_px * 2 ** -OUTLINE_ZOOM;
let layer;

/** One tile of `OUTLINE_ZOOM` serves all the nearer tiles on its ground. */
export function fetchOutlines({ x, y }) {
  const query = tileQuery({ x, y, z: OUTLINE_ZOOM });
  const load = async () => (await get("outlines", query)).map((own) => ({ ...own, shape: new Path2D(own.path) }));
  return kept.of(JSON.stringify(query), load);
}

async function painterOf(context, { x, y, z }) {
  if (z < OUTLINE_ZOOM) {
    const dots = new Int16Array(await (await request(address("dots", tileQuery({ x, y, z })))).arrayBuffer());
    return () => paintDots(context, dots);
  }
  const steps = z - OUTLINE_ZOOM,
    side = state.run.tile_px;
  const [left, top] = [x, y].map((at) => (at - ((at >> steps) << steps)) * side);
  const reaches = (from, to, start) => (to + 3) * 2 ** z > start && (from - 3) * 2 ** z < start + side;
  const around = await fetchOutlines({ x: x >> steps, y: y >> steps });
  const outlines = around.filter(({ box }) => reaches(box[0], box[2], left) && reaches(box[1], box[3], top));
  return () => {
    if (!outlines.length) return; // A canvas that is never touched costs nothing to show.
    context.resetTransform();
    context.clearRect(0, 0, side, side);
    context.setTransform(2 ** z, 0, 0, 2 ** z, -left, -top);
    paintOutlines(context, outlines, 2 ** z);
  };
}

const Buildings = L.GridLayer.extend({
  createTile(coords, done) {
    const canvas = make("canvas", { width: state.run.tile_px, height: state.run.tile_px });
    painters.set(canvas, () => {});
    busy(async () => {
      const paint = await painterOf(canvas.getContext("2d"), coords);
      if (!painters.has(canvas)) return;
      painters.set(canvas, paint);
      paint();
      done(null, canvas);
    });
    return canvas;
  },
});

export function showBuildings() {
  layer?.remove();
  const isShown = byId("show-buildings").checked;
  document.body.classList.toggle("bare", !isShown);
  layer = new Buildings({ ...tileOptions(), zIndex: 2 }).on("tileunload", ({ tile }) => painters.delete(tile));
  if (isShown) layer.addTo(map);
}

/** The building that is drawn at a place. On an old site, that is the one which stands. */
export async function buildingAt({ lng, lat }) {
  const [x, y] = [lng, -lat].map((at) => Math.floor(at / outlineSide()));
  const point = [lng - x * outlineSide(), -lat - y * outlineSide()];
  const probe = Object.assign(make("canvas").getContext("2d"), { lineWidth: 8 / 2 ** map.getZoom() });
  const drawn = seenSoFar(await fetchOutlines({ x, y })).sort((a, b) => isGone(a.gone_by) - isGone(b.gone_by));
  const inside = drawn.find(({ shape }) => probe.isPointInPath(shape, ...point));
  return (inside ?? drawn.find(({ shape }) => probe.isPointInStroke(shape, ...point)))?.building_id;
}

for (const name of ["year", "edits"]) on(name, () => painters.forEach((paint) => paint()));
byId("show-buildings").onchange = showBuildings;
