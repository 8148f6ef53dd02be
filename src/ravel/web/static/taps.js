// A double click or tap counts once. Its second half would land on whatever the first had put
// there: the next question's answer, the next card, or the Undo of what was just done.

const INTERVAL = 500; // milliseconds, the usual limit of a double click
const REACH = 24; // pixels
let first = null;

const isNear = ({ clientX, clientY }) =>
  first && Math.hypot(clientX - first.clientX, clientY - first.clientY) < REACH;

function dropSecond(event) {
  const { target, detail: byPointer } = event;
  const acts = target.matches("dialog") || target.closest("a, button, summary");
  if (!byPointer || !acts || target.closest("[data-repeats]")) return;
  if (isNear(event) && event.timeStamp - first.timeStamp < INTERVAL) {
    event.preventDefault();
    event.stopPropagation();
  } else first = event;
}

addEventListener("click", dropSecond, { capture: true });
addEventListener("pointermove", (event) => {
  if (!isNear(event)) first = null;
});
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter") event.preventDefault();
});
