// Selecting several of the rows that are shown, to decide them at once.

import { counted, find } from "./dom.js";
import { currentInSight, elementOf, idOf, shown, step } from "./rows.js";
import { onChange, rowOf } from "./state.js";

export const selected = new Set(); // Of ids.
let last = null; // The row that was ticked last. Shift and a click select from there.

export function select(ids, wanted) {
  for (const id of ids) {
    if (wanted) selected.add(id);
    else selected.delete(id);
    if (elementOf(id)) find("input", elementOf(id)).checked = wanted;
  }
  find("#selection p").textContent = `${counted(selected.size, "row")} selected`;
  find("#selection").hidden = find("#select-none").hidden = !selected.size;
}

export function toggle() {
  for (const id of currentInSight()) {
    select([id], !selected.has(id));
    step(1);
  }
}

function selectOnly(ids) {
  select([...selected], false);
  select(ids, true);
}

find("#select-all").onclick = () => selectOnly(shown.map(idOf));
find("#select-unread").onclick = () => selectOnly(shown.map(idOf).filter((id) => rowOf(id).verdict === "unread"));
find("#select-none").onclick = () => selectOnly([]);

find("#rows").addEventListener("click", ({ target, shiftKey }) => {
  if (!target.matches("input")) return;
  const row = target.closest("li");
  const ends = [row, shiftKey && last?.isConnected ? last : row].map((each) => shown.indexOf(each));
  select(shown.slice(Math.min(...ends), Math.max(...ends) + 1).map(idOf), target.checked);
  last = row;
});

// A row that is no longer in the list is not decided unseen.
onChange(() => select([...selected].filter((id) => !elementOf(id)?.isConnected), false));
