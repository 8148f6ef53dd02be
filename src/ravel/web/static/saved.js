// The saved searches on the first screen. A deleted one keeps its row, with an Undo.

import { $, button, el, fill, iconButton, quiet, thumbnail } from "./dom.js";
import { api, ask } from "./server.js";
import { renderOn, state, update } from "./state.js";
import { dated, nameOf, periodOf, plural } from "./words.js";

const AT_ONCE = 50;
const FEW = 5; // searches, among which nobody needs to look one up
let latest = 0;

// Lists the searches that have the typed words, after those `kept` from the list on show.
export async function loadSaved(kept = []) {
  const [text, turn] = [$("#find").value.trim(), ++latest];
  const offset = kept.filter(({ deleted }) => !deleted).length;
  const listed = await api(
    "GET",
    `searches?${new URLSearchParams({ text, offset, count: AT_ONCE + 1 })}`,
  );
  if (turn !== latest) return;
  const fresh = listed.slice(0, AT_ONCE).filter(({ id }) => !kept.some((row) => row.id === id));
  update({ saved: { rows: [...kept, ...fresh], more: listed.length > AT_ONCE, text } });
}

async function setDeleted(id, deleted) {
  await (deleted ? ask("DELETE", `searches/${id}`) : ask("POST", `searches/${id}/restore`));
  const rows = state.saved.rows.map((row) => (row.id === id ? { ...row, deleted } : row));
  update({ saved: { ...state.saved, rows } });
}

function pictureOf({ id, found, has_example }) {
  const example = () => el("img", { loading: "lazy", alt: "", src: `api/searches/${id}/example` });
  const picture = found ? thumbnail(found) : has_example && example();
  if (picture) picture.onerror = () => picture.remove();
  return picture;
}

function row(search) {
  const { id, description, example_name, answers, filters, round, found, changed } = search;
  const title = example_name ? `${description}, like ${example_name}` : description;
  if (search.deleted) {
    const undo = button(
      { ariaLabel: `Undo deleting ${title}`, onclick: () => setDeleted(id, false) },
      "Undo",
    );
    return el("li", { className: "deleted" }, quiet(`Deleted: ${title}`), undo);
  }
  const told = [...answers, periodOf(filters), filters.folder && `in ${nameOf(filters.folder)}`];
  const about = [found && "Found", plural(round, "answer"), dated(changed)];
  const lines = [told, about].map((parts) => parts.filter(Boolean).join(" · ")).filter(Boolean);
  return el(
    "li",
    {},
    el(
      "a",
      { href: `#${id}` },
      el("div", {}, el("span", {}, title), ...lines.map(quiet)),
      pictureOf(search),
    ),
    iconButton("close", `Delete the search for ${title}`, () => setDeleted(id, true)),
  );
}

renderOn(["saved"], ({ saved: { rows, more, text } }) => {
  const looking = Boolean(text) || document.activeElement === $("#find");
  $("#recent").hidden = !rows.length && !looking;
  $("#find").hidden = rows.length <= FEW && !looking;
  $("#unlisted").hidden = rows.length > 0;
  $("#older").hidden = !more;
  fill($("#recent ul"), rows, () => rows.map(row));
});

let timer;
$("#find").oninput = () => {
  clearTimeout(timer);
  timer = setTimeout(loadSaved, 200);
};
$("#older").onclick = () => loadSaved(state.saved.rows);
