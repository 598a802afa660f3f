// Buildings on a canvas, as they stood in the slider's year.

import { state } from "./state.js";

const GONE = "#d1006f";
const DOT_FIELDS = 7;
const dated = () => state.run.legend.flatMap(({ years, colour }) => years.map((year) => [year, colour]));

/** A correction can give a year that no class has yet. It takes the class of the next that does. */
function colourOf(builtAfter, firstSeen) {
  const classes = state.run.legend;
  return (builtAfter ? (classes.find(({ years }) => years.at(-1) >= firstSeen) ?? classes.at(-1)) : classes[0]).colour;
}

/** With the user's corrections, and without those that are rejected or still to come. */
export function seenSoFar(outlines) {
  const kept = outlines.filter((own) => state.edits[own.building_id] !== null);
  return kept.map((own) => ({ ...own, ...state.edits[own.building_id] })).filter((own) => own.first_seen <= state.year);
}

export const isGone = (goneBy) => goneBy > 0 && goneBy <= state.year;

export function paintOutlines(context, outlines, scale) {
  context.lineJoin = "round";
  context.lineWidth = (scale < 1 ? 1 : 2) / scale;
  for (const { shape, built_after, first_seen, gone_by } of seenSoFar(outlines)) {
    context.setLineDash(isGone(gone_by) ? [3 / scale, 3 / scale] : []);
    context.strokeStyle = context.fillStyle = isGone(gone_by) ? GONE : colourOf(built_after, first_seen);
    context.globalAlpha = scale > 1 ? 0.55 : 0.85;
    if (!isGone(gone_by)) context.fill(shape, "evenodd");
    context.globalAlpha = 1;
    context.stroke(shape);
  }
}

const asPixel = (hex) =>
  new Uint32Array(Uint8Array.from(`${hex.slice(1)}ff`.match(/../g), (pair) => parseInt(pair, 16)).buffer)[0];

/** Straight into the pixels, since a canvas is slow over so many rectangles. */
export function paintDots(context, dots) {
  const side = context.canvas.width;
  const image = context.createImageData(side, side);
  const pixels = new Uint32Array(image.data.buffer);
  const colours = [asPixel(state.run.legend[0].colour)];
  for (const [year, colour] of dated()) colours[year] = asPixel(colour);
  for (let at = 0; at < dots.length; at += DOT_FIELDS) {
    const left = dots[at],
      top = dots[at + 1],
      firstSeen = dots[at + 5];
    if (firstSeen > state.year || isGone(dots[at + 6])) continue;
    const right = Math.min(Math.max(dots[at + 2], left + 2), side),
      bottom = Math.min(Math.max(dots[at + 3], top + 2), side);
    const colour = colours[dots[at + 4] ? firstSeen : 0];
    for (let y = Math.max(top, 0); y < bottom; y++)
      for (let x = Math.max(left, 0); x < right; x++) pixels[y * side + x] = colour;
  }
  context.putImageData(image, 0, 0);
}
