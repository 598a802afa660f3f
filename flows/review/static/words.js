// The tables' terms in a historian's words.

export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const span = (years, to) => [...new Set([years[0], years.at(-1)])].join(to);

export const built = ({ built_after, first_seen }) =>
  built_after ? `Built between ${built_after} and ${first_seen}` : `Already there in ${first_seen}`;

const FATES = { demolished: "Demolished", merged: "Merged", split: "Split", replaced: "Replaced" };
export const gone = ({ last_seen, gone_by, fate }) =>
  gone_by ? `${FATES[fate] ?? "Gone"} between ${last_seen} and ${gone_by}` : `Still there in ${last_seen}`;

const REASONS = {
  uncovered: "off the sheet",
  unreadable: "the scan failed",
  unaligned: "sheet not aligned",
  coarse: "scale too small",
  tint: "under a tint",
  lettering: "under lettering",
  damage: "damaged spot",
  ink: "under other ink",
  redrawn: "area was redrawn",
  missed: "bare, between two sightings",
  omitted: "the sheet leaves out such buildings",
  unclear: "the model cannot tell",
};
export const reason = (name) => REASONS[name] ?? name;

export const FLAGS = {
  gap: "An edition between two sightings shows bare ground.",
  unaligned: "A sheet on it could not be aligned with the others.",
  extended: "It was extended.",
  reviewed: "It has been reviewed.",
};

export function correction({ verdict, marks }) {
  if (verdict) return verdict;
  return Object.entries(marks)
    .map(([year, state]) => `${state} in ${year}`)
    .join(", ");
}
