// Building elements. Text reaches the page only as text nodes.

export const $ = (selector) => document.querySelector(selector);

export function el(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export function icon(name) {
  const svg = $("#add svg").cloneNode(true);
  svg.firstChild.setAttribute("href", `#i-${name}`);
  return svg;
}

export const button = (properties, ...children) =>
  el("button", { type: "button", ...properties }, ...children);

export const iconButton = (name, label, onclick, className = "plain") =>
  button({ className, ariaLabel: label, title: label, onclick }, icon(name));

export const quiet = (text) => el("span", { className: "quiet" }, text);

export const thumbnail = (id, number = 0) =>
  el("img", { loading: "lazy", alt: "", src: `api/items/${id}/thumbnail?number=${number}` });

export const hasMouse = () => matchMedia("(pointer: fine)").matches;

const drawn = new WeakMap();
const CONTROLS = "a[href], button:enabled, input:enabled";

// Replaces an element's children with `draw(data)`, if the data is new. The focus keeps its place.
export function fill(parent, data, draw) {
  const signature = JSON.stringify(data);
  if (drawn.has(parent) && drawn.get(parent) === signature) return;
  drawn.set(parent, signature);
  const focused = document.activeElement;
  const place = [...parent.querySelectorAll(CONTROLS)].indexOf(focused);
  parent.replaceChildren(...[draw(data)].flat(2).filter(Boolean));
  const controls = place < 0 ? [] : parent.querySelectorAll(CONTROLS);
  controls[Math.min(place, controls.length - 1)]?.focus({ preventScroll: true });
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text; // a live region would say it again
}

// Returns a function that opens or closes a dialog. `dismissed` hears when the user closes it.
export function modal(dialog, dismissed) {
  dialog.onclose = () => dialog.open || dismissed();
  dialog.oncancel = dismissed;
  dialog.onclick = ({ target, clientX: x, clientY: y }) => {
    const { left, right, top, bottom } = dialog.getBoundingClientRect();
    const outside = target === dialog && (x < left || x > right || y < top || y > bottom);
    if (outside || target.closest(".shut")) dismissed();
  };
  return (open) => {
    if (open && !dialog.open) dialog.showModal();
    if (!open) dialog.close();
  };
}
