// Adding a label by typing its examples, or what it means.

import { find } from "./dom.js";
import { call } from "./server.js";
import { state, update } from "./state.js";
import { attempt } from "./status.js";

const dialog = find("#typed");
const form = find("form", dialog);

find("#open-typed").onclick = () => {
  find("#describing").hidden = !state.describable;
  find(".problem", form).textContent = "";
  dialog.showModal();
};

form.onsubmit = async (event) => {
  if (!event.submitter.value) return;
  const { label, examples, description } = Object.fromEntries(new FormData(form));
  const lines = examples.split("\n").filter((line) => line.trim());
  if (!lines.length && !description.trim()) {
    find(".problem", form).textContent = `Type an example${state.describable ? ", or what it means" : ""}.`;
    return event.preventDefault();
  }
  const lesson = { name: label, examples: lines, description: description.trim() || null };
  if (await attempt(call("POST", "labels", lesson))) {
    form.reset(); // After an error, what was typed is still there.
    update({ label: label.trim() });
  }
};
