// What an audit has measured.

import { make, tag } from "./dom.js";
import { counted, number, percent } from "./words.js";

const MEASURES = { real: "are real buildings", dated: "are real and rightly dated" };

function measure({ share, low, high }, meaning) {
  const at = (part) => `${100 * part}%`;
  return tag(
    "div.measure",
    tag("b", percent(share)),
    meaning,
    tag(
      "div.bar",
      make("i", { style: { left: at(low), width: at(high - low) } }),
      make("i", { style: { left: at(share) } }),
    ),
    tag("p.note", `Between ${Math.floor(100 * low)}% and ${Math.ceil(100 * high)}%, with 95% confidence`),
  );
}

export function results({ accuracy, judged, population, counts }) {
  return [
    tag(
      "p",
      `From ${number(judged)} of the ${counted(population, "building")} that the model found, before any corrections:`,
    ),
    Object.entries(accuracy).map(([name, own]) => measure(own, MEASURES[name])),
    counts.unsure &&
      tag(
        "p.note",
        `You could not tell for ${number(counts.unsure)}. The ranges allow for their all being wrong, or all right.`,
      ),
  ];
}

export const notMeasured = () =>
  tag(
    "p.warning",
    tag("b", "Buildings that the model never found are not measured. "),
    "They are in no table, so no sample can hold them.",
  );

export function earlierAudits(audits) {
  const one = (audit) => [tag("p.note", `Begun on ${audit.begun}, model ${audit.model}`), results(audit)];
  const judged = audits.filter((audit) => audit.judged);
  return (
    judged.length > 0 && [
      tag("h3", "Audits of earlier results"),
      tag("p", "They say nothing of the present tables."),
      judged.map(one),
    ]
  );
}
