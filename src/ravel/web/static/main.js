// The address decides what is shown: nothing after # is the start, and an id is that search.

import { watchIndexing } from "./adder.js";
import { $, calm, complain, refreshGallery } from "./page.js";
import { closeSearch, openSearch, refreshSearch } from "./search.js";
import { showStart } from "./start.js";

async function route() {
  const id = location.hash.slice(1);
  closeSearch();
  await refreshGallery();
  if (id) {
    try {
      await openSearch(encodeURIComponent(id));
    } catch (error) {
      history.replaceState(null, "", location.pathname);
      complain(error);
    }
  }
  const searching = Boolean(location.hash.slice(1));
  $("#start").hidden = searching;
  $("#search").hidden = $("#new").hidden = !searching;
  if (!searching) await showStart();
  else if (matchMedia("(pointer: fine)").matches) $("#answer").focus();
}

addEventListener("hashchange", route);
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  complain(event.reason);
});
$("#error button").onclick = calm;
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.onclick = ({ target }) => target.closest(".shut") && dialog.close();
  dialog.setAttribute("closedby", "any");
}
route();
watchIndexing(async () => {
  await refreshGallery();
  await ($("#search").hidden ? showStart() : refreshSearch());
});
