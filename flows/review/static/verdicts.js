// What can be said of a building, wherever it was opened.

import { editionShown } from "./card.js";
import { canUndo } from "./saving.js";

/** `settle` takes a verdict on the whole building, and `amend` any other change. */
export function verdictActions(building, { settle, amend }) {
  const { building_id } = building,
    edition = editionShown(building);
  const mark = (key, state) => ({
    key,
    label: edition ? `It is ${state} in ${edition.year}` : `It is ${state}`,
    act: edition?.sheet && (() => amend("mark", { building_id, year: edition.year, state })),
  });
  return [
    {
      key: "A",
      label: "Accept as it is",
      isMain: true,
      act: !building.dropped && (() => settle("accept", { building_id })),
    },
    { key: "R", label: "Reject: not a building", act: () => settle("reject", { building_id }) },
    mark("P", "present"),
    mark("X", "absent"),
  ];
}

export const undoAction = (act) => ({ key: "U", label: "Undo", act: canUndo() && act });
