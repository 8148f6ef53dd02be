// An add or a rescan: starting it, its progress, and what came of it.

import { $, button, el, setText } from "./dom.js";
import { tell } from "./notice.js";
import { api } from "./server.js";
import { renderOn, state, update } from "./state.js";
import { nameOf, number, plural } from "./words.js";

const DOING = { add: "Adding", rescan: "Rescanning", restore: "Bringing back files in" };
const CHANGES = ["added", "updated", "moved", "removed", "unchanged"];
const PROBLEMS = { text: "See the problem files", to: "#library" };
let starting = false;

export const isRunning = () => state.job?.state === "running";

// `route` is "indexing" or "rescan".
export async function startJob(route, body) {
  if (starting || isRunning()) return;
  starting = true;
  update({ notice: null });
  const job = await api("POST", route, body).finally(() => (starting = false));
  update({ job: { ...job, state: "running", request: [route, body] } }); // the next poll ends it
}

// Takes in the server's latest indexing.
export async function followJob(told) {
  const known = state.job;
  if (told.state !== "running" && !isRunning()) return;
  if (told.state === "done") told = await api("GET", "indexing");
  if (known !== state.job) return;
  const request = told.id === known?.id ? known.request : null;
  const job = told.state === "idle" ? { ...known, state: "interrupted" } : { ...told, request };
  update({ job });
  if (isRunning()) return;
  if (!state.picker && state.screen !== "library")
    tell(summary(job), problemsOf(job) ? PROBLEMS : null);
}

const subjectOf = ({ path }) => (path ? nameOf(path) : "all folders");
const titleOf = (job) => `${DOING[job.kind]} ${subjectOf(job)}`;
const problemsOf = ({ report }) => Object.keys({ ...report?.skipped, ...report?.damaged }).length;

function summary(job) {
  const { label, done, total, report } = job;
  const steps = total ? `: ${number(done)} of ${number(total)}` : "…";
  const kept = "What was read so far is kept.";
  if (job.state === "running") return `${titleOf(job)}. ${label}${steps}`;
  if (job.state === "failed") return `${titleOf(job)} failed: ${job.error}`;
  if (job.state === "stopped") return `${titleOf(job)} was stopped. ${kept}`;
  if (job.state === "interrupted") return `${titleOf(job)} stopped when the server did. ${kept}`;
  const counted = (count, fate) => count && `${plural(count, "file")} ${fate}`;
  const told = [
    ...CHANGES.map((name) => counted(report[name], name)),
    counted(Object.keys(report.skipped).length, "skipped"),
    counted(Object.keys(report.damaged).length, "read only in part"),
    counted(report.forgotten, "left out as forgotten"),
    counted(report.kept, "offline"),
  ].filter(Boolean);
  const subject = job.path ? nameOf(job.path) : "All folders";
  return `${subject}: ${told.join(", ") || "no pictures or video found"}.`;
}

// Fills a panel with the job's progress, and keeps it current.
function follow(panel) {
  const text = el("p", { role: "status" });
  const bar = el("progress", { ariaLabel: "Indexing" });
  const stop = button({ onclick: () => api("DELETE", "indexing") }, "Stop");
  const again = button({ onclick: () => startJob(...state.job.request) }, "Go on");
  const problems = el("a", { className: "button", href: PROBLEMS.to }, PROBLEMS.text);
  problems.onclick = () => update({ picker: null });
  panel.append(text, bar, stop, again, problems);
  renderOn(["job", "picker"], ({ job, picker }) => {
    panel.hidden = !job;
    setText(text, job ? summary(job) : "");
    if (!job) return;
    showProgress(bar, job);
    bar.hidden = stop.hidden = !isRunning();
    again.hidden = !job.request || ["running", "done"].includes(job.state);
    problems.hidden = !picker || !problemsOf(job);
  });
}

function showProgress(bar, { done, total }) {
  if (total) bar.value = done / total;
  else bar.removeAttribute("value");
}

document.querySelectorAll(".progress").forEach(follow);

renderOn(["job"], ({ job }) => {
  $("#job").hidden = !isRunning();
  if (!job) return;
  $("#job span").textContent = titleOf(job);
  showProgress($("#job progress"), job);
});
