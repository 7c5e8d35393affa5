// Adding a label by typing its examples, or what it means.

import { find } from "./dom.js";
import { call } from "./server.js";
import { state, update } from "./state.js";
import { attempt, sayForGood } from "./status.js";

const dialog = find("#typed");
const form = find("form", dialog);
const fields = form.elements;
const failed = []; // What was typed and not learned. It comes back once the form is free.

find("#open-typed").onclick = () => {
  const back = !fields.examples.value && !fields.description.value && failed.shift();
  for (const [name, value] of Object.entries(back || {})) fields[name].value = value;
  find(".problem", form).textContent = back ? "This was not learned. Here it is again." : "";
  find("#describing").hidden = !state.describable;
  dialog.showModal();
};

form.onsubmit = async (event) => {
  if (!event.submitter.value) return;
  const typed = Object.fromEntries(new FormData(form));
  const examples = typed.examples.split("\n").filter((line) => line.trim());
  const description = typed.description.trim() || null;
  if (!examples.length && !description) {
    find(".problem", form).textContent = `Type an example${state.describable ? ", or what it means" : ""}.`;
    return event.preventDefault();
  }
  form.reset(); // For the next label, which can be typed while this one is learned.
  if (await attempt(call("POST", "labels", { name: typed.label, examples, description }))) {
    if (!state.rows.size) update({ label: typed.label.trim() }); // A reader is not taken elsewhere.
    return;
  }
  failed.push(typed);
  if (state.offline) sayForGood(`“${typed.label}” was not learned. Press A to get back what you typed.`);
};
