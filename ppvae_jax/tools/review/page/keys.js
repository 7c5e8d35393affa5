// The keyboard. A button with a `data-key` is pressed by that key.

import { edit, judge, relabel, undo } from "./deciding.js";
import { find } from "./dom.js";
import { stepLabel } from "./labels.js";
import { current, step } from "./rows.js";

const ON_A_ROW = {
  k: () => judge("kept"),
  r: () => judge("rejected"),
  e: edit,
  l: relabel,
  arrowdown: () => step(1),
  arrowup: () => step(-1),
  pagedown: () => step(10),
  pageup: () => step(-10),
  end: () => step(Infinity),
  home: () => step(-Infinity),
};
const ANYWHERE = { arrowright: () => stepLabel(1), arrowleft: () => stepLabel(-1), u: undo };

function actionOf(key) {
  if (key in ON_A_ROW) return current() && ON_A_ROW[key];
  const button = find(`button[data-key="${CSS.escape(key)}"]:not([hidden])`);
  return ANYWHERE[key] ?? (button && (() => button.click()));
}

document.onkeydown = (event) => {
  if (event.target.closest("input, textarea, dialog[open]") || event.altKey) return;
  const key = event.key.toLowerCase();
  const action = event.ctrlKey || event.metaKey ? key === "z" && undo : actionOf(key);
  if (!action) return;
  event.preventDefault();
  action();
};

document.onclick = ({ target }) => {
  if (target.matches(".actions button")) ON_A_ROW[target.dataset.key]();
  if (target.dataset.as) find(`#${target.dataset.as}`).click();
};

find("#undo").onclick = undo;
