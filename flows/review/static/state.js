// What the parts of the page share, and how they hear of a change.

export const state = {
  run: null, // The tables and the cube that are shown.
  year: 0,
  edits: {}, // By id, the dates of buildings that were corrected since those tables; null if rejected.
  undos: 0,
};

const changes = new EventTarget();
export const on = (name, listener) => changes.addEventListener(name, listener);

export function set(name, value) {
  if (JSON.stringify(state[name]) === JSON.stringify(value)) return;
  state[name] = value;
  changes.dispatchEvent(new Event(name));
}
