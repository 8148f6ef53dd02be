// The ticked items, which stay in view until they are cleared, and what is saved or exported.

import { $, button, el, fill, icon, setText, thumbnail } from "./dom.js";
import { complain } from "./notice.js";
import { download, idsOf, stream } from "./server.js";
import { renderOn, state, update } from "./state.js";
import { labelOf, number, plural } from "./words.js";

const MAX_SELECTED = 200;

export const isSelected = (id) => state.selected.some((item) => item.id === id);

export function toggleSelected(item) {
  const others = state.selected.filter(({ id }) => id !== item.id);
  if (isSelected(item.id)) update({ selected: others });
  else if (others.length < MAX_SELECTED) update({ selected: [...others, item] });
  else complain(new Error(`Up to ${MAX_SELECTED} items can be selected at once.`));
}

const reachable = () => state.selected.filter(({ offline }) => !offline);

// Says what an export holds: in words, and as a query.
function exported({ selected, search }) {
  if (selected.length)
    return [`Only the ${plural(selected.length, "selected item")}`, idsOf(selected)];
  if (search.found) return ["Only the item that you found", idsOf([search.found])];
  const { length } = search.results;
  return [`The ${plural(length, "candidate")} on show`, `count=${Math.max(length, 1)}`];
}

function ticked(item) {
  const label = `Deselect ${labelOf(item)}`;
  return el(
    "li",
    {},
    button(
      { className: "mark", ariaLabel: label, title: label, onclick: () => toggleSelected(item) },
      thumbnail(item.id),
      icon("close"),
    ),
  );
}

renderOn(["search", "selected"], ({ search, selected }) => {
  const files = new Set(reachable().map(({ path }) => path)).size;
  const offline = selected.length - reachable().length;
  const away = offline ? `, ${number(offline)} offline` : "";
  $("#selection").hidden = !selected.length;
  setText($("#selection p"), `${number(selected.length)} selected${away}`);
  fill($("#selection ul"), selected, () => selected.map(ticked));
  Object.assign($("#copy"), { textContent: `Save ${plural(files, "original")}`, disabled: !files });
  if (search) $("#export p").textContent = exported(state)[0];
});

const save = (name, suffix) =>
  download(
    `searches/${state.searchId}/${name}.${suffix}?${exported(state)[1]}`,
    `ravel-${state.searchId.slice(0, 6)}.${suffix}`,
  );

$("#report").onclick = () => save("report", "html");
$("#csv").onclick = () => save("results", "csv");
$("#copy").onclick = () => stream(`originals.zip?${idsOf(reachable())}`);
$("#deselect").onclick = () => update({ selected: [] });
addEventListener("click", ({ target }) => {
  if (!target.closest("#export summary")) $("#export").open = false;
});
$("#export").onkeydown = (event) => {
  if (event.key !== "Escape") return;
  $("#export").open = false;
  $("#export summary").focus();
};
