// The end of a search: what was found, its original, and what was taken just before and after.

import { $, button, el, fill, hasMouse, quiet, thumbnail } from "./dom.js";
import { undo } from "./search.js";
import { api, stream } from "./server.js";
import { Stage } from "./stage.js";
import { renderOn, state, update } from "./state.js";
import { clock, dated, labelOf, momentOf, nameOf } from "./words.js";

const stage = new Stage($("#ending .stage"));
const match = () => (state.screen === "search" && state.search?.found) || null;

function neighbour(item) {
  const onclick = () => update({ viewed: item });
  const when = item.path === match().path ? `At ${clock(item.time)}` : dated(item.taken);
  return el(
    "li",
    {},
    button(
      { className: "tile", ariaLabel: `Open ${labelOf(item)}`, onclick },
      thumbnail(item.id),
      item.offline && el("span", { className: "badge offline" }, "Offline"),
    ),
    quiet(when),
  );
}

async function showAround(item) {
  const around = item && (await api("GET", `searches/${state.searchId}/around?item=${item.id}`));
  if (item?.id !== match()?.id) return;
  const undated = item?.taken === null && item.time === null;
  const side = (name) =>
    el(
      "section",
      {},
      el("h3", {}, `Just ${name}`),
      around[name].length
        ? el("ul", {}, ...around[name].map(neighbour))
        : quiet("Nothing in the index."),
    );
  fill($("#around"), [item?.id, around], () =>
    undated
      ? quiet("It has no capture time, so what came before and after is unknown.")
      : item && ["before", "after"].map(side),
  );
}

renderOn(["search", "screen", "gallery", "connection"], ({ connection }) => {
  const item = match();
  const wasShown = !$("#ending").hidden;
  $("#ending").hidden = !item;
  $("#candidates").hidden = $("#narrow").hidden = Boolean(item);
  if (connection === "ok" || !item) {
    stage.show(item);
    showAround(item);
  }
  if (!item) return;
  $("#match").textContent = `Found: ${nameOf(item.path)}`;
  $("#match-when").textContent = momentOf(item);
  $("#match-where").textContent = item.path;
  $("#match-play").hidden = item.time === null || item.offline;
  $("#match-original").hidden = item.offline;
  if (wasShown) return;
  $("#match").focus({ preventScroll: true });
  scrollTo({ top: 0 });
});

$("#match-original").onclick = () => stream(`items/${match().id}/original`);
$("#match-play").onclick = () => stage.play($("#match-play"));
$("#reopen").onclick = async () => {
  if (state.pending) return;
  await undo();
  if (hasMouse()) $("#answer").focus();
};
