// Downloading the rows as a table.

import { counted, find, make } from "./dom.js";
import { onChange, state, tally } from "./state.js";

const dialog = find("#download");
const form = find("form", dialog);

find("#open-download").onclick = () => {
  const { kept, unread } = tally().get("");
  find(".summary", form).textContent = `You have kept ${counted(kept, "row")}.`;
  find(".check span", form).textContent = `With the ${counted(unread, "unread row")}`;
  form.elements.unread.checked = !kept;
  dialog.showModal();
};

form.onsubmit = ({ submitter }) => {
  if (!submitter.value) return;
  const query = new URLSearchParams([["format", submitter.value], ...new FormData(form)]);
  Object.assign(make("a"), { href: `api/download?${query}`, download: "" }).click();
};

onChange(() => (find("#open-download").disabled = !state.rows.size || Boolean(state.offline)));
