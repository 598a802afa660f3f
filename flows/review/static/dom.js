// The page is built from nodes, never from markup, so text stays text.

export const byId = (id) => document.getElementById(id);
const shown = (children) => children.flat(Infinity).filter(Boolean);

/** `kind` is a tag with any classes, such as "p.note". */
export function make(kind, properties = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  const { style, ...rest } = properties;
  const node = Object.assign(document.createElement(tag), rest);
  Object.assign(node.style, style);
  node.classList.add(...classes);
  node.append(...shown(children));
  return node;
}

export const tag = (kind, ...children) => make(kind, {}, ...children);
export const link = (text, onclick) => make("button.link", { onclick }, text);
export const fill = (node, ...children) => node.replaceChildren(...shown(children));

export function svg(name, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const pair of Object.entries(attributes)) node.setAttribute(...pair);
  node.append(...children);
  return node;
}

let hiding;
export function tell(message, isError = false) {
  const notice = Object.assign(byId("notice"), {
    textContent: message,
    className: isError ? "error" : "",
    hidden: false,
  });
  clearTimeout(hiding);
  hiding = setTimeout(() => (notice.hidden = true), isError ? 15000 : 5000);
}

let waits = 0;
/** The page is `aria-busy` until all that it is waiting to show has come. A failure is told, and not thrown. */
export async function busy(work) {
  waits++;
  document.body.ariaBusy = "true";
  try {
    return await work();
  } catch (error) {
    tell(error.message, true);
  } finally {
    if (--waits === 0) document.body.ariaBusy = "false";
  }
}

export const isBusy = () => waits > 0;

/** Resolves when what the user asked for is on the screen. */
export async function painted() {
  do await new Promise(requestAnimationFrame);
  while (isBusy());
  await new Promise((resolve) => setTimeout(resolve));
}
