// What every part of the page uses. Text reaches the page only as text nodes.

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

export const iconButton = (name, label, onclick, className = "plain") =>
  el("button", { type: "button", className, ariaLabel: label, title: label, onclick }, icon(name));

export async function ask(method, path, body) {
  const sent = body && { headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, { method, ...sent }).catch(() => {
    throw new Error("The server does not answer. Is `ravel serve` still running?");
  });
  if (response.ok) return response;
  const told = await response.json().catch(() => ({}));
  const cause = told.error ?? `the server answered ${response.status} ${response.statusText}`;
  throw Object.assign(new Error(cause[0].toUpperCase() + cause.slice(1)), { status: response.status });
}

export const api = async (...request) => (await ask(...request)).json();

export function complain(error) {
  $("#error span").textContent = error.message;
  ($("dialog[open]") ?? document.body).append($("#error")); // a modal makes all else inert
  $("#error").togglePopover(true);
}

export const calm = () => $("#error").togglePopover(false);

export const thumbnail = (id, number = 0) => `api/items/${id}/thumbnail?number=${number}`;
export const nameOf = (path) => path.split(/[\\/]/).pop() || path;
export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const dated = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function clock(seconds) {
  const two = (number) => String(Math.floor(number % 60)).padStart(2, "0");
  const minutes = seconds < 3600 ? Math.floor(seconds / 60) : `${Math.floor(seconds / 3600)}:${two(seconds / 60)}`;
  return `${minutes}:${two(seconds)}`;
}

// The gallery as the server last described it.
export const gallery = { items: 0, folders: [], videos: [], roots: [] };

export async function refreshGallery() {
  Object.assign(gallery, await api("GET", "gallery"));
  $("#count").textContent = plural(gallery.items, "item");
}
