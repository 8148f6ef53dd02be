// The dialog in which a folder under the server's roots is chosen and added.

import { $, button, el, fill, icon, modal } from "./dom.js";
import { loadLibrary, peopleIn } from "./folders.js";
import { isRunning, startJob } from "./job.js";
import { api } from "./server.js";
import { renderOn, state, update } from "./state.js";
import { nameOf } from "./words.js";

const setOpen = modal($("#adder"), () => update({ picker: null }));

async function browse(path) {
  const query = path ? `?${new URLSearchParams({ path })}` : "";
  const [listing] = await Promise.all([api("GET", `folders${query}`), loadLibrary()]);
  if (!state.picker) return;
  update({ picker: { listing, people: listing.path ? peopleIn(listing.path) : false } });
  ($("#folders button") ?? $("#index")).focus();
}

function open() {
  const { roots } = state.gallery;
  update({ picker: {}, notice: null, job: isRunning() ? state.job : null });
  if (roots.length) return browse(roots.length === 1 ? roots[0] : null);
}

function entries({ path, parent, folders }) {
  const entry = (to, name, picture) =>
    el("li", {}, button({ className: "plain", onclick: () => browse(to) }, icon(picture), name));
  return [
    (parent || (path && state.gallery.roots.length > 1)) && entry(parent, "Back", "left"),
    folders.map((folder) => entry(folder, path ? nameOf(folder) : folder, "folder")),
  ];
}

renderOn(["picker", "job"], ({ picker, gallery }) => {
  setOpen(picker);
  if (!picker) return;
  const { listing, people } = picker;
  $("#no-roots").hidden = gallery.roots.length > 0;
  $("#pick").hidden = !listing || isRunning();
  if (!listing) return;
  $("#here").textContent = listing.path ?? "Choose where to look.";
  fill($("#folders"), listing, entries);
  Object.assign($("#people"), { checked: Boolean(people), indeterminate: people === null });
  $("#mixed").hidden = people !== null;
  $("#index").disabled = $("#people").disabled = !listing.path;
});

renderOn(["gallery"], ({ gallery }) => ($("#add").disabled = !gallery));

for (const name of ["#add", "#add-first"]) $(name).onclick = open;
$("#people").onchange = ({ target }) =>
  update({ picker: { ...state.picker, people: target.checked } });
$("#pick").onsubmit = (event) => {
  event.preventDefault();
  startJob("indexing", { path: state.picker.listing.path, people: state.picker.people });
};
