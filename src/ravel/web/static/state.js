// The page's one state. Handlers read it and call `update`; only renderers write to the document.

export const PAGE = 24;

export const state = {
  screen: null, // "start", "search" or "library"
  connection: "ok", // or "lost", or "locked" if the server refuses the token
  notice: null, // { text, alarm, link }
  gallery: null,

  example: null, // the picture file to start from
  starting: false,
  saved: { rows: [], more: false, text: "" },

  searchId: null,
  search: null, // as the server last described it
  count: PAGE,
  pending: 0, // changes to the search that are on their way
  editing: null, // the fact whose chip is being rewritten
  filtersOpen: false,
  timeProblem: null, // why the time in the filter form is not applied
  selected: [],
  viewed: null, // the item in the viewer

  library: null,
  problemsShown: 0,
  picker: null, // { listing, people } while a folder is being chosen
  forgetting: null, // { path, items, sent } while a confirmation is open
  job: null, // the indexing that this page has seen run
};

const renderers = [];

// Calls `render` whenever one of these keys of the state changes.
export const renderOn = (keys, render) => renderers.push({ keys, render });

export function update(changes) {
  const changed = Object.keys(changes).filter((key) => state[key] !== changes[key]);
  Object.assign(state, changes);
  for (const { keys, render } of renderers) {
    if (keys.some((key) => changed.includes(key))) render(state);
  }
}

export const isSame = (a, b) => JSON.stringify(a) === JSON.stringify(b);
