// The first screen: a description, an example picture, and the searches to go back to.

import { $, api, ask, calm, dated, el, gallery, iconButton, plural, thumbnail } from "./page.js";
import { handOver } from "./search.js";

const MAX_EXAMPLE = 32 * 2 ** 20;
let example = null;

export async function showStart() {
  document.title = "Ravel";
  $("#nothing").hidden = gallery.items > 0;
  $("#ready").hidden = !gallery.items;
  $("#practice").hidden = !gallery.practice;
  if (gallery.practice) $("#practice img").src = thumbnail(gallery.practice);
  if (!$("dialog[open]")) $("#description").focus();
  const searches = await api("GET", "searches");
  $("#recent").hidden = !searches.length;
  $("#recent ul").replaceChildren(...searches.map(recent));
}

function recent({ id, description, round, changed }) {
  const about = el("span", { className: "quiet" }, `${plural(round, "answer")} · ${dated(changed)}`);
  const remove = () => ask("DELETE", `searches/${id}`).then(showStart);
  const link = el("a", { href: `#${id}` }, el("span", {}, description), about);
  return el("li", {}, link, iconButton("close", `Delete the search for ${description}`, remove));
}

async function useExample(file) {
  if (file?.size > MAX_EXAMPLE) throw new Error("An example picture can be up to 32 MB.");
  example = file;
  URL.revokeObjectURL($("#example img").src);
  $("#example").hidden = !file;
  if (file) $("#example img").src = URL.createObjectURL(file);
  $("#description").placeholder = file ? "add words, or just search" : "a woman in a red top";
  $("#file").value = "";
  $("#description").focus();
}

const inBase64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.indexOf(",") + 1));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });

$("#describe").onsubmit = async (event) => {
  event.preventDefault();
  if ($("#describe").ariaBusy) return;
  calm();
  $("#describe").ariaBusy = "true";
  try {
    const asked = { description: $("#description").value, example: example && (await inBase64(example)) };
    const search = await api("POST", "searches", asked);
    $("#description").value = "";
    useExample(null);
    handOver(search);
    location.hash = search.id;
  } finally {
    $("#describe").ariaBusy = null;
  }
};
$("#choose").onclick = () => $("#file").click();
$("#file").onchange = () => useExample($("#file").files[0]);
$("#example").onclick = () => useExample(null);
addEventListener("dragover", (event) => event.preventDefault());
for (const [name, carrier] of [["drop", "dataTransfer"], ["paste", "clipboardData"]]) {
  addEventListener(name, (event) => {
    const [file] = event[carrier].files;
    if (file) event.preventDefault();
    if (file && !$("#start").hidden) useExample(file);
  });
}
