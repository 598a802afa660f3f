// The stored corrections, with those that no longer match a building.

import { changesSent, get } from "./api.js";
import { link, tag } from "./dom.js";
import { openBuilding } from "./explore.js";
import { goTo, highlight } from "./map.js";
import { show } from "./panel.js";
import { set, state } from "./state.js";
import { correction, counted } from "./words.js";

function visit({ box, last_seen }) {
  goTo(box);
  highlight(box);
  set("year", state.run.years.findLast((year) => year <= last_seen) ?? state.year);
}

export function corrections() {
  show(async () => {
    await changesSent();
    const { matched, unmatched, count } = await get("corrections");
    const item = (open) => (own) =>
      tag(
        "li",
        link(`Building ${own.building_id}`, () => open(own)),
        `: ${correction(own)}`,
      );
    const content = [
      tag("h2", count ? counted(count, "corrected building") : "No corrected buildings"),
      tag(
        "p",
        "Corrections are kept apart from the model's results. They reach the tables when you update them or end the command, and again after each run.",
      ),
      unmatched.length > 0 && [
        tag("h3", "No longer matched"),
        tag(
          "p.warning",
          "The present results have no building where these were made. They are kept, and apply again if one returns.",
        ),
        tag("ul", unmatched.map(item(visit))),
      ],
      count > 0 && tag("h3", count > matched.length ? `Matched (${matched.length} of them)` : "Matched"),
      tag("ul", matched.map(item((own) => openBuilding(own.building_id)))),
    ];
    return () => ({ content });
  });
}
