// Downloading the rows as a table.

import { counted, find, make } from "./dom.js";
import { request } from "./server.js";
import { onChange, state, tally } from "./state.js";
import { say } from "./status.js";

const dialog = find("#download");
const form = find("form", dialog);
const fields = form.elements;

function show() {
  const { kept, unread, rejected } = tally().get("");
  const unkept = state.labels.reduce((sum, label) => sum + (label.has_texts ? 0 : label.examples), 0);
  const missing = [
    rejected && counted(rejected, "rejected row"),
    unread && !fields.unread.checked && counted(unread, "unread row"),
    unkept && fields.examples.checked && `${counted(unkept, "example")} that the model has not kept`,
    state.unsaved.length && `${counted(state.unsaved.flat().length, "decision")} not saved yet`,
  ].filter(Boolean);
  find(".summary", form).textContent = `You have kept ${counted(kept, "row")}, in all labels.`;
  find(".check span", form).textContent = `With the ${counted(unread, "unread row")}`;
  find(".left-out", form).textContent = missing.length ? `Left out: ${missing.join(", ")}.` : "No row is left out.";
}

find("#open-download").onclick = () => {
  fields.unread.checked = !tally().get("").kept;
  show();
  dialog.showModal();
};

form.onchange = show;

form.onsubmit = async ({ submitter: { value: format } }) => {
  if (!format) return;
  const query = new URLSearchParams([["format", format], ...new FormData(form)]);
  try {
    const href = URL.createObjectURL(await (await request("GET", `download?${query}`)).blob());
    Object.assign(make("a"), { href, download: `rows.${format}` }).click();
  } catch (error) {
    if (error.status) say(error.message); // That the server is away has its own banner.
  }
};

onChange(() => {
  find("#open-download").disabled = !state.rows.size || Boolean(state.offline);
  if (dialog.open) show();
});
