// The one message over the page: a lost server, an error, or news.

import { $, el, fill, iconButton } from "./dom.js";
import { Unreachable } from "./server.js";
import { update } from "./state.js";

const CONNECTION = {
  lost: "The server does not answer. Is `ravel serve` running? The page goes on once it is back.",
  locked:
    "The server no longer accepts this page’s token. Open the link that `ravel serve` printed, " +
    "and this tab goes on too.",
};

export const tell = (text, link) => update({ notice: { text, link } });
export const calm = () => update({ notice: null });

export function complain(error) {
  if (!(error instanceof Unreachable)) update({ notice: { text: error.message, alarm: true } });
}

const withCode = (text) =>
  text.split("`").map((part, place) => (place % 2 ? el("code", {}, part) : part));

export function showNotice({ connection, notice }) {
  const box = $("#notice");
  const shown = connection === "ok" ? notice : { text: CONNECTION[connection], alarm: true };
  const host = $("dialog[open]") ?? document.body; // a modal makes all else inert
  if (box.parentNode !== host) host.append(box);
  box.classList.toggle("alarm", Boolean(shown?.alarm));
  box.togglePopover(Boolean(shown));
  fill(box, shown, () => [
    shown && el("p", {}, ...(shown === notice ? [shown.text] : withCode(shown.text))),
    shown?.link && el("a", { className: "button", href: shown.link.to }, shown.link.text),
    shown && shown === notice && iconButton("close", "Dismiss", calm),
  ]);
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  complain(event.reason);
});
