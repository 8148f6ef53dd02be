// The dialog that shows one item large, with the phrases that it fits and what is folded with it.

import { $, button, el, fill, modal, quiet, thumbnail } from "./dom.js";
import { found, holds, mark, toggleLike } from "./search.js";
import { api, stream } from "./server.js";
import { Stage } from "./stage.js";
import { renderOn, state, update } from "./state.js";
import { momentOf, nameOf } from "./words.js";

const MAX_SIMILAR = 60;
const stage = new Stage($("#stage"));
const setOpen = modal($("#viewer"), () => update({ viewed: null }));
let detailed = null; // the id of the item whose details are on show

// The viewed item's place among the candidates on show, or -1.
const place = () =>
  state.search.found ? -1 : state.search.results.findIndex((result) => holds(result, state.viewed));

async function showDetails(id) {
  detailed = id;
  $("#why").replaceChildren();
  $("#views").replaceChildren();
  if (!id) return;
  const paths = [`searches/${state.searchId}/why/${id}`, `items/${id}`];
  // The stage says why, if the item cannot be had.
  const [why, item] = await Promise.all(paths.map((path) => api("GET", path).catch(() => null)));
  if (id !== detailed || !why || !item) return;
  const line = (label, facts) =>
    facts.length ? [el("p", {}, quiet(label), facts.join(" · "))] : [];
  $("#why").replaceChildren(
    ...line("Seems to fit: ", why.fits),
    ...line("Does not seem to fit: ", why.misfits),
  );
  const view = (_, number) => Object.assign(thumbnail(id, number), { alt: `View ${number + 1}` });
  $("#views").replaceChildren(...(item.spots.length > 1 ? item.spots.map(view) : []));
}

function similar(item) {
  const ariaLabel = `Similar: ${nameOf(item.path)}`;
  const ariaPressed = String(item.id === state.viewed.id);
  return button(
    { ariaLabel, ariaPressed, onclick: () => update({ viewed: item }) },
    thumbnail(item.id),
  );
}

renderOn(["viewed", "search", "connection"], ({ viewed, search, connection }) => {
  setOpen(viewed);
  if (connection === "ok" || !viewed) stage.show(viewed);
  if (detailed !== viewed?.id) showDetails(viewed?.id);
  if (!viewed) return;
  const leader = search.results[place()];
  const group = leader?.similar.length ? [leader, ...leader.similar.slice(0, MAX_SIMILAR)] : [];
  fill($("#similar"), [viewed.id, group], () => group.map(similar));
  $("#viewed").textContent = `${leader ? `${place() + 1}. ` : ""}${nameOf(viewed.path)}`;
  $("#when").textContent = momentOf(viewed);
  $("#where").textContent = viewed.path;
  $("#previous").hidden = $("#next").hidden = !leader;
  $("#previous").disabled = place() === 0;
  $("#next").disabled = place() === search.results.length - 1;
  $("#like").ariaPressed = String(search.liked.includes(viewed.id));
  $("#like").hidden = $("#reject").hidden = Boolean(search.found);
  $("#found-it").hidden = viewed.id === search.found?.id;
  $("#play").hidden = viewed.time === null || viewed.offline;
  $("#original").hidden = viewed.offline;
  if (!$("#viewer").contains(document.activeElement) || document.activeElement.disabled)
    $("#viewer .shut").focus();
});

const step = (by) => update({ viewed: state.search.results[place() + by] });

$("#previous").onclick = () => step(-1);
$("#next").onclick = () => step(1);
$("#like").onclick = () => toggleLike(state.viewed.id);
$("#reject").onclick = () => mark(state.viewed.id, "reject");
$("#play").onclick = () => stage.play($("#play"));
$("#original").onclick = () => stream(`items/${state.viewed.id}/original`);
$("#found-it").onclick = () => {
  found(state.viewed.id);
  update({ viewed: null });
};
$("#viewer").onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("video")) return;
  const marks = event.repeat ? {} : { l: "#like", x: "#reject", f: "#found-it" };
  const name = { arrowleft: "#previous", arrowright: "#next", ...marks }[event.key.toLowerCase()];
  if (name && !$(name).hidden) $(name).click();
};
