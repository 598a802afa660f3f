// Any building that is clicked on, or asked for by its number.

import { card } from "./card.js";
import { make, tag } from "./dom.js";
import { fetchBuilding } from "./evidence.js";
import { show } from "./panel.js";
import { change } from "./saving.js";
import { set } from "./state.js";
import { undoAction, verdictActions } from "./verdicts.js";

export function openBuilding(id, travel = true) {
  set("mode", "explore");
  show(() => viewOf(id), { travel });
}

const amend = (name, body) => show(() => change(name, body).then(() => viewOf(body.building_id)));
const undo = () => show(async () => viewOf((await change("undo")).building_id), { travel: true });

async function viewOf(id) {
  const building = await fetchBuilding(id);
  const isCorrected = building.verdict || Object.keys(building.marks).length > 0;
  const forget = {
    key: "F",
    label: "Forget my corrections",
    act: isCorrected && (() => amend("forget", { building_id: id })),
  };
  return () => ({
    building,
    content: card(building, openBuilding),
    actions: [...verdictActions(building, { settle: amend, amend }), forget, undoAction(undo)],
  });
}

export function explore() {
  const find = ({ key, target }) => key === "Enter" && target.value && openBuilding(Number(target.value));
  const content = [
    tag("h2", "Click a building"),
    tag(
      "p",
      "You will see it on every edition, with the dates that follow from them. Move the slider to go through time.",
    ),
    tag(
      "p",
      "A map gives an interval, never a date: a building was built after the last edition that shows its place bare, and by the first that shows it.",
    ),
    tag("h3", "Correct the table"),
    tag(
      "p",
      "The ",
      tag("b", "queue"),
      " takes you through the buildings that the model is least sure of. Each verdict is saved at once, and outlasts reruns.",
    ),
    tag("h3", "Measure it"),
    tag(
      "p",
      "An ",
      tag("b", "audit"),
      " has you judge a random sample, and tells you how accurate the table is on this archive.",
    ),
    tag("h3", "Go to a building"),
    make("input", {
      type: "number",
      min: 1,
      placeholder: "building_id",
      ariaLabel: "Go to a building by its id",
      onkeydown: find,
    }),
  ];
  show(async () => () => ({ content }));
}
