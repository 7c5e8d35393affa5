// Keeping, rejecting, editing and relabelling the row under the cursor, and undoing those.

import { find, make } from "./dom.js";
import { current, draw, goTo, step } from "./rows.js";
import { call } from "./server.js";
import { state, update } from "./state.js";
import { say } from "./status.js";

const history = []; // Of each decision, the row's id and what its fields were before.
let queue = Promise.resolve(); // Decisions reach the server in the order in which they were made.

const inTurn = (task) => (queue = queue.then(task).catch((error) => say(`Not saved. ${error.message}`)));

async function save(id, fields) {
  update({}, [await call("PATCH", `rows/${id}`, fields, { keepalive: true })]);
}

/** Resolves to true once it is saved. */
function decide(id, fields) {
  return inTurn(async () => {
    const row = state.rows.get(id);
    await save(id, fields).catch((error) => {
      if (!find("#rows textarea")) goTo(id); // So that no row is passed over.
      throw error;
    });
    history.push([id, Object.fromEntries(Object.keys(fields).map((key) => [key, row[key]]))]);
    return true;
  });
}

export function judge(verdict) {
  decide(current().row.id, { verdict });
  step(1);
}

export function undo() {
  inTurn(async () => {
    if (!history.length) return;
    await save(...history.at(-1));
    goTo(history.pop()[0]);
  });
}

/** Enter keeps the row with its new text, and Escape leaves it as it was. */
export function edit() {
  const { row, element } = current();
  if (find("textarea", element)) return find("textarea", element).focus();
  const editor = Object.assign(make("textarea", row.text), { maxLength: 2000, ariaLabel: "Text" });
  const close = () => {
    const focused = document.activeElement === editor;
    editor.remove();
    draw(state.rows.get(row.id));
    if (focused) goTo(row.id);
    return focused;
  };
  editor.onkeydown = async (event) => {
    if (event.key === "Escape") close();
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    // If it cannot be saved, what was typed stays.
    if ((await decide(row.id, { text: editor.value, verdict: "kept" })) && close()) step(1);
  };
  find(".text", element).replaceChildren(editor);
  editor.focus();
  editor.setSelectionRange(row.text.length, row.text.length);
}

export function relabel() {
  const { row } = current();
  const dialog = find("#relabel");
  const form = find("form", dialog);
  const { search, label } = form.elements;
  const plain = (text) => text.toLowerCase().replaceAll("_", " ");
  search.oninput = () => {
    const names = state.labels.map(({ name }) => name).filter((name) => name !== row.label);
    const place = (name) => plain(name).indexOf(plain(search.value));
    const found = names.filter((name) => place(name) >= 0).sort((a, b) => place(a) - place(b));
    label.replaceChildren(...found.map((name) => new Option(name, name)));
    label.selectedIndex = 0;
  };
  search.onkeydown = (event) => {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!by) return;
    event.preventDefault();
    label.selectedIndex = (label.selectedIndex + by + label.length) % label.length;
  };
  form.onsubmit = ({ submitter }) => {
    if (!submitter.value) return;
    dialog.close();
    decide(row.id, { label: label.value, verdict: "kept" });
    step(1);
  };
  find(".quoted", dialog).textContent = row.text;
  search.value = "";
  search.oninput();
  dialog.showModal();
}
