// The keys of a search. A letter is a shortcut only after the keyboard has moved to a candidate;
// otherwise it goes to the answer box.

import { $ } from "./dom.js";
import { undo } from "./search.js";
import { state } from "./state.js";

let byKeyboard = false; // whether the keyboard, and not a pointer, put the focus where it is

const toGrid = () => $("#grid .open")?.focus();
const toAnswer = () => $("#answer").focus();

function movesFrom(card) {
  const all = [...$("#grid").children];
  const columns = getComputedStyle($("#grid")).gridTemplateColumns.split(" ").length;
  const move = (by) => () => all[all.indexOf(card) + by]?.firstChild.focus();
  return {
    arrowleft: move(-1),
    arrowright: move(1),
    arrowup: move(-columns),
    arrowdown: move(columns),
  };
}

function lettersOn(card) {
  const press = (name) => () => card.querySelector(name).click();
  return {
    l: press(".like"),
    x: press(".reject"),
    s: press(".select"),
    f: press(".found"),
    u: undo,
    g: toGrid,
  };
}

function shortcut({ target, key }) {
  if (key === "Escape" && target === $("#answer")) return toGrid;
  if (target.matches("input, select, video")) return null;
  const card = target.closest(".card");
  const keys = {
    "/": toAnswer,
    ...(card && movesFrom(card)),
    ...(card && byKeyboard && lettersOn(card)),
  };
  return keys[key.toLowerCase()];
}

addEventListener("pointerdown", () => (byKeyboard = false));
addEventListener("keydown", (event) => {
  const { key = "", target } = event;
  const searching = state.screen === "search" && state.search && !target.closest("dialog");
  if (!searching || !key || event.ctrlKey || event.metaKey || event.altKey) return;
  const act = shortcut(event);
  if (act || key === "Tab") byKeyboard = true;
  if (act) {
    event.preventDefault();
    if (!event.repeat || key.startsWith("Arrow")) act();
  } else if (/^\S$/u.test(key) && !target.matches("input, select, video")) toAnswer();
});
