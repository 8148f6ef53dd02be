// Wording counts, paths and times. Times are shown in the browser's zone and language.

export const number = (count) => count.toLocaleString("en");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => text[0].toUpperCase() + text.slice(1);
export const nameOf = (path) => path.split(/[\\/]/).pop() || path;

const day = (time) => new Date(time).toLocaleDateString([], { dateStyle: "medium" });
export const dated = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function clock(seconds) {
  const two = (value) => String(Math.floor(value % 60)).padStart(2, "0");
  const hours = Math.floor(seconds / 3600);
  const minutes = hours ? `${hours}:${two(seconds / 60)}` : Math.floor(seconds / 60);
  return `${minutes}:${two(seconds)}`;
}

export const labelOf = ({ path, time }) =>
  time === null ? nameOf(path) : `${clock(time)} · ${nameOf(path)}`;

export function momentOf({ time, start, end, taken }) {
  const span = end > start ? `, in view from ${clock(start)} to ${clock(end)}` : "";
  const told = [time !== null && `At ${clock(time)}${span}`, taken && `Taken ${dated(taken)}`];
  return told.filter(Boolean).join(" · ");
}

// Words a filter's time limit, as in "last week (4 May 2026 to 10 May 2026)".
export function periodOf({ after, before, when }) {
  const first = after && (after.includes("T00:00") ? day : dated)(after);
  const last = before && (before.includes("T23:59") ? day : dated)(before);
  const open = first ? `from ${first}` : last && `until ${last}`;
  const dates = first && last ? [...new Set([first, last])].join(" to ") : open;
  return dates && (when ? `${when} (${dates})` : dates);
}
