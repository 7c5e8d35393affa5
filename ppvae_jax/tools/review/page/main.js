// Starts the page. Each module below draws its part anew whenever `state` changes.

import "./download.js";
import "./file.js";
import "./keys.js";
import "./label.js";
import "./typed.js";
import "./writing.js";
import { find } from "./dom.js";
import { onChange, state, sync, update } from "./state.js";

const BUSY_MS = 250;
const IDLE_MS = 1000;

onChange(() => {
  const words = state.folder && `Saved in ${state.folder}`;
  if (find("#folder").textContent !== words) find("#folder").textContent = words; // It can be copied.
  document.body.classList.toggle("bare", !state.labels.length && !state.rows.size);
  find("footer").hidden = !state.rows.size;
});

async function poll() {
  await sync();
  setTimeout(poll, state.status.stage === "idle" || state.offline ? IDLE_MS : BUSY_MS);
}

update();
poll();
