// The first screen: a description and an example picture, from which a search starts.

import { $, el, fill, hasMouse, icon, thumbnail } from "./dom.js";
import { complain } from "./notice.js";
import { openSearch } from "./search.js";
import { api } from "./server.js";
import { renderOn, state, update } from "./state.js";

const MAX_EXAMPLE = 32 * 2 ** 20;
const MAX_NAME = 255;

function useExample(example) {
  $("#file").value = "";
  if (example?.size > MAX_EXAMPLE)
    return complain(new Error("An example picture can be up to 32 MB."));
  update({ example });
  $("#description").focus();
}

const inBase64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.indexOf(",") + 1));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });

async function start() {
  const { example } = state;
  const search = await api("POST", "searches", {
    description: $("#description").value,
    example: example && (await inBase64(example)),
    example_name: example?.name.slice(0, MAX_NAME),
  });
  $("#description").value = "";
  update({ example: null });
  if (state.screen !== "start") return;
  openSearch(search.id, search);
  history.pushState(null, "", `#${search.id}`);
  update({ screen: "search" });
}

renderOn(["screen", "gallery"], ({ screen, gallery }) => {
  const ready = screen === "start" && gallery?.items > 0;
  const appears = ready && $("#ready").hidden;
  $("#nothing").hidden = gallery?.items !== 0;
  $("#ready").hidden = !ready;
  $("#practice").hidden = !gallery?.practice;
  fill(
    $("#practice div"),
    gallery?.practice,
    (id) => id && Object.assign(thumbnail(id), { alt: "The figure to look for" }),
  );
  if (appears && hasMouse() && !$("dialog[open]")) $("#description").focus();
});

renderOn(["example"], ({ example }) => {
  URL.revokeObjectURL($("#example img")?.src ?? "");
  $("#example").hidden = !example;
  const picture = example ? [el("img", { src: URL.createObjectURL(example), alt: "" })] : [];
  $("#example").replaceChildren(...picture, icon("close"));
  $("#description").placeholder = example ? "add words, or just search" : "a woman in a red top";
});

renderOn(["starting"], ({ starting }) => ($("#describe").ariaBusy = starting ? "true" : null));

$("#describe").onsubmit = (event) => {
  event.preventDefault();
  if (state.starting) return;
  update({ starting: true, notice: null });
  start().finally(() => update({ starting: false }));
};
$("#choose").onclick = () => $("#file").click();
$("#file").onchange = () => useExample($("#file").files[0] ?? null);
$("#example").onclick = () => useExample(null);
addEventListener("dragover", (event) => event.preventDefault());
for (const [name, carrier] of Object.entries({ drop: "dataTransfer", paste: "clipboardData" })) {
  addEventListener(name, (event) => {
    const [file] = event[carrier].files;
    if (file) event.preventDefault();
    if (file && state.screen === "start") useExample(file);
  });
}
