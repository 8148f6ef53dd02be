// A candidate in its photo, or at its moment in the video, with its box drawn.

import { $, api, ask, clock, dated, el, nameOf, thumbnail } from "./page.js";

let search, mark, leader, item;

export function updateViewer(...given) {
  [search, mark] = given;
  if (!$("#viewer").open) return;
  if (place() < 0) return $("#viewer").close();
  $("#like").ariaPressed = String(search.liked.includes(item.id));
  $("#viewed").textContent = `${place() + 1}. ${nameOf(item.path)}`;
  $("#previous").disabled = place() === 0;
  $("#next").disabled = place() === search.results.length - 1;
  if (document.activeElement.disabled) $("#viewer .shut").focus();
}

const place = () => search.results.findIndex(({ id }) => id === leader.id);

export async function showViewer(id, chosen) {
  leader = search.results.find((result) => result.id === id);
  const shown = (item = chosen ?? leader);
  if (!$("#viewer").open) $("#viewer").showModal();
  updateViewer(search, mark);
  const span = item.end > item.start ? `, in view from ${clock(item.start)} to ${clock(item.end)}` : "";
  const told = [item.time !== null && `At ${clock(item.time)}${span}`, item.taken && `Taken ${dated(item.taken)}`];
  $("#when").textContent = told.filter(Boolean).join(" · ");
  $("#where").textContent = item.path;
  $("#original").href = `api/items/${item.id}/original`;
  $("#original").hidden = false;
  $("#play").hidden = item.time === null;
  $("#play").disabled = false;
  $("#others").replaceChildren();
  stage(el("span", { className: "quiet" }, "Opening…"));
  explain(shown);

  try {
    const [src, { spots: locations }] = await Promise.all([fetched("scene"), api("GET", `items/${item.id}`)]);
    if (shown !== item) return URL.revokeObjectURL(src);
    framed(el("img", { src, alt: "The whole picture" }))(item.box);
    const crops = locations.length > 1 ? locations.map((_, n) => el("img", { src: thumbnail(item.id, n), alt: `View ${n + 1}` })) : [];
    $("#others").append(...crops);
  } catch (error) {
    if (shown !== item) return;
    $("#original").hidden = $("#play").hidden = true;
    stage(el("img", { src: thumbnail(item.id), alt: "", className: "small" }), el("p", {}, error.message));
  }
  if (leader.similar.length) $("#others").append(...[leader, ...leader.similar.slice(0, 60)].map(other));
}

async function explain(shown) {
  $("#why").replaceChildren();
  const { fits, misfits } = await api("GET", `searches/${search.id}/why/${shown.id}`);
  const line = (label, facts) => (facts.length ? [el("span", { className: "quiet" }, label), facts.join(" · "), el("br")] : []);
  if (shown === item) $("#why").append(...line("Seems to fit: ", fits), ...line("Does not seem to fit: ", misfits));
}

const other = (one) =>
  el("button", { ariaLabel: `Similar: ${nameOf(one.path)}`, ariaPressed: String(one === item), onclick: () => showViewer(leader.id, one) },
    el("img", { src: thumbnail(one.id), alt: "", loading: "lazy" }));

const fetched = async (what) => URL.createObjectURL(await (await ask("GET", `items/${item.id}/${what}`)).blob());

function stage(...children) {
  URL.revokeObjectURL($("#stage .frame > :first-child")?.src ?? "");
  $("#stage").replaceChildren(...children);
}

// Returns a function that draws a box, or with none takes it away.
function framed(media) {
  const outline = el("i", { className: "box", hidden: true });
  const frame = el("div", { className: "frame" }, media, outline);
  media.onload = media.onloadedmetadata = () =>
    frame.style.setProperty("--shape", (media.naturalWidth ?? media.videoWidth) / (media.naturalHeight ?? media.videoHeight));
  stage(frame);
  return (box) => {
    outline.hidden = !box;
    if (box) outline.style.inset = [box[1], 1 - box[2], 1 - box[3], box[0]].map((share) => `${100 * share}%`).join(" ");
  };
}

function boxAt(track, time) {
  const next = track.findIndex(([moment]) => moment >= time);
  if (next < 1) return null;
  const [[from, first], [to, second]] = track.slice(next - 1, next + 1);
  return first.map((side, i) => side + ((second[i] - side) * (time - from)) / (to - from));
}

$("#play").onclick = async () => {
  const shown = item;
  $("#play").ariaBusy = "true";
  $("#play").lastChild.data = "Preparing the clip…";
  const loaded = Promise.all([fetched("clip"), api("GET", `items/${item.id}`)]);
  const [src, detail] = await loaded.finally(() => {
    $("#play").ariaBusy = null;
    $("#play").lastChild.data = "Play this moment";
  });
  if (shown !== item) return URL.revokeObjectURL(src);
  const video = el("video", { src, controls: true, autoplay: true, muted: true, loop: true, playsInline: true });
  const draw = framed(video);
  const follow = () => {
    draw(boxAt(detail.trail, detail.clip_start + video.currentTime));
    if (video.isConnected) requestAnimationFrame(follow);
  };
  follow();
};

function step(by) {
  const next = search.results[place() + by];
  if (next) showViewer(next.id);
}

$("#previous").onclick = () => step(-1);
$("#next").onclick = () => step(1);
$("#like").onclick = () => mark(item.id, "like");
$("#reject").onclick = () => mark(item.id, "reject");
$("#viewer").onclose = () => stage();
$("#viewer").onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("video")) return;
  const button = { arrowleft: "#previous", arrowright: "#next", l: "#like", x: "#reject" }[event.key.toLowerCase()];
  if (button) $(button).click();
};
