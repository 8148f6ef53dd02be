// Which screen is visible, and the header above it.

import { $, hasMouse, setText } from "./dom.js";
import { renderOn } from "./state.js";
import { plural } from "./words.js";

renderOn(["screen", "search"], ({ screen, search }) => {
  const searching = screen === "search" && Boolean(search);
  const opens = searching && $("#search").hidden;
  $("#start").hidden = screen !== "start";
  $("#library").hidden = screen !== "library";
  $("#search").hidden = !searching;
  $("#opening-search").hidden = screen !== "search" || searching;
  $("#new").hidden = screen === "start";
  $("#to-library").ariaCurrent = screen === "library" ? "page" : null;
  const subject = searching ? search.description : screen === "library" && "Library";
  document.title = subject ? `${subject} · Ravel` : "Ravel";
  if (opens && hasMouse()) queueMicrotask(() => $("#answer").focus());
});

renderOn(["screen"], () => scrollTo({ top: 0 }));
renderOn(["gallery"], ({ gallery }) => setText($("#count"), plural(gallery.items, "item")));
