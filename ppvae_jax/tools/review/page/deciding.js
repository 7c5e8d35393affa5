// Keeping, rejecting, editing and relabelling the selected rows, or else the one under the cursor.

import { counted, find, fromTemplate } from "./dom.js";
import { currentInSight, editorOf, elementOf, goTo, step } from "./rows.js";
import { save } from "./saving.js";
import { select, selected } from "./selecting.js";
import { rowOf, state, update } from "./state.js";

const decisionOf = ({ text, label, verdict }) => ({ text, label, verdict });
const oneLine = (text) => text.toWellFormed().replace(/[\s\p{Cc}]+/gu, " ").trim();

function targets() {
  return (selected.size ? [...selected] : currentInSight()).map(rowOf);
}

/** What is shown is what is saved, so an open editor's text goes with the `fields`. */
function decide(rows, fields) {
  const blank = rows.map(({ id }) => editorOf(id)).find((editor) => editor && !oneLine(editor.value));
  if (blank) {
    blank.setCustomValidity("A row needs a text. Type one, or press Cancel.");
    return blank.reportValidity();
  }
  const changes = rows.map((row) => {
    const editor = editorOf(row.id);
    const before = decisionOf(editor?.row ?? row);
    const text = editor ? oneLine(editor.value) : before.text;
    if (editor) closeEditor(row.id);
    return { id: row.id, before, after: { ...before, text, ...fields } };
  });
  save(changes.filter(({ before, after }) => JSON.stringify(before) !== JSON.stringify(after)));
  select(rows.map(({ id }) => id), false);
  if (rows.length === 1 && elementOf(rows[0].id)?.ariaCurrent) step(1);
}

export const judge = (verdict) => decide(targets(), { verdict });

function closeEditor(id) {
  find(".text", elementOf(id)).replaceChildren();
  update({}, [{ id }]);
}

/** The editor stays until it is saved or cancelled, or its row is decided. */
export function edit() {
  const [id] = currentInSight();
  if (!id) return;
  if (editorOf(id)) return editorOf(id).focus();
  const frame = fromTemplate("editor");
  const [editor, keep, cancel] = frame.children;
  editor.row = rowOf(id); // If another tab changes it meanwhile, the server refuses this edit.
  editor.defaultValue = editor.row.text;
  keep.onclick = () => decide([editor.row], { verdict: "kept" });
  cancel.onclick = () => {
    closeEditor(id);
    goTo(id);
  };
  editor.oninput = () => editor.setCustomValidity("");
  editor.onkeydown = (event) => {
    const button = { Enter: keep, Escape: cancel }[event.key];
    if (!button || event.isComposing) return;
    event.preventDefault();
    button.click();
  };
  find(".text", elementOf(id)).replaceChildren(frame);
  goTo(id); // The row has grown.
  editor.focus();
  editor.setSelectionRange(editor.value.length, editor.value.length);
}

export function relabel() {
  const rows = targets();
  if (!rows.length) return;
  const dialog = find("#relabel");
  const form = find("form", dialog);
  const { search, label } = form.elements;
  const plain = (text) => text.toLowerCase().replaceAll("_", " ");
  const names = state.labels.map(({ name }) => name).filter((name) => rows.some((row) => row.label !== name));
  search.oninput = () => {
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
    decide(rows, { label: label.value, verdict: "kept" });
  };
  const text = editorOf(rows[0].id)?.value ?? rows[0].text;
  find(".quoted", dialog).textContent = rows.length > 1 ? counted(rows.length, "row") : text;
  search.value = "";
  search.oninput();
  dialog.showModal();
}
