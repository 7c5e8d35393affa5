// The label that is shown: its name, its examples, and removing it.

import { counted, find, make } from "./dom.js";
import { call } from "./server.js";
import { onChange, state, tally, update } from "./state.js";
import { attempt, say } from "./status.js";

const dialog = find("#about");
const form = find("form", dialog);
let name = "";

const send = (method, path, body) => attempt(call(method, `${path}?${new URLSearchParams({ name })}`, body));

function summaryOf(examples) {
  const label = state.labels.find((each) => each.name === name);
  if (!label) return "The model no longer has this label. Only its rows are left.";
  if (!label.has_texts) return `Learned from ${counted(label.examples, "example")}, which the model has not kept.`;
  const meaning = label.description && ` and “${label.description}”`;
  return `Learned from ${counted(examples.length, "example")}${meaning}, and from the rows that you keep.`;
}

function show(examples) {
  const box = (value) => Object.assign(make("input"), { type: "checkbox", name: "example", value });
  const line = (text) => Object.assign(make("label", box(text), text), { className: "check" });
  find(".summary", form).textContent = summaryOf(examples);
  find(".examples", form).replaceChildren(...examples.map(line));
  find("[value=delete]", form).hidden = !examples.length;
  form.elements.to.value = name;
  form.oninput();
  dialog.showModal();
}

find("#open-label").onclick = () => {
  name = state.label;
  call("GET", `examples?${new URLSearchParams({ name })}`).then(show, (error) => say(error.message));
};

form.oninput = () => {
  find("[value=rename]", form).disabled = [name, ""].includes(form.elements.to.value.trim());
  find("[value=delete]", form).disabled = !find(":checked", form);
};

form.onsubmit = async (event) => {
  const action = event.submitter.value;
  if (action === "delete") send("DELETE", "examples", new FormData(form).getAll("example"));
  if (action === "remove") {
    const { all = 0, kept = 0 } = tally().get(name) ?? {};
    const question = `Remove “${name}”, its examples and its ${counted(all, "row")} (${kept} kept)? This cannot be undone.`;
    if (confirm(question)) send("DELETE", "labels");
    else event.preventDefault();
  }
  if (action === "rename") {
    const to = form.elements.to.value.trim();
    if ((await send("PATCH", "labels", { name: to })) && !state.label) update({ label: to });
  }
};

onChange(() => (find("#open-label").hidden = !state.label));
