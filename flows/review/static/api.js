// Requests to the server, and the answers that are worth keeping.

export const address = (name, query = {}) => `api/${name}?${new URLSearchParams(query)}`;

export async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The review has ended. Start `mapstrata review` again, and open the address that it prints.");
  });
  if (response.ok) return response;
  const isOurs = response.headers.get("content-type") === "application/json";
  throw new Error(isOurs ? (await response.json()).error : await response.text());
}

export const get = async (name, query) => (await request(address(name, query))).json();

let lastChange = Promise.resolve();
/** Changes reach the server in the order in which they were made, without the page having to wait for each. */
export function post(name, body = {}, delayMs = 0) {
  const send = async () => (await request(`api/${name}`, { method: "POST", body: JSON.stringify(body) })).json();
  const answer = Promise.all([lastChange, new Promise((due) => setTimeout(due, delayMs))]).then(send);
  lastChange = answer.catch(() => {});
  return answer;
}

export const changesSent = () => lastChange;

/** The latest answers, as promises. A failed one is asked for again. */
export class Kept extends Map {
  of(key, load) {
    const answer = this.get(key) ?? load();
    this.delete(key);
    this.set(key, answer);
    answer.catch(() => this.delete(key));
    if (this.size > 200) this.delete(this.keys().next().value);
    return answer;
  }
}
