// Adding labels from a file: dropping it, seeing how it is read, and correcting that.

import { counted, find, make } from "./dom.js";
import { call } from "./server.js";
import { state } from "./state.js";
import { attempt } from "./status.js";

const MOST_BYTES = 20_000_000; // The server refuses more.
const NO_LABELS = "\n"; // No column has this name.
const dialog = find("#reading");
const form = find("form", dialog);
const learn = find("[value=learn]", form);
const fields = form.elements;
let file, corrections;
let afresh = false; // Whether the file was asked for by Start afresh.

function send(path, mode) {
  const { label_column, label, ...others } = corrections;
  const labels = label_column === NO_LABELS ? { label: fields.label.value } : { label_column };
  const given = Object.entries({ name: file.name, mode, ...others, ...labels }).filter(([, value]) => value);
  return call("POST", `${path}?${new URLSearchParams(given)}`, file);
}

function offer(select, columns, chosen, ...others) {
  select.replaceChildren(new Option("Automatic", ""), ...columns.map((c) => new Option(c, c)), ...others);
  select.value = chosen ?? "";
}

/** Where the file has a label that is there already, the user must choose. */
function offerModes(names) {
  const known = new Set(state.labels.map(({ name }) => name.toLowerCase()));
  const shared = names.filter((name) => known.has(name.toLowerCase())).length;
  find("#modes").hidden = find("#modes").disabled = !known.size && !state.rows.size;
  find("#modes legend").textContent = shared ? `The model has ${counted(shared, "label")} of this file already` : "The model has other labels";
  find("#replacing").hidden = !shared;
  for (const radio of fields.mode) radio.checked = radio.value === (afresh ? "afresh" : shared ? "" : "add");
}

function show({ columns = [], sheets = [], problem = "", table }) {
  const labelled = corrections.label_column !== NO_LABELS;
  offer(fields.text_column, columns, corrections.text_column || table?.text_column);
  const none = new Option("None: all rows are of one label", NO_LABELS);
  offer(fields.label_column, columns, corrections.label_column || table?.label_column, none);
  find("#one-label").hidden = labelled;
  offer(fields.sheet, sheets, corrections.sheet || table?.sheet);
  find("#sheets").hidden = sheets.length < 2;
  find(".problem", form).textContent = problem;
  find(".found", form).hidden = learn.disabled = !table;
  if (!table) return;
  const labels = Object.entries(table.labels);
  find(".summary", form).textContent = table.summary;
  const rows = table.first_rows.map((cells) => make("tr", ...cells.map((cell) => make("td", cell))));
  find("table", form).replaceChildren(...rows);
  find(".counts", form).replaceChildren(...labels.map(([name, n]) => make("li", name, make("b", n))));
  offerModes(Object.keys(table.labels));
  learn.textContent = `Learn ${counted(labels.length, "label")}`;
}

async function read() {
  const asked = corrections;
  const tooLarge = { problem: `${file.name} has over 20 MB, the limit. Use a part of it.` };
  const failed = (error) => ({ problem: error.message });
  const reading = file.size > MOST_BYTES ? tooLarge : await send("files/read").catch(failed);
  if (asked === corrections) show(reading); // Or else a later correction is on its way.
}

async function open(chosen) {
  if (!chosen) return;
  [file, corrections] = [chosen, {}];
  form.reset();
  fields.label.value = file.name.split(".")[0];
  find("h2", form).textContent = file.name;
  show({});
  dialog.showModal();
  await read();
  learn.focus();
}

form.onchange = ({ target }) => {
  if (target.name === "mode") return (afresh = target.value === "afresh");
  // Another sheet has other columns.
  corrections = { ...(target.name === "sheet" ? {} : corrections), [target.name]: target.value };
  read();
};

form.onsubmit = ({ submitter }) => {
  if (submitter.value) attempt(send("files", new FormData(form).get("mode")));
};

find("#choose-file").onclick = find("#afresh").onclick = ({ currentTarget }) => {
  afresh = currentTarget.id === "afresh";
  find("#file").click();
};
dialog.onclose = find("#file").oncancel = () => (afresh = false);
find("#file").onchange = ({ target }) => {
  open(target.files[0]);
  target.value = ""; // So that the same file can be chosen again.
};

document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  document.body.classList.remove("dropping");
  open(event.dataTransfer.files[0]);
};
