// The side panel. It shows one view at a time, whose actions are both buttons and keys.

import { busy, byId, fill, make, tag } from "./dom.js";
import { goTo, highlight } from "./map.js";
import { on, set } from "./state.js";

let view = () => ({}),
  actions = [],
  latest = 0,
  isLoading = false,
  current;

export const buildingShown = () => current;

/**
 * `load` resolves to the view: a function that gives `content`, `actions` and `building`.
 * If another is asked for meanwhile, this one is dropped.
 */
export function show(load, { travel = false } = {}) {
  const turn = ++latest;
  isLoading = true;
  return busy(async () => {
    const loaded = await load().finally(() => (isLoading &&= turn !== latest));
    if (turn !== latest) return;
    const { building } = (view = loaded)();
    if (building?.building_id !== current?.building_id || !building) byId("panel").scrollTop = 0;
    current = undefined; // Or the change of year would draw the panel once more.
    if (building && travel) {
      goTo(building.box);
      set("year", building.last_seen);
    }
    highlight((current = building)?.box);
    draw();
  });
}

function draw() {
  const shown = view();
  actions = (shown.actions ?? []).filter(Boolean);
  fill(byId("panel"), shown.content);
  const button = ({ key, label, act, isMain }) =>
    make(isMain ? "button.main" : "button", { onclick: () => press(key), disabled: !act }, label, tag("kbd", key));
  fill(byId("actions"), actions.map(button));
}

/** No verdict is taken while the next building is on its way: it would go to one that nobody has seen. */
export function press(key) {
  const act = actions.find((action) => action.key === key)?.act;
  if (act && !isLoading) act();
}

on("year", () => {
  if (!current) return;
  draw();
  byId("panel").querySelector(".edition[aria-current=true]")?.scrollIntoView({ block: "nearest" });
});
