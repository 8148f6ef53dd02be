// Choosing a folder under the server's roots, and watching it being indexed.

import { $, api, calm, el, gallery, icon, nameOf, plural } from "./page.js";

let here = null;
let whenChanged;
let timer;

export async function watchIndexing(changed) {
  whenChanged = changed;
  const status = await api("GET", "indexing");
  if (status.state === "running") follow(status);
}

async function browse(path) {
  const listing = await api("GET", path ? `folders?${new URLSearchParams({ path })}` : "folders");
  here = listing.path;
  const entry = (to, name, picture) => el("li", {}, el("button", { type: "button", className: "plain", onclick: () => browse(to) }, icon(picture), name));
  const up = listing.parent || (here && gallery.roots.length > 1) ? [entry(listing.parent, "Back", "left")] : [];
  const inside = listing.folders.map((folder) => entry(folder, here ? nameOf(folder) : folder, "folder"));
  $("#here").textContent = here ?? "Choose where to look.";
  $("#folders").replaceChildren(...up, ...inside);
  $("#folders").hidden = !$("#folders").children.length;
  $("#index").disabled = !here;
  ($("#folders button") ?? $("#index")).focus();
}

async function follow(status) {
  clearTimeout(timer);
  const running = status.state === "running";
  $("#pick").hidden = running;
  $("#progress").hidden = false;
  $("#job").hidden = $("#stop").hidden = $("#progress progress").hidden = !running;
  for (const bar of document.querySelectorAll("progress")) {
    if (status.total) bar.value = status.done / status.total;
    else bar.removeAttribute("value");
  }
  $("#job span").textContent = `Adding ${nameOf(status.path)}`;
  $("#progress p").textContent = summary(status);
  const skipped = Object.entries(status.report?.skipped ?? {}).slice(0, 100);
  $("#progress ul").replaceChildren(...skipped.map(([path, why]) => el("li", {}, `Skipped ${nameOf(path)}: ${why}`)));
  if (running) timer = setTimeout(() => api("GET", "indexing").then(follow), 400);
  else await whenChanged();
}

function summary({ state, path, label, done, total, error, report }) {
  if (state === "running") return total ? `${label}: ${done.toLocaleString("en")} of ${total.toLocaleString("en")}` : `${label}…`;
  if (state === "failed") return `${nameOf(path)} could not be added: ${error}`;
  if (state === "stopped") return "Stopped. Add the folder again to go on from here.";
  const changes = ["added", "updated", "moved", "removed", "unchanged"].filter((name) => report[name]);
  const told = changes.map((name) => `${plural(report[name], "file")} ${name}`).join(", ");
  return `${nameOf(path)}: ${told || "no pictures or video found"}.`;
}

$("#add").onclick = $("#add-first").onclick = $("#job").onclick = async () => {
  const { roots } = gallery;
  calm();
  $("#no-roots").hidden = roots.length > 0;
  $("#pick").hidden = !roots.length || !$("#job").hidden;
  $("#adder").showModal();
  if (roots.length) await browse(here ?? (roots.length === 1 ? roots[0] : null));
};
$("#pick").onsubmit = async (event) => {
  event.preventDefault();
  await follow(await api("POST", "indexing", { path: here, people: $("#people").checked || null }));
};
$("#stop").onclick = () => api("DELETE", "indexing").then(follow);
