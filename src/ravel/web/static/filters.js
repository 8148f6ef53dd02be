// The filters: a chip for each one in force, and the form that sets them.

import { $, el, fill, iconButton, setText } from "./dom.js";
import { filter } from "./search.js";
import { isSame, renderOn, state, update } from "./state.js";
import { nameOf, number, periodOf } from "./words.js";

const ANY_TIME = { after: null, before: null, when: null, undated: false };
const fields = $("#filters").elements;
const timeFields = [fields.after, fields.afterTime, fields.before, fields.beforeTime];

// Splits a limit into its day and its time. The time is empty where the whole day counts.
function split(limit, wholeDay) {
  const [day, time] = (limit ?? "T").slice(0, 16).split("T");
  return [day, time === wholeDay ? "" : time];
}

const timeValues = ({ after, before }) => [...split(after, "00:00"), ...split(before, "23:59")];

// Reads the form's time limit, or the reason why it cannot be applied.
function readTime() {
  const [from, fromTime, to, toTime] = timeFields.map(({ value }) => value);
  if (timeFields.some(({ validity }) => !validity.valid))
    return { problem: "The date or time is not complete" };
  if ((fromTime && !from) || (toTime && !to)) return { problem: "A time of day needs its date" };
  const after = from ? `${from}T${fromTime || "00:00"}:00` : null;
  const before = to ? `${to}T${toTime || "23:59"}:59` : null;
  if (after && before && before < after)
    return { problem: "The range is reversed: it ends before it starts" };
  return { limit: { after, before, when: null } };
}

function applyTime({ type }) {
  if (!state.search) return;
  const { problem, limit } = readTime();
  const isNew = !isSame(
    timeFields.map(({ value }) => value),
    timeValues(state.search.filters),
  );
  if (limit && type === "change" && (isNew || state.pending)) filter(limit);
  update({ timeProblem: problem ?? null });
}

function remove(changes) {
  filter(changes);
  if ("after" in changes) update({ timeProblem: null });
}

function chips({ folder, source, ...time }) {
  const chip = (text, changes) =>
    el(
      "li",
      { className: "chip" },
      el("span", { title: text }, text),
      iconButton("close", `Remove the filter: ${text}`, () => remove(changes)),
    );
  return [
    periodOf(time) && chip(`Taken ${periodOf(time)}`, ANY_TIME),
    folder && chip(`In ${nameOf(folder)}`, { folder: null }),
    source && chip(`Only ${nameOf(source)}`, { source: null }),
  ];
}

function showOptions({ folders, videos }, filters) {
  const paths = [...folders, ...videos].map(({ path }) => path);
  const above = paths.reduce((a, b) => (a.length <= b.length ? a : b), paths[0] ?? "");
  const shared = above.slice(0, above.length - nameOf(above).length);
  const option = ({ path, items }) => [
    path,
    `${path.startsWith(shared) ? path.slice(shared.length) : path} (${number(items)})`,
  ];
  const kinds = videos.length
    ? [
        ["photos", "Photos"],
        ["videos", "Videos"],
      ]
    : [];
  const offered = { folder: folders.map(option), source: [...kinds, ...videos.map(option)] };
  for (const [name, options] of Object.entries(offered)) {
    const value = filters[name] ?? "";
    options.unshift(["", `Any ${name}`]);
    if (!options.some(([one]) => one === value)) options.push([value, value]);
    fill(fields[name], options, () => options.map(([one, text]) => new Option(text, one)));
    fields[name].value = value;
  }
}

renderOn(["search", "gallery", "pending", "filtersOpen", "timeProblem"], () => {
  const { search, gallery, pending, filtersOpen, timeProblem } = state;
  if (!search) return;
  const { filters } = search;
  fill($("#limits"), filters, chips);
  $("#widen").hidden = !$("#limits").children.length;
  $("#filters").hidden = !filtersOpen;
  $("#narrow").ariaExpanded = String(filtersOpen);
  setText($("#time-problem"), timeProblem ? `${timeProblem}, so it is not applied.` : "");
  if (pending || !filtersOpen) return;
  if (gallery) showOptions(gallery, filters);
  fields.undated.checked = filters.undated;
  fields.undated.parentNode.hidden = !periodOf(filters);
  if (timeProblem) return;
  timeValues(filters).forEach((value, place) => {
    if (timeFields[place] !== document.activeElement) timeFields[place].value = value;
  });
});

for (const field of timeFields) field.onchange = field.onblur = applyTime;
for (const field of [fields.folder, fields.source]) {
  field.onchange = () => filter({ [field.name]: field.value || null });
}
fields.undated.onchange = () => filter({ undated: fields.undated.checked });
$("#filters").onsubmit = (event) => event.preventDefault();
$("#clear").onclick = $("#widen").onclick = () =>
  remove({ folder: null, source: null, ...ANY_TIME });
$("#narrow").onclick = () => update({ filtersOpen: !state.filtersOpen, timeProblem: null });
