// Sending corrections, and keeping up with the server: its counts, and any new tables.

import { changesSent, get, post } from "./api.js";
import { byId, tell } from "./dom.js";
import { forgetBuilding } from "./evidence.js";
import { set, state } from "./state.js";
import { counted } from "./words.js";

const POLL_MS = 3000;
let unsent = 0,
  sent = 0;

export const canUndo = () => state.undos + unsent > 0;

export async function change(name, body, delayMs) {
  (unsent++, sent++);
  byId("saved").textContent = "Saving…";
  forgetBuilding(body?.building_id);
  let status;
  try {
    status = await post(name, body, delayMs).finally(() => unsent--);
  } catch (error) {
    byId("saved").textContent = "Not saved";
    throw error;
  }
  forgetBuilding(status.building_id ?? body?.building_id);
  await follow(status);
  return status;
}

async function follow({ version, edits, undos, corrections, unmatched, published }) {
  set("edits", edits);
  set("undos", undos);
  const stored = corrections + unmatched;
  if (!unsent) byId("saved").textContent = stored ? `${counted(stored, "correction")} saved` : "";
  byId("publish").disabled = !stored && !Object.keys(edits).length;
  if (version === state.run.version) return;
  set("run", await get("run"));
  if (!published) tell("The run has new tables, and the page now shows them.");
}

export async function keepUp() {
  try {
    await changesSent();
    const before = sent,
      status = await get("status");
    if (sent === before) await follow(status);
  } catch (error) {
    tell(error.message, true);
  }
  setTimeout(keepUp, POLL_MS);
}

byId("publish").onclick = async ({ target: button }) => {
  const label = button.textContent;
  if (button.ariaDisabled) return;
  Object.assign(button, { textContent: "Updating…", ariaDisabled: "true" });
  try {
    tell((await change("publish")).published ? "The tables now have your corrections." : "The tables are up to date.");
  } catch (error) {
    tell(error.message, true);
  }
  Object.assign(button, { textContent: label, ariaDisabled: null });
};

addEventListener("beforeunload", (event) => unsent && event.preventDefault());
