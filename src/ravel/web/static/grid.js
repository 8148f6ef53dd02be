// The candidates. A card keeps its element from round to round, so that it can be seen to move.

import { $, ask, clock, el, iconButton, nameOf, plural, thumbnail } from "./page.js";
import { showViewer, updateViewer } from "./viewer.js";

const MAX_SELECTED = 200;
const cards = new Map();
const selected = new Set();
let results = [];
let revision = null;

export function clearGrid() {
  cards.clear();
  selected.clear();
  results = [];
  $("#grid").replaceChildren();
  showSelected();
}

export function showGrid(search, mark) {
  const grid = $("#grid");
  const places = new Map(results.map(({ id }, place) => [id, place]));
  const boxes = new Map([...cards].map(([id, card]) => [id, card.getBoundingClientRect()]));
  const focused = grid.contains(document.activeElement) && document.activeElement;
  const focusedPlace = [...grid.children].indexOf(focused && focused.closest("li"));
  const reranked = revision !== search.revision && places.size > 0;
  ({ results, revision } = search);

  const shown = results.map((result, place) => {
    const card = cards.get(result.id) ?? makeCard(result, mark);
    const rise = places.has(result.id) ? places.get(result.id) - place : Infinity;
    card.querySelector(".rank").textContent = place + 1;
    card.querySelector(".open").ariaLabel = `Candidate ${place + 1}: ${nameOf(result.path)}`;
    card.querySelector(".rise").textContent = reranked && rise > 0 && place < 12 ? `↑${rise < Infinity ? rise : ""}` : "";
    card.querySelector(".folded").textContent = result.similar.length ? `+${result.similar.length} similar` : "";
    card.querySelector(".like").ariaPressed = String(search.liked.includes(result.id));
    return card;
  });
  cards.clear();
  results.forEach(({ id }, place) => cards.set(id, shown[place]));
  grid.replaceChildren(...shown);
  if (focused) (focused.isConnected ? focused : shown[Math.min(focusedPlace, shown.length - 1)]?.firstChild)?.focus();
  if (!matchMedia("(prefers-reduced-motion: reduce)").matches) animate(boxes);
  updateViewer(search, mark);
}

function animate(before) {
  const moves = [...cards].map(([id, card]) => [card, before.get(id), card.getBoundingClientRect()]);
  for (const [card, from, to] of moves) {
    const start = from ? { translate: `${from.x - to.x}px ${from.y - to.y}px` } : { opacity: 0, scale: 0.9 };
    card.animate([{ ...start, offset: 0 }], { duration: 550, easing: "cubic-bezier(.2, .8, .2, 1)" });
  }
}

function makeCard({ id, path, time }, mark) {
  const picture = el("img", { src: thumbnail(id), alt: "", loading: "lazy" });
  picture.onload = () => {
    if (results[0]?.id === id) $("#grid").classList.toggle("scenes", picture.naturalWidth > picture.naturalHeight);
  };
  picture.onerror = () => picture.replaceWith(el("span", { className: "quiet" }, "Out of reach"));
  const badges = ["rank", "rise", "folded"].map((className) => el("span", { className }));
  const select = iconButton("check", "Select", () => toggle(id, select), "select");
  select.ariaPressed = String(selected.has(id));
  return el("li", { className: "card" },
    el("button", { className: "open", onclick: () => showViewer(id) }, picture, ...badges),
    select,
    el("div", { className: "row" },
      el("span", { className: "name", title: path }, time === null ? nameOf(path) : `${clock(time)} · ${nameOf(path)}`),
      iconButton("like", "More like this", () => mark(id, "like"), "plain like"),
      iconButton("close", "Not this", () => mark(id, "reject"), "plain reject")));
}

async function toggle(id, button) {
  if (!selected.delete(id)) {
    if (selected.size >= MAX_SELECTED) throw new Error(`Up to ${MAX_SELECTED} originals can be saved at once.`);
    selected.add(id);
  }
  button.ariaPressed = String(selected.has(id));
  showSelected();
}

function showSelected() {
  $("#copy").hidden = !selected.size;
  $("#copy").textContent = `Save ${plural(selected.size, "original")}`;
  $("#copy").href = `api/originals.zip?${new URLSearchParams([...selected].map((id) => ["id", id]))}`;
}

// A refusal would replace the page, so ask for the first bytes before following the link.
$("#copy").onclick = async (event) => {
  event.preventDefault();
  await (await ask("GET", $("#copy").getAttribute("href").slice("api/".length))).body.cancel();
  location.assign($("#copy").href);
};

$("#grid").onkeydown = (event) => {
  const card = event.target.closest("li");
  if (!card || event.ctrlKey || event.metaKey || event.altKey) return;
  const all = [...$("#grid").children];
  const columns = getComputedStyle($("#grid")).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  const button = { l: ".like", x: ".reject", s: ".select" }[event.key.toLowerCase()];
  if (step) all[all.indexOf(card) + step]?.firstChild.focus();
  if (button) card.querySelector(button).click();
  if (step || button) event.preventDefault();
};
