// Wording counts, paths and times. Times are shown in the browser's zone and language.

export const number = (count) => count.toLocaleString("en");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => text[0].toUpperCase() + text.slice(1);
export const nameOf = (path) => path.split(/[\\/]/).pop() || path;

const DAY = new Intl.DateTimeFormat([], { dateStyle: "medium" });
const MOMENT = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });
export const dated = (time) => MOMENT.format(new Date(time));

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

// Words a filter's time limit, as in "last week (4 – 10 May 2026)".
export function periodOf({ after, before, when }) {
  if (!after && !before) return null;
  const wholeDays = (!after || after.includes("T00:00")) && (!before || before.includes("T23:59"));
  const style = wholeDays ? DAY : MOMENT;
  const dates =
    after && before
      ? style.formatRange(new Date(after), new Date(before))
      : `${after ? "from" : "until"} ${style.format(new Date(after ?? before))}`;
  return when ? `${when} (${dates})` : dates;
}
