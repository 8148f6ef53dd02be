// Showing an item in its photo, or at its moment in the video, with its box drawn.

import { el, quiet, thumbnail } from "./dom.js";
import { Unreachable, api, blobOf } from "./server.js";

const OFFLINE = "Its drive is offline. Plug it in to see the whole picture, or to save it.";

// Interpolates a track's box at a time, or gives null outside of the track.
function boxAt(track, time) {
  const next = track.findIndex(([moment]) => moment >= time);
  if (next < 1) return null;
  const [[from, first], [to, second]] = track.slice(next - 1, next + 1);
  return first.map((side, i) => side + ((second[i] - side) * (time - from)) / (to - from));
}

export class Stage {
  #element;
  #item = null;
  #shown = null;

  constructor(element) {
    this.#element = element;
  }

  // Shows an item, or with null nothing. An item that is on show is left as it is.
  async show(item) {
    const shown = item && `${item.id} ${item.offline}`;
    if (shown === this.#shown) return;
    [this.#item, this.#shown] = [item, shown];
    if (!item) return this.#put();
    if (item.offline) return this.#put(thumbnail(item.id), el("p", {}, OFFLINE));
    this.#put(quiet("Opening…"));
    try {
      const scene = await blobOf(`items/${item.id}/scene`);
      if (item === this.#item)
        this.#frame(el("img", { alt: "The whole picture" }), scene)(item.box);
    } catch (error) {
      if (item !== this.#item) return;
      this.#put(thumbnail(item.id), el("p", {}, error.message));
      if (error instanceof Unreachable) this.#shown = undefined; // to try again
    }
  }

  // Plays the item's moment. `button` shows that the clip is being prepared.
  async play(button) {
    if (button.ariaBusy) return;
    const item = this.#item;
    button.ariaBusy = "true";
    const loaded = Promise.all([blobOf(`items/${item.id}/clip`), api("GET", `items/${item.id}`)]);
    const [clip, detail] = await loaded.finally(() => (button.ariaBusy = null));
    if (item !== this.#item) return;
    const video = el("video", {
      controls: true,
      autoplay: true,
      muted: true,
      loop: true,
      playsInline: true,
    });
    const draw = this.#frame(video, clip);
    const follow = () => {
      draw(boxAt(detail.trail, detail.clip_start + video.currentTime));
      if (video.isConnected) requestAnimationFrame(follow);
    };
    follow();
  }

  #put(...children) {
    URL.revokeObjectURL(this.#element.querySelector(".frame > [src]")?.src ?? "");
    this.#element.replaceChildren(...children);
  }

  // Returns a function that draws a box, or with none takes it away.
  #frame(media, blob) {
    const outline = el("i", { className: "box", hidden: true });
    const frame = el("div", { className: "frame" }, media, outline);
    media.onload = () =>
      frame.style.setProperty("--shape", media.naturalWidth / media.naturalHeight);
    media.onloadedmetadata = () =>
      frame.style.setProperty("--shape", media.videoWidth / media.videoHeight);
    media.src = URL.createObjectURL(blob);
    this.#put(frame);
    return (box) => {
      outline.hidden = !box;
      const insets = box ? [box[1], 1 - box[2], 1 - box[3], box[0]] : [];
      outline.style.inset = insets.map((share) => `${100 * share}%`).join(" ");
    };
  }
}
