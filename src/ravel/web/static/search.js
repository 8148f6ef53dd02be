// One search: the question, what was understood, the marks and the filters.

import { clearGrid, showGrid } from "./grid.js";
import { $, api, calm, el, gallery, icon, iconButton, nameOf, plural, thumbnail } from "./page.js";

const PAGE = 24;
const MOST = 600;
let search = null;
let count = PAGE;
let started = null;
let queue = Promise.resolve();

// A search that has just been started needs no second request.
export const handOver = (view) => (started = view);
export const refreshSearch = () => change("GET", "");

export async function openSearch(id) {
  const view = started?.id === id ? started : await api("GET", `searches/${id}`);
  started = null;
  count = PAGE;
  clearGrid();
  $("#answer").value = "";
  $("#filters").hidden = !Object.values(view.filters).some(Boolean);
  show(view);
}

export function closeSearch() {
  search = null;
  $("#viewer").close();
}

// One at a time, in the order of the clicks.
function change(method, path, body) {
  const { id } = search;
  const run = async () => {
    calm();
    $("#search").ariaBusy = "true";
    try {
      const view = await api(method, `searches/${id}${path}?count=${count}`, body?.());
      if (search?.id === id) show(view);
    } catch (error) {
      if (error.status === 409) show(await api("GET", `searches/${id}?count=${count}`));
      throw error;
    } finally {
      $("#search").ariaBusy = null;
    }
  };
  const done = queue.then(run);
  queue = done.catch(() => {});
  return done.then(); // a promise of its own, so that a failure nobody awaits is still shown
}

let answering = false;
async function answer(text) {
  if (answering) return; // a double tap must not answer the next question too
  answering = true;
  const { question } = search;
  const typed = $("#answer").value;
  const told = () => ({ text, revision: search.question === question ? search.revision : -1 });
  await change("POST", "/answers", told).finally(() => (answering = false));
  if ($("#answer").value === typed) $("#answer").value = "";
  scrollTo({ top: 0 });
}

const undo = () => search.can_undo && change("POST", "/undo", () => ({ revision: search.revision }));
const edit = (fact, text) => change("POST", "/edits", () => ({ fact, text }));

// Giving an item the mark that it has takes the mark off.
function mark(id, kind) {
  const marked = () => search[kind === "like" ? "liked" : "rejected"].includes(id);
  return change("PUT", `/marks/${id}`, () => ({ mark: marked() ? null : kind }));
}

function show(view) {
  search = view;
  const focused = document.activeElement;
  document.title = `${view.description} · Ravel`;
  $("#opening h1").textContent = view.description;
  const picture = view.has_example ? `api/searches/${view.id}/example` : gallery.practice && thumbnail(gallery.practice);
  Object.assign($("#opening img"), { hidden: !picture, alt: "What you are looking for" }, picture && { src: picture });
  $("#turns").replaceChildren(...view.turns.flatMap(turn));
  $("#chips").replaceChildren(...view.understood.map(chip));
  $("#marks").replaceChildren(...marks("like", "more like this", view.liked), ...marks("reject", "not this", view.rejected));
  const kinds = [...new Set(["person", "thing", view.sought])];
  $("#sought").replaceChildren(...kinds.map((kind, i) => new Option(i < 2 ? `a ${kind}` : kind, kind, false, kind === view.sought)));
  const ending = view.found ? `Found: ${nameOf(view.found.path)}` : "Nothing more to ask. Does anything else come to mind?";
  $("#question").textContent = view.question ?? ending;
  $("#answer").placeholder = view.suggestions.length ? "or in your own words" : "in your own words";
  $("#suggestions").replaceChildren(...view.suggestions.map(suggestion));
  $("#suggestions").scrollLeft = 0;
  $("#skip").hidden = !view.question;
  $("#undo").disabled = !view.can_undo;

  const leftOut = view.left_out.map((topic) => `Left out the part about ${topic}: Ravel does not search by it.`);
  $("#notes").replaceChildren(...[...leftOut, ...view.hints].map((text) => el("p", {}, text)));
  $("#summary").textContent = `${plural(view.candidates, "candidate")}, best first`;
  $("#none").hidden = view.results.length > 0;
  $("#more").hidden = view.results.length < count || count >= Math.min(MOST, view.candidates);
  $("#report").href = `api/searches/${view.id}/report.html?count=${count}`;
  $("#csv").href = `api/searches/${view.id}/results.csv?count=${count}`;
  showFilters(view.filters);
  showGrid(view, mark);
  $("#story").scrollTop = $("#story").scrollHeight;
  const lost = !focused.isConnected || focused.disabled || focused.hidden;
  if (lost && document.activeElement === document.body) ($("#suggestions button") ?? $("#answer")).focus({ preventScroll: true });
}

const turn = ({ question, answer }) => [
  el("dt", {}, question || "Anything else?"),
  el("dd", { className: answer ? "" : "quiet" }, answer || "skipped"),
];

function suggestion(text) {
  const button = el("button", { type: "button", onclick: () => answer(text) }, text);
  if (CSS.supports("color", text)) {
    button.prepend(el("i", { className: "swatch" }));
    button.firstChild.style.background = text === "brown" ? "saddlebrown" : text;
  }
  return button;
}

function chip(fact) {
  const item = el("li", { className: /^(maybe )?(no|not) /.test(fact) ? "chip denied" : "chip" });
  const label = el("button", { type: "button", title: "Edit", ariaLabel: `Edit: ${fact}` }, fact);
  label.onclick = () => {
    const input = el("input", { value: fact, maxLength: 2000, size: fact.length + 4, ariaLabel: `Instead of ${fact}` });
    const form = el("form", {}, input);
    const cancel = () => {
      input.onblur = null;
      form.replaceWith(label);
    };
    input.onblur = cancel;
    input.onkeydown = ({ key }) => {
      if (key !== "Escape") return;
      cancel();
      label.focus();
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      cancel();
      label.focus();
      if (input.value.trim() !== fact) edit(fact, input.value);
    };
    label.replaceWith(form);
    input.focus();
    input.select();
  };
  item.append(label, iconButton("close", `Remove: ${fact}`, () => edit(fact, "")));
  return item;
}

function marks(kind, name, ids) {
  const label = `Take off the mark “${name}”`;
  return ids.map((id) =>
    el("button", { className: `mark ${kind}`, ariaLabel: label, title: label, onclick: () => mark(id, kind) },
      el("img", { src: thumbnail(id), alt: "" }), icon(kind === "like" ? "like" : "close")));
}

function showFilters(filters) {
  const { folder, source, after, before } = $("#filters").elements;
  const paths = [...gallery.folders, ...gallery.videos].map(({ path }) => path);
  const above = paths.reduce((a, b) => (a.length <= b.length ? a : b), paths[0] ?? "");
  const shared = above.slice(0, above.length - nameOf(above).length);
  const option = ({ path, items }) => new Option(`${path.startsWith(shared) ? path.slice(shared.length) : path} (${items})`, path);
  const kinds = gallery.videos.length ? [new Option("Photos", "photos"), new Option("Videos", "videos")] : [];
  folder.replaceChildren(new Option("Any folder", ""), ...gallery.folders.map(option));
  source.replaceChildren(new Option("Any source", ""), ...kinds, ...gallery.videos.map(option));
  for (const field of [folder, source, after, before]) {
    const value = filters[field.name] ?? "";
    if (field.options && ![...field.options].some((one) => one.value === value)) field.add(new Option(value, value));
    if (field !== document.activeElement || field.options) field.value = field.options ? value : value.slice(0, 16);
  }
  const used = Object.values(filters).filter(Boolean).length;
  $("#narrow span").textContent = used ? `Filter · ${used}` : "Filter";
  $("#narrow").ariaExpanded = String(!$("#filters").hidden);
  $("#widen").hidden = !used;
}

const filter = (filters) => change("PUT", "/filters", () => filters);
$("#filters").onchange = () => {
  const given = Object.fromEntries([...new FormData($("#filters"))].filter(([, value]) => value));
  if (given.before) given.before += ":59";
  if (!(given.before < given.after)) filter(given); // not while a year is half typed
};
$("#filters").onsubmit = (event) => event.preventDefault();
$("#clear").onclick = $("#widen").onclick = () => filter({});
$("#narrow").onclick = () => {
  $("#filters").hidden = !$("#filters").hidden;
  $("#narrow").ariaExpanded = String(!$("#filters").hidden);
};
$("#ask").onsubmit = (event) => {
  event.preventDefault();
  if ($("#answer").value.trim()) answer($("#answer").value);
};
$("#skip").onclick = () => answer("");
$("#sought").onchange = ({ target: { value } }) => change("PUT", "/sought", () => ({ sought: value }));
$("#undo").onclick = undo;
$("#more").onclick = () => {
  count = Math.min(count + PAGE, MOST);
  refreshSearch();
};
addEventListener("click", ({ target }) => target.closest("#export summary") || ($("#export").open = false));
addEventListener("keydown", (event) => {
  if (!search || $("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
  const toGrid = () => $("#grid .open")?.focus();
  const leave = event.key === "Escape" && event.target === $("#answer");
  const keys = { "/": () => $("#answer").focus(), g: toGrid, u: undo };
  const act = leave ? toGrid : !event.target.matches("input, select") && keys[event.key.toLowerCase()];
  if (act) {
    event.preventDefault();
    act();
  }
});
