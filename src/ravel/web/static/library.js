// The library screen: the added folders with their state, and the files that could not be read.

import { $, button, el, fill, quiet, setText } from "./dom.js";
import { isUnderRoots, peopleIn } from "./folders.js";
import { confirmForgetting } from "./forgetting.js";
import { isRunning, startJob } from "./job.js";
import { renderOn, state, update } from "./state.js";
import { nameOf, number, plural, sentence } from "./words.js";

const PROBLEMS_AT_FIRST = 50;
const PROBLEMS_AT_ONCE = 1000;
const STATES = {
  offline: "Its drive is not plugged in. Its items are still found, and marked as offline.",
  missing:
    "It is no longer there. Its items stay until you add it under its new name, or forget it.",
};
const OUTSIDE =
  "It lies outside the server’s roots, so it cannot be forgotten or changed from this page. " +
  "Use the command line, or start the server with it as a --root.";

const action = (text, path, onclick, className = "") =>
  button({ className, ariaLabel: `${text}: ${path}`, disabled: isRunning(), onclick }, text);

function peopleBox({ path, state: presence }) {
  const people = peopleIn(path);
  const box = el("input", {
    type: "checkbox",
    checked: Boolean(people),
    indeterminate: people === null,
  });
  box.disabled = isRunning() || presence !== "present" || !isUnderRoots(path);
  box.onclick = (event) => {
    event.preventDefault(); // the box shows the setting, once the server has taken it
    startJob("indexing", { path, people: !people, restore: false });
  };
  return el("label", { className: "tick" }, box, "Find each person");
}

function folderRow(folder) {
  const { path, items } = folder;
  const [present, ours] = [folder.state === "present", isUnderRoots(path)];
  const restore = () => startJob("indexing", { path, restore: true });
  return el(
    "li",
    { className: "panel" },
    el(
      "div",
      { className: "row" },
      el("h3", {}, nameOf(path)),
      el("span", { className: `state ${folder.state}` }, sentence(folder.state)),
      el("span", { className: "items" }, plural(items, "item")),
    ),
    el("p", { className: "path quiet" }, path),
    ...[STATES[folder.state], !ours && OUTSIDE].map((text) => text && el("p", {}, text)),
    el(
      "div",
      { className: "row actions" },
      peopleBox(folder),
      present && action("Rescan", path, () => startJob("rescan", { path })),
      present && ours && action("Bring back forgotten files", path, restore),
      ours && action("Forget", path, () => confirmForgetting({ path, items }), "danger"),
    ),
  );
}

function problemRow({ path, reason, partly_read }) {
  const fate = `${partly_read ? "Read only in part" : "Skipped"}: ${reason}`;
  return el(
    "li",
    {},
    el("div", {}, el("b", {}, nameOf(path)), el("span", {}, fate), quiet(path)),
    isUnderRoots(path) && action("Forget", path, () => confirmForgetting({ path }), "plain"),
  );
}

renderOn(["library", "gallery", "job", "problemsShown"], ({ library, gallery, problemsShown }) => {
  $("#holdings").hidden = !library || !gallery;
  if (!library || !gallery) return;
  const { items, folders, elsewhere, problems } = library;
  const context = [isRunning(), gallery.roots];
  const alone = elsewhere
    ? ` Added as single files, outside of these folders: ${number(elsewhere)}.`
    : "";
  setText($("#held"), `${plural(items, "item")}, ${plural(folders.length, "folder")}.${alone}`);
  $("#rescan").disabled = isRunning() || !folders.some((folder) => folder.state === "present");
  $("#no-folders").hidden = folders.length > 0;
  fill($("#added"), [folders, context], () => folders.map(folderRow));

  const shown = problems.slice(0, PROBLEMS_AT_FIRST + problemsShown);
  const rest = Math.min(problems.length - shown.length, PROBLEMS_AT_ONCE);
  $("#problems h2").textContent = problems.length
    ? plural(problems.length, "problem file")
    : "No problem files";
  fill($("#problems ul"), [shown, context], () => shown.map(problemRow));
  Object.assign($("#more-problems"), { hidden: !rest, textContent: `Show ${number(rest)} more` });
});

$("#rescan").onclick = () => startJob("rescan", {});
$("#more-problems").onclick = () =>
  update({ problemsShown: state.problemsShown + PROBLEMS_AT_ONCE });
