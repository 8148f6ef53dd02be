// Keeping the page current: it polls the server, and reads again whatever has changed there.

import { loadLibrary } from "./folders.js";
import { followJob, isRunning } from "./job.js";
import { complain } from "./notice.js";
import { loadSaved } from "./saved.js";
import { loadSearch } from "./search.js";
import { api } from "./server.js";
import { renderOn, state, update } from "./state.js";

const PAUSE = { indexing: 500, ok: 2000, lost: 1000, locked: 3000 }; // milliseconds
let version = null; // of the index, as the page shows it; null if all must be read again
let wake = () => {};
let wanted = false;

function pollNow() {
  wanted = true;
  wake();
}

export function loadScreen() {
  const loaders = { start: loadSaved, search: loadSearch, library: loadLibrary };
  return loaders[state.screen]();
}

async function poll() {
  const { job } = state;
  const status = await api("GET", "status");
  if (job === state.job) await followJob(status.indexing);
  const [changed, returned] = [status.version !== version, version === null];
  version = status.version;
  try {
    if (changed) update({ gallery: await api("GET", "gallery") });
    // Problem files and missing folders come and go without a change to any item.
    const stale = { start: returned, search: changed, library: true };
    if (stale[state.screen]) await loadScreen();
  } catch (error) {
    version = null;
    throw error;
  }
  if (returned) reloadBrokenPictures();
}

function reloadBrokenPictures() {
  for (const picture of document.images) {
    if (picture.complete && !picture.naturalWidth) picture.setAttribute("src", picture.src);
  }
}

export async function keepCurrent() {
  let said = null;
  for (;;) {
    wanted = false;
    try {
      if (!document.hidden || !state.gallery) await poll();
      said = null;
    } catch (error) {
      if (error.message !== said) complain(error);
      said = error.message;
    }
    const pause = PAUSE[isRunning() && state.connection === "ok" ? "indexing" : state.connection];
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, wanted ? 0 : pause);
    });
  }
}

renderOn(["connection"], ({ connection }) => {
  if (connection !== "ok") version = null;
});

let running = false;
renderOn(["job"], () => {
  if (isRunning() && !running) pollNow();
  running = isRunning();
});

renderOn(["forgetting"], pollNow);
addEventListener("focus", pollNow);
addEventListener("online", pollNow);
document.addEventListener("visibilitychange", pollNow);
