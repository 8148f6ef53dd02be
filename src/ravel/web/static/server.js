// Requests to the server. They keep `state.connection`, and one that is sent again acts once.

import { el } from "./dom.js";
import { state, update } from "./state.js";
import { sentence } from "./words.js";

// The server is away, or does not let this page in. `state.connection` says which.
export class Unreachable extends Error {}

const FROM_A_PROXY = [502, 503, 504];
let unanswered = null; // the latest change, while it is unknown whether the server has made it

function keyFor(request) {
  if (unanswered?.request !== request) {
    unanswered = { request, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  }
  return unanswered.key;
}

export async function ask(method, path, body) {
  const options = { method, body: JSON.stringify(body) };
  if (method !== "GET") {
    const key = keyFor(`${method} ${path} ${options.body}`);
    options.headers = { "Content-Type": "application/json", "Idempotency-Key": key };
  }
  const send = () => fetch(`api/${path}`, options);
  const response = await send()
    .catch(send)
    .catch(() => null);
  const connection = connectionOf(response);
  update({ connection });
  if (connection !== "ok") throw new Unreachable();
  if (method !== "GET") unanswered = null;
  if (response.ok) return response;
  const told = await response.json().catch(() => ({}));
  const cause = told.error ?? `the server answered ${response.status} ${response.statusText}`;
  throw Object.assign(new Error(sentence(cause)), { status: response.status });
}

function connectionOf(response) {
  if (!response || FROM_A_PROXY.includes(response.status)) return "lost";
  const triedTooOften = response.status === 429 && state.connection === "locked";
  return response.status === 401 || triedTooOften ? "locked" : "ok";
}

function cutOff() {
  update({ connection: "lost" });
  throw new Unreachable();
}

export const api = async (...request) => (await ask(...request)).json().catch(cutOff);
export const blobOf = async (path) => (await ask("GET", path)).blob().catch(cutOff);
export const idsOf = (items) => new URLSearchParams(items.map(({ id }) => ["id", id]));

// Saves a small response as a file.
export async function download(path, name) {
  const href = URL.createObjectURL(await blobOf(path));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Lets the browser stream a large response to disk, once its first bytes show that it is no error.
export async function stream(path) {
  await (await ask("GET", path)).body.cancel();
  el("a", { href: `api/${path}`, download: "" }).click();
}
