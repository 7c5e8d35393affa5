// Asking for rows. The server writes on if the tab is closed, until it is told to stop.

import { find } from "./dom.js";
import { call } from "./server.js";
import { onChange, state, update } from "./state.js";
import { attempt } from "./status.js";

const form = find("#ask");
let asking = false;

form.onsubmit = async (event) => {
  event.preventDefault();
  asking = true;
  document.activeElement.blur(); // The keys belong to the rows again.
  update({ search: "", verdict: state.verdict === "unread" ? "unread" : "" });
  while (state.unsaved.length) await new Promise((resolve) => setTimeout(resolve, 50)); // It learns from them.
  await attempt(call("POST", "rows", { n: form.elements.n.valueAsNumber, labels: state.label ? [state.label] : [] }));
  asking = false;
  update();
};

onChange(() => {
  const writing = asking || state.status.stage === "write";
  find("#write").disabled = writing || !state.labels.length || Boolean(state.offline);
  find("#ask-for").textContent = state.label ? "for this label" : "for each label";
});
