// The buildings without a verdict, least certain first.

import { changesSent, get } from "./api.js";
import { card } from "./card.js";
import { tag, tell } from "./dom.js";
import { fetchBuilding, lookAhead } from "./evidence.js";
import { openBuilding } from "./explore.js";
import { show } from "./panel.js";
import { change } from "./saving.js";
import { undoAction, verdictActions } from "./verdicts.js";
import { number } from "./words.js";

const BATCH = 200;
const STEP_MS = 150; // Storing a verdict would take the processor from drawing the next building.
const skipped = new Set();
let waiting = [],
  done = 0;

export function queue() {
  waiting = [];
  showFirst();
}

/** So that the queue opens at once. */
export const warmQueue = () =>
  get("queue", { count: 2 }).then(
    (ids) => waiting.length || lookAhead(ids),
    () => {},
  );

const showFirst = (before = async () => {}, travel = true) => show(() => before().then(viewOfFirst), { travel });

async function viewOfFirst() {
  if (!waiting.length) {
    await changesSent();
    waiting = (await get("queue", { count: skipped.size + BATCH })).filter((id) => !skipped.has(id));
  }
  if (!waiting.length) return theEnd;
  const building = await fetchBuilding(waiting[0]);
  lookAhead(waiting.slice(1));
  const task = tag(
    "p.task",
    tag("b", "Least certain first. "),
    `Do the maps bear this out?${done > 0 ? ` ${number(done)} done.` : ""}`,
  );
  return () => ({
    building,
    content: [task, card(building, openBuilding)],
    actions: [
      ...verdictActions(building, { settle, amend }),
      { key: "S", label: "Skip for now", act: skip },
      undoAction(undo),
    ],
  });
}

function theEnd() {
  const again = { key: "S", label: "See those that I skipped", act: () => (skipped.clear(), queue()) };
  const content = [
    tag("h2", "The queue is empty"),
    tag("p", `Every building has a verdict${skipped.size ? ", or was skipped" : ""}.`),
  ];
  return { content, actions: [skipped.size > 0 && again, undoAction(undo)] };
}

/** The next building does not wait for the verdict to be stored. If that fails, this one comes again later. */
function settle(name, body) {
  waiting.shift();
  done++;
  change(name, body, STEP_MS).catch((error) => {
    done--;
    tell(`Building ${body.building_id} was not saved. ${error.message}`, true);
    waiting.splice(1, 0, body.building_id);
  });
  showFirst();
}

const amend = (name, body) => showFirst(() => change(name, body), false);

function skip() {
  skipped.add(waiting.shift());
  showFirst();
}

function undo() {
  showFirst(async () => {
    const { building_id } = await change("undo");
    if (building_id !== waiting[0]) done--;
    waiting = [building_id, ...waiting.filter((id) => id !== building_id)];
  });
}
