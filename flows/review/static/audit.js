// Judging a random sample. It shows what the model said, without its confidence, which would sway the verdict.

import { earlierAudits, notMeasured, results } from "./accuracy.js";
import { get, post } from "./api.js";
import { headline, strip } from "./card.js";
import { make, tag } from "./dom.js";
import { fetchBuilding, lookAhead } from "./evidence.js";
import { show } from "./panel.js";
import { number } from "./words.js";

const VERDICTS = [
  { key: "A", verdict: "right", label: "Real, rightly dated", isMain: true },
  { key: "D", verdict: "misdated", label: "Real, wrongly dated" },
  { key: "R", verdict: "not_a_building", label: "Not a building" },
  { key: "C", verdict: "unsure", label: "I cannot tell" },
];

export const audit = () => showAfter(() => get("audit"));
const showAfter = (ask) => show(async () => viewOf(await ask()), { travel: true });
const send = (name, body) => () => showAfter(() => post(`audit/${name}`, body));

async function viewOf({ current, earlier }) {
  const undo = current?.judged > 0 && { key: "U", label: "Undo", act: send("undo") };
  if (!current?.left.length) return () => overview(current, earlier, undo);
  const [building_id, ...rest] = current.left;
  const building = await fetchBuilding(building_id, false);
  lookAhead(rest, false);
  const task = tag(
    "div.task",
    tag("b", `Building ${number(current.judged + 1)} of ${number(current.size)}. `),
    "Do the maps bear this out?",
    make("progress", { value: current.judged, max: current.size }),
  );
  const soFar = current.judged > 0 && [tag("h3", "So far"), results(current), notMeasured()];
  return () => ({
    building,
    content: [task, headline(building), strip(building, { withScores: false }), soFar],
    actions: [...VERDICTS.map((own) => ({ ...own, act: send("judge", { building_id, verdict: own.verdict }) })), undo],
  });
}

function overview(current, earlier, undo) {
  const draw = (key, count, label) => ({ key, label, isMain: key === "1", act: send("draw", { count }) });
  if (current) {
    const more = current.size < current.population && draw("1", 100, "Draw 100 more");
    return {
      content: [tag("h2", "This archive's accuracy"), results(current), notMeasured(), earlierAudits(earlier)],
      actions: [more, undo],
    };
  }
  const content = [
    tag("h2", "How accurate is this table?"),
    tag(
      "p",
      "Judge a random sample of the buildings against the maps. A hundred give a figure to within 10 points either way, and four hundred to within 5.",
    ),
    tag(
      "p",
      "You judge what the model said, before any corrections. None can be skipped, so that the sample stays random. You can stop at any time and go on another day.",
    ),
    tag("p", "These verdicts only measure. They do not change the tables."),
    notMeasured(),
    earlierAudits(earlier),
  ];
  return {
    content,
    actions: [draw("1", 100, "Draw 100 buildings"), draw("2", 400, "Draw 400"), draw("3", 25, "Draw 25, to try it")],
  };
}
