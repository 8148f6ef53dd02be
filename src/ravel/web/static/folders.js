// What the page knows of the library's folders.

import { api } from "./server.js";
import { isSame, state, update } from "./state.js";

export async function loadLibrary() {
  const library = await api("GET", "library");
  if (!isSame(library, state.library)) update({ library });
}

const isWithin = (path, folder) =>
  path === folder || ["/", "\\"].some((slash) => path.startsWith(folder.replace(/[\\/]?$/, slash)));

export const isUnderRoots = (path) => state.gallery.roots.some((root) => isWithin(path, root));

// Tells whether each person is found in a folder: true, false, or null if its subfolders differ.
export function peopleIn(path) {
  const { folders } = state.library;
  const above = folders.filter((folder) => isWithin(path, folder.path));
  const own = above.sort((a, b) => b.path.length - a.path.length)[0]?.people ?? false;
  return folders.some((folder) => isWithin(folder.path, path) && folder.people !== own)
    ? null
    : own;
}
