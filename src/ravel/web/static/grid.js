// The candidates. A card keeps its element from round to round, so that it can be seen to move.

import { $, button, el, fill, iconButton, thumbnail } from "./dom.js";
import { MOST, found, mark, showMore, toggleLike } from "./search.js";
import { isSelected, toggleSelected } from "./selection.js";
import { renderOn, state, update } from "./state.js";
import { labelOf, nameOf, plural } from "./words.js";

const NOTHING_FITS =
  "Nothing here seems to be what you describe. These are the closest that there are.";
const RISES_SHOWN = 12;
const grid = $("#grid");
let cards = new Map();
let revision = null;

function makeCard(id) {
  const result = () => state.search.results.find((one) => one.id === id);
  const picture = thumbnail(id);
  picture.onload = picture.onerror = () => {
    picture.parentNode.classList.toggle("broken", !picture.naturalWidth);
    matchShape();
  };
  const badges = ["rank", "rise", "folded", "offline"].map((name) =>
    el("span", { className: `badge ${name}` }),
  );
  return el(
    "li",
    { className: "card" },
    button({ className: "open", onclick: () => update({ viewed: result() }) }, picture, ...badges),
    iconButton("check", "Select", () => toggleSelected(result()), "corner select"),
    el("p", { className: "name" }),
    el(
      "div",
      { className: "row" },
      iconButton("like", "More like this", () => toggleLike(id), "plain like"),
      iconButton("close", "Not this", () => mark(id, "reject"), "plain reject"),
      button({ className: "plain found", onclick: () => found(id) }, "Found it"),
    ),
  );
}

// Gives the cards the shape of the best picture: upright for people, wide for scenes.
function matchShape() {
  const { naturalWidth, naturalHeight } = grid.querySelector("img") ?? {};
  if (naturalWidth) grid.classList.toggle("scenes", naturalWidth > naturalHeight);
}

function showCard(card, result, place) {
  const part = (name) => card.querySelector(`.${name}`);
  const offline = result.offline ? "Offline" : "";
  part("rank").textContent = place + 1;
  part("folded").textContent = result.similar.length ? `+${result.similar.length} similar` : "";
  part("offline").textContent = offline;
  part("open").ariaLabel = `Candidate ${place + 1}: ${nameOf(result.path)} ${offline}`.trim();
  Object.assign(part("name"), { textContent: labelOf(result), title: result.path });
  part("like").ariaPressed = String(state.search.liked.includes(result.id));
}

function showRises(earlier) {
  [...cards].forEach(([id, card], place) => {
    const rise = earlier.includes(id) ? earlier.indexOf(id) - place : Infinity;
    const shown = earlier.length && rise > 0 && place < RISES_SHOWN;
    card.querySelector(".rise").textContent = shown ? `↑${rise < Infinity ? rise : ""}` : "";
  });
}

function arrange(shown) {
  const focused = document.activeElement;
  const place = [...grid.children].indexOf(focused.closest(".card"));
  const before = new Map([...grid.children].map((card) => [card, card.getBoundingClientRect()]));
  grid.replaceChildren(...shown);
  if (place >= 0) {
    const heir = shown[Math.min(place, shown.length - 1)]?.firstChild;
    (focused.isConnected ? focused : heir)?.focus({ preventScroll: true });
  }
  matchShape();
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  for (const [card, to] of shown.map((card) => [card, card.getBoundingClientRect()])) {
    const from = before.get(card);
    const start = from ? { translate: `${from.x - to.x}px ${from.y - to.y}px` } : { opacity: 0 };
    card.animate([{ ...start, offset: 0 }], {
      duration: 550,
      easing: "cubic-bezier(.2, .8, .2, 1)",
    });
  }
}

function notes({ nothing_fits, left_out, hints }) {
  const leftOut = (topic) => `Left out the part about ${topic}: Ravel does not search by it.`;
  const library = () => el("a", { href: "#library" }, "Or use “Find each person”.");
  return [
    nothing_fits && el("p", { id: "nothing-fits" }, NOTHING_FITS),
    left_out.map((topic) => el("p", {}, leftOut(topic))),
    hints.map((hint) => el("p", {}, `${hint} `, hint.includes("--people") && library())),
  ];
}

renderOn(["searchId"], () => (cards = new Map()));

renderOn(["search"], ({ search, count }) => {
  if (!search) return grid.replaceChildren();
  const { results, candidates, nothing_fits, left_out, hints } = search;
  const earlier = [...cards.keys()];
  cards = new Map(results.map(({ id }) => [id, cards.get(id) ?? makeCard(id)]));
  results.forEach((result, place) => showCard(cards.get(result.id), result, place));
  if (revision !== search.revision) showRises(earlier);
  revision = search.revision;
  const shown = [...cards.values()];
  if (shown.length !== grid.children.length || shown.some((card, i) => card !== grid.children[i]))
    arrange(shown);
  fill($("#notes"), { nothing_fits, left_out, hints }, notes);
  fill($("#summary"), [candidates, Boolean(search.found)], () =>
    search.found
      ? "This search has ended"
      : [plural(candidates, "candidate"), el("span", { className: "wide" }, ", best first")],
  );
  $("#none").hidden = results.length > 0;
  $("#more").hidden = results.length < count || count >= Math.min(MOST, candidates);
});

renderOn(["search", "selected"], () => {
  for (const [id, card] of cards)
    card.querySelector(".select").ariaPressed = String(isSelected(id));
});

$("#more").onclick = showMore;
