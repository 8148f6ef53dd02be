// Forgetting a folder or a file, after a confirmation.

import { $, modal } from "./dom.js";
import { loadLibrary } from "./folders.js";
import { tell } from "./notice.js";
import { api } from "./server.js";
import { renderOn, state, update } from "./state.js";
import { nameOf, plural } from "./words.js";

const setOpen = modal($("#confirm"), () => update({ forgetting: null }));

// `items` is the number that a folder holds.
export const confirmForgetting = ({ path, items }) =>
  update({ forgetting: { path, items }, notice: null });

renderOn(["forgetting"], ({ forgetting }) => {
  setOpen(forgetting);
  if (!forgetting) return;
  const { path, items, sent } = forgetting;
  $("#confirming").textContent = `Forget ${nameOf(path)}?`;
  $("#confirm .path").textContent = path;
  $("#forget").textContent = items ? `Forget ${plural(items, "item")}` : "Forget it";
  $("#forget").ariaBusy = sent ? "true" : null;
  $("#confirm .shut").disabled = Boolean(sent);
});

$("#forget").onclick = async () => {
  const { path, sent } = state.forgetting;
  if (sent) return;
  update({ forgetting: { ...state.forgetting, sent: true } });
  const { items } = await api("POST", "forgetting", { path }).finally(() =>
    update({ forgetting: null }),
  );
  update({ job: null });
  tell(`Forgot ${nameOf(path)}${items ? `: ${plural(items, "item")}` : ""}.`);
  await loadLibrary();
};
