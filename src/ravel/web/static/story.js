// What has been told so far: the description, the answers, the facts as chips, and the marks.

import { $, button, el, fill, icon, iconButton, thumbnail } from "./dom.js";
import { edit, mark, seek } from "./search.js";
import { renderOn, update } from "./state.js";

const turn = ({ question, answer }) => [
  el("dt", {}, question || "Anything else?"),
  el("dd", { className: answer ? "" : "quiet" }, answer || "skipped"),
];

function chip(fact) {
  const className = /^(maybe )?(no|not) /.test(fact) ? "chip denied" : "chip";
  const onclick = () => update({ editing: fact });
  return el(
    "li",
    { className },
    button({ title: "Edit", ariaLabel: `Edit: ${fact}`, onclick }, fact),
    iconButton("close", `Remove: ${fact}`, () => edit(fact, "")),
  );
}

function editor(fact) {
  const input = el("input", { value: fact, maxLength: 2000, ariaLabel: `Instead of ${fact}` });
  const close = () => {
    update({ editing: null });
    [...$("#chips").querySelectorAll("button")].find((one) => one.textContent === fact)?.focus();
  };
  const onsubmit = async (event) => {
    event.preventDefault();
    if (input.value.trim() !== fact) await edit(fact, input.value);
    close();
  };
  const onkeydown = ({ key }) => {
    if (key === "Escape") close();
  };
  return el(
    "form",
    { className: "field", onsubmit, onkeydown },
    input,
    el("button", { className: "primary" }, "Save"),
    iconButton("close", "Cancel", close),
  );
}

function marked(kind, id) {
  const label = `Take off the mark “${kind === "like" ? "more like this" : "not this"}”`;
  return button(
    { className: `mark ${kind}`, ariaLabel: label, title: label, onclick: () => mark(id, null) },
    thumbnail(id),
    icon(kind === "like" ? "like" : "close"),
  );
}

renderOn(["search", "gallery"], ({ search, gallery }) => {
  if (!search) return;
  const practice = gallery?.practice && thumbnail(gallery.practice).src;
  const src = search.has_example ? `api/searches/${search.id}/example` : practice;
  fill($("#opening"), [src, search.description], () => [
    src && el("img", { src, alt: "What you are looking for" }),
    el("h1", {}, search.description),
  ]);
  fill($("#turns"), search.turns, (turns) => {
    queueMicrotask(() => ($("#story").scrollTop = $("#story").scrollHeight));
    return turns.map(turn);
  });
  fill($("#chips"), search.understood, (facts) => facts.map(chip));
  fill($("#marks"), [search.liked, search.rejected], ([liked, rejected]) => [
    liked.map((id) => marked("like", id)),
    rejected.map((id) => marked("reject", id)),
  ]);
});

renderOn(["editing"], ({ editing }) => {
  fill($("#editor"), editing, () => editing && editor(editing));
  $("#editor input")?.focus();
  $("#editor input")?.select();
});

renderOn(["search", "pending"], ({ search, pending }) => {
  if (!search || pending) return;
  fill($("#sought"), [...new Set(["person", "thing", search.sought])], (kinds) =>
    kinds.map((kind, place) => new Option(place < 2 ? `a ${kind}` : kind, kind)),
  );
  $("#sought").value = search.sought;
});

$("#sought").onchange = ({ target }) => seek(target.value);
