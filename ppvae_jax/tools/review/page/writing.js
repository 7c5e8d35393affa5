// Asking for rows. The server writes for as long as the request is open, so to stop is to hang up.

import { find } from "./dom.js";
import { call } from "./server.js";
import { onChange, state, update } from "./state.js";
import { attempt } from "./status.js";

const form = find("#ask");
let request = null;

form.onsubmit = async (event) => {
  event.preventDefault();
  if (request) return;
  request = new AbortController();
  document.activeElement.blur(); // The keys belong to the rows again.
  update(state.verdict === "unread" ? {} : { verdict: "" });
  const asked = { n: form.elements.n.valueAsNumber, labels: state.label ? [state.label] : [] };
  await attempt(call("POST", "rows", asked, { signal: request.signal }));
  request = null;
  update();
};

find("#stop").onclick = () => request.abort();

onChange(() => {
  find("#write").hidden = Boolean(request);
  find("#write").disabled = !state.labels.length && !state.rows.size;
  find("#stop").hidden = !request;
  find("#ask-for").textContent = state.label ? "for this label" : "for each label";
});
