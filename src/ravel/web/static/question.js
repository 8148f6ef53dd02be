// The pending question, with its suggested answers or its pictures.

import { $, button, el, fill, hasMouse, iconButton, setText, thumbnail } from "./dom.js";
import { answer, choose, undo } from "./search.js";
import { renderOn, update } from "./state.js";
import { labelOf } from "./words.js";

const NO_QUESTION = "Nothing more to ask. Does anything else come to mind?";
const box = $("#answer");
let replying = false;

// Sends one reply at a time: another would answer a question that nobody has seen.
async function reply(send) {
  if (replying) return;
  replying = true;
  if (hasMouse()) box.focus({ preventScroll: true });
  await send().finally(() => (replying = false));
  scrollTo({ top: 0 });
}

// Empties the box at once, for the next answer, and puts the text back if it does not arrive.
async function sendTyped() {
  const typed = box.value;
  box.value = "";
  try {
    await answer(typed);
  } catch (error) {
    box.value = `${typed} ${box.value}`.trim();
    throw error;
  }
}

function suggestion(text) {
  const swatch = CSS.supports("color", text) && el("i", { className: "swatch" });
  if (swatch) swatch.style.background = text === "brown" ? "saddlebrown" : text;
  return button({ onclick: () => reply(() => answer(text)) }, swatch, text);
}

const verdict = (text, id, className = "") =>
  button({ className, onclick: () => reply(() => choose(id)) }, text);

function answersTo({ question_kind: kind, suggestions, choices }) {
  if (kind === "pictures") return verdict("None of these", null);
  if (kind !== "confirm") return suggestions.map(suggestion);
  return [verdict("Yes, that’s it", choices[0].id, "primary"), verdict("No", null)];
}

function choice(item, place) {
  const letter = String.fromCharCode(65 + place);
  const onclick = () => reply(() => choose(item.id));
  return el(
    "li",
    {},
    button(
      { className: "tile", ariaLabel: `Picture ${letter} is closest`, onclick },
      thumbnail(item.id),
      el("span", { className: "badge rank" }, letter),
    ),
    iconButton("zoom", `Enlarge picture ${letter}`, () => update({ viewed: item }), "corner"),
  );
}

function suspect(item) {
  const onclick = () => update({ viewed: item });
  const ariaLabel = `Enlarge ${labelOf(item)}`;
  return el(
    "li",
    { className: "only" },
    button({ className: "tile", ariaLabel, onclick }, thumbnail(item.id)),
  );
}

renderOn(["search"], ({ search }) => {
  if (!search) return;
  const { question, question_kind, suggestions, choices } = search;
  $("#ask").hidden = Boolean(search.found);
  setText($("#question"), question ?? NO_QUESTION);
  fill($("#choices"), choices, () => choices.map(question_kind === "confirm" ? suspect : choice));
  fill($("#suggestions"), { question, question_kind, suggestions, choices }, (asked) => {
    $("#suggestions").scrollLeft = 0;
    return answersTo(asked);
  });
  box.placeholder = suggestions.length ? "or in your own words" : "in your own words";
  $("#skip").hidden = !question;
  $("#undo").disabled = !search.can_undo;
});

renderOn(["pending"], ({ pending }) => ($("#search").ariaBusy = pending ? "true" : null));
renderOn(["searchId"], () => (box.value = ""));

// The box keeps the focus, so that a phone's keyboard does not move the button under the finger.
$("#ask").onmousedown = (event) => {
  if (document.activeElement === box && event.target.closest("button")) event.preventDefault();
};
$("#ask").onsubmit = (event) => {
  event.preventDefault();
  if (box.value.trim()) reply(sendTyped);
};
$("#skip").onclick = () => reply(() => answer(""));
$("#undo").onclick = undo;
