// One building: its dates, its strip across editions, and the evidence.

import { link, make, svg, tag } from "./dom.js";
import { set, state } from "./state.js";
import * as words from "./words.js";

/** The edition of this building that the map shows in the slider's year. */
export const editionShown = (building) => building.editions.findLast(({ year }) => year <= state.year);

export const headline = (building) => tag("h2", words.built(building), tag("br"), words.gone(building));

export function strip(building, { withScores }) {
  const frame = ({ year, sheet, state: found, reason, score, image, path, size }) => {
    const mark = building.marks[year],
      shown = mark ?? found;
    const belief = withScores && score !== null && `score ${score.toFixed(2)}`;
    const why = mark ? "as you said" : found === "unknown" ? words.reason(reason) : belief;
    return make(
      `button.edition.${shown}`,
      { onclick: () => set("year", year), ariaCurrent: `${year === editionShown(building)?.year}` },
      svg(
        "svg",
        { viewBox: `0 0 ${size} ${size}` },
        svg("image", { href: image, width: size, height: size }),
        svg("path", { d: path }),
      ),
      tag("span.year", `${year}`),
      tag("span", tag("em", shown)),
      why && tag("span.note", why),
      sheet && tag("span.note", `sheet ${sheet}`),
    );
  };
  const count = building.editions.length;
  return tag(count === 4 || count > 6 ? "div.strip.narrow" : "div.strip", building.editions.map(frame));
}

function facts(building, open) {
  const row = (name, value) => value.length > 0 && [tag("dt", name), tag("dd", value)];
  const lacking = ({ year, reason }) => (reason === "uncovered" ? year : `${year} (${words.reason(reason)})`);
  const relative = ({ building_id, kind, year }) =>
    tag(
      "div",
      link(`Building ${building_id}`, () => open(building_id)),
      ` (${kind}, ${year})`,
    );
  const belief = (share, what) => (share === null ? [] : [tag("div", `${words.percent(share)} ${what}`)]);
  const [lon, lat] = building.lon_lat.map((degrees) => degrees.toFixed(5));
  return tag(
    "dl",
    row("Building", `${building.building_id}`),
    row("Confidence", [
      ...belief(building.confidence, "that it is a real building"),
      ...belief(building.built_confidence, "that it was built then"),
      ...belief(building.gone_confidence, "that it went then"),
    ]),
    row(
      "Flags",
      building.flags.map((flag) => tag("div", words.FLAGS[flag] ?? flag)),
    ),
    row("Came from", building.parents.map(relative)),
    row("Became", building.children.map(relative)),
    row("No sheet in", building.without_sheet.map(lacking).join(", ")),
    row("Latitude, longitude", `${lat}, ${lon}`),
  );
}

export function card(building, open) {
  const { verdict, dropped } = building;
  const cause = verdict === "rejected" ? "You rejected it" : "No edition shows it now";
  return [
    verdict && tag(`span.badge.${verdict}`, verdict),
    headline(building),
    dropped && tag("p.warning", `${cause}, so the tables leave it out. These are the model's dates.`),
    strip(building, { withScores: true }),
    facts(building, open),
  ];
}
