// The address decides the screen: nothing after # is the start, #library the library, and an id
// is that search.

import "./screen.js"; // first, so that a screen is visible before its parts are drawn and focused
import "./taps.js";
import "./keys.js";
import "./start.js";
import "./story.js";
import "./question.js";
import "./filters.js";
import "./grid.js";
import "./viewer.js";
import "./ending.js";
import "./library.js";
import "./adder.js";
import { showNotice } from "./notice.js";
import { openSearch } from "./search.js";
import { renderOn, update } from "./state.js";
import { keepCurrent, loadScreen } from "./sync.js";

function route() {
  const name = location.hash.slice(1);
  const screen = name === "library" ? "library" : name ? "search" : "start";
  if (screen === "search") openSearch(name);
  update({ screen, notice: null, viewed: null, picker: null, forgetting: null });
}

// Last, so that the notice finds the dialog that has just been opened.
renderOn(["notice", "connection", "viewed", "picker", "forgetting"], showNotice);

addEventListener("hashchange", () => {
  route();
  loadScreen();
});
route();
keepCurrent();
