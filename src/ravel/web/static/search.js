// Reading and changing the open search. Requests go one at a time, in the order of the clicks.

import { complain, tell } from "./notice.js";
import { api, idsOf } from "./server.js";
import { PAGE, isSame, state, update } from "./state.js";
import { plural } from "./words.js";

export const MOST = 600;
const MOVED_ON = "The question has changed, so that answer was not sent.";
let queue = Promise.resolve();

function inTurn(work) {
  const done = queue.then(work);
  queue = done.catch(() => {});
  return done.then(); // a promise of its own, so that a failure nobody awaits is still shown
}

// Makes this the open search. `search` is its view, if that is at hand.
export function openSearch(searchId, search = null) {
  if (searchId === state.searchId) return;
  const closed = { editing: null, filtersOpen: false, timeProblem: null, viewed: null };
  update({ searchId, search, count: PAGE, selected: [], ...closed });
}

async function request(id, method, path, body) {
  const search = await api(
    method,
    `searches/${encodeURIComponent(id)}${path}?count=${state.count}`,
    body,
  );
  if (id !== state.searchId) return;
  // The server names what it left out of an answer only in its reply to that answer.
  if (search.revision === state.search?.revision) search.left_out = state.search.left_out;
  if (isSame(search, state.search)) return;
  const stays = (item) => !search.rejected.includes(item.id);
  const editing = search.understood.includes(state.editing) ? state.editing : null;
  const viewed = state.viewed && !stays(state.viewed) ? successor(search) : state.viewed;
  update({ search, editing, viewed, selected: state.selected.filter(stays) });
}

export const holds = (result, { id }) => [result, ...result.similar].some((one) => one.id === id);

// Finds the candidate that the viewer goes on to, when its item has been ruled out.
function successor({ results }) {
  const earlier = state.search.results;
  const place = earlier.findIndex((result) => holds(result, state.viewed));
  if (place < 0) return null;
  const left = earlier.slice(place).map((old) => results.find((result) => holds(result, old)));
  return left.find(Boolean) ?? results.at(-1) ?? null;
}

// Drops from the selection and the viewer what has left the index, and updates the rest.
async function checkItems() {
  const asked = [...state.selected, state.viewed].filter(Boolean);
  if (!asked.length) return;
  const kept = new Map((await api("GET", `items?${idsOf(asked)}`)).map((item) => [item.id, item]));
  const now = (item) => (asked.includes(item) ? (kept.get(item.id) ?? null) : item);
  const selected = state.selected.map(now).filter(Boolean);
  const viewed = state.viewed && now(state.viewed);
  const lost = state.selected.length - selected.length;
  const news = [
    state.viewed && !viewed && "That picture is no longer in the index.",
    lost && `Taken out of the selection, as no longer in the index: ${plural(lost, "item")}.`,
  ].filter(Boolean);
  update({ selected, viewed });
  if (news.length) tell(news.join(" "));
}

async function read(id) {
  try {
    await request(id, "GET", "");
    await checkItems();
  } catch (error) {
    if (![400, 404].includes(error.status)) throw error;
    if (id !== state.searchId || state.screen !== "search") return;
    history.replaceState(null, "", location.pathname);
    dispatchEvent(new Event("hashchange"));
    openSearch(null);
    complain(error);
  }
}

export const loadSearch = (id = state.searchId) => inTurn(() => read(id));

// `body` is called when the request's turn comes.
function change(method, path, body) {
  const id = state.searchId;
  update({ pending: state.pending + 1, notice: null });
  return inTurn(async () => {
    try {
      if (id === state.searchId) await request(id, method, path, body?.());
    } catch (error) {
      if ([404, 409].includes(error.status)) await read(id);
      throw error;
    } finally {
      update({ pending: state.pending - 1 });
    }
  });
}

const atRevision = (told) => () => ({ ...told, revision: state.search.revision });
export const questionOf = ({ round, question, choices }) => [
  round,
  question,
  choices.map(({ id }) => id),
];

// Answers the question that is on show now, and no other.
function reply(path, told) {
  const seen = questionOf(state.search);
  return change("POST", path, () => {
    if (!isSame(seen, questionOf(state.search))) throw new Error(MOVED_ON);
    return atRevision(told)();
  });
}

export const answer = (text) => reply("/answers", { text, shown: state.search.results.map(({ id }) => id) });
export const choose = (item) => reply("/choices", { item });
export const edit = (fact, text) => change("POST", "/edits", atRevision({ fact, text }));
export const seek = (sought) => change("PUT", "/sought", atRevision({ sought }));
export const found = (item) => change("PUT", "/found", atRevision({ item }));
export const undo = () => state.search.can_undo && change("POST", "/undo", atRevision({}));
export const mark = (id, kind) => change("PUT", `/marks/${id}`, () => ({ mark: kind }));
export const toggleLike = (id) => mark(id, state.search.liked.includes(id) ? null : "like");
export const filter = (changes) =>
  change("PUT", "/filters", () => ({ ...state.search.filters, ...changes }));

export function showMore() {
  update({ count: Math.min(state.count + PAGE, MOST) });
  return loadSearch();
}
