// The keyboard, and the buttons that do the same. A button with a `data-key` is pressed by that key.

import { edit, judge, relabel } from "./deciding.js";
import { find } from "./dom.js";
import { stepLabel } from "./labels.js";
import { step } from "./rows.js";
import { redo, undo } from "./saving.js";
import { toggle } from "./selecting.js";

const KEYS = {
  k: () => judge("kept"),
  r: () => judge("rejected"),
  n: () => judge("unread"),
  e: edit,
  l: relabel,
  x: toggle,
  "/": () => find("#search").select(),
  arrowdown: () => step(1),
  arrowup: () => step(-1),
  pagedown: () => step(10),
  pageup: () => step(-10),
  end: () => step(Infinity),
  home: () => step(-Infinity),
  arrowright: () => stepLabel(1),
  arrowleft: () => stepLabel(-1),
};

function actionOf({ key, ctrlKey, metaKey, shiftKey }) {
  key = key.toLowerCase();
  if (ctrlKey || metaKey) return { z: shiftKey ? redo : undo, y: redo }[key];
  const button = find(`button[data-key="${CSS.escape(key)}"]:not([hidden])`);
  return KEYS[key] ?? (button && (() => button.click()));
}

document.onkeydown = (event) => {
  if (event.target.closest("input, select, textarea, dialog[open]") || event.altKey) return;
  const action = actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
};

document.onclick = ({ target }) => {
  if (target.matches(".actions button")) KEYS[target.dataset.key]();
  if (target.dataset.as) find(`#${target.dataset.as}`).click();
};

// A button can move the list, or close, so the second half of a double click would land elsewhere.
let pressed = null;
function dropSecondClick(event) {
  if (event.detail === 1) pressed = event.target.closest("button:not(footer *)");
  if (event.detail < 2 || !pressed) return;
  event.preventDefault();
  event.stopPropagation();
}
document.addEventListener("mousedown", dropSecondClick, { capture: true });
document.addEventListener("click", dropSecondClick, { capture: true });
