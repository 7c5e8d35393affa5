// Sending decisions to the server, in order and until they arrive, and undoing them.

import { find } from "./dom.js";
import { goTo } from "./rows.js";
import { call } from "./server.js";
import { onChange, state, sync, update } from "./state.js";
import { described, sayForGood } from "./status.js";

const RETRY_MS = 1000;
const REFUSED = [409, 413, 422]; // To send it again would not help.
let done = []; // Steps that can be undone,
let undone = []; // and those that would redo them.
let edition = 0;

/** Saves changes as one step: all of them, or none. */
export function save(step) {
  if (!step.length) return;
  done.push(step);
  undone = [];
  enqueue(step);
}

export const undo = () => reverse(done, undone);
export const redo = () => reverse(undone, done);

function reverse(from, to) {
  if (!from.length) return;
  const step = from.pop().map(({ id, before, after }) => ({ id, before: after, after: before }));
  to.push(step);
  enqueue(step);
  goTo(step[0].id);
}

function enqueue(step) {
  update({ unsaved: [...state.unsaved, step] }, step);
  if (state.unsaved.length === 1) sendAll();
}

async function sendAll() {
  while (state.unsaved.length) {
    const [step] = state.unsaved;
    try {
      await call("PATCH", "rows", step);
    } catch (error) {
      if (!REFUSED.includes(error.status)) {
        update({ saveError: error.message });
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
        continue;
      }
      sayForGood(`Not saved: ${described(step)}. ${error.message}`);
      [done, undone] = [done, undone].map((steps) => steps.filter((each) => each !== step));
    }
    await sync();
    update({ unsaved: state.unsaved.slice(1), saveError: "" }, step);
  }
}

onChange(() => {
  if (edition !== state.edition) [edition, done, undone] = [state.edition, [], []]; // Other rows.
  find("#undo").disabled = !done.length;
  find("#redo").disabled = !undone.length;
});

find("#undo").onclick = undo;
find("#redo").onclick = redo;

window.onbeforeunload = (event) => {
  const typed = [...document.querySelectorAll("textarea")].some((box) => box.value !== box.defaultValue);
  if (typed || state.unsaved.length) event.preventDefault(); // The browser then asks.
};
