// The banners: what the model is busy with, how that ended, and what is wrong.

import { counted, find } from "./dom.js";
import { call } from "./server.js";
import { onChange, state, sync, update } from "./state.js";

const PATIENCE_MS = 1500; // A decision that is not saved by then is named.
const NAMED = 3;
const VERBS = { kept: "keep", rejected: "reject", unread: "make unread" };
const SAYS = {
  download: () => "Downloading the language models: about 820 MB, this once only. You can choose a file meanwhile.",
  load: () => "Loading the model…",
  learn: ({ total }) => `Learning ${counted(total, "label")}…`,
  write: ({ done, total }) => `Writing rows: ${done.toLocaleString("en")} of ${total.toLocaleString("en")}`,
};

function show(banner, message) {
  if (find("p", banner).textContent !== message) find("p", banner).textContent = message;
  banner.hidden = !message;
}

/** Until the next job, or until it is dismissed. */
export const say = (message) => show(find("#notice"), message);

/** Of work that is lost. It stays until it is dismissed. */
export const sayForGood = (message) => show(find("#lost"), `${find("#lost p").textContent}\n${message}`.trim());

/** Changes of rows in words, such as: keep “The soup was cold.” and 2 more. */
export function described(changes) {
  const named = changes.slice(0, NAMED).map(({ before, after }) => {
    return `${VERBS[after.verdict]} “${after.text}”${after.label === before.label ? "" : ` under ${after.label}`}`;
  });
  return named.join(", ") + (changes.length > NAMED ? ` and ${changes.length - NAMED} more` : "");
}

/** Waits for a job of the model's. Resolves to whether it worked. Its notes come to every tab. */
export async function attempt(pending) {
  setTimeout(sync, 100); // So that its progress shows at once.
  const failure = await pending.then(() => "", (error) => error.message);
  await sync();
  if (failure && ![state.offline, state.status.error].includes(failure)) say(failure);
  return !failure;
}

const duration = (seconds) => (seconds < 90 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`);

function showWork() {
  const { stage, done = 0, total, seconds = 0, seconds_left, stopping } = state.status;
  const [, time, bar, stop] = find("#work").children;
  const busy = !state.offline && stage in SAYS;
  const waiting = state.jobs > 1 ? ` (${state.jobs - 1} more to do after this)` : "";
  show(find("#work"), busy ? (stopping ? "Stopping…" : SAYS[stage](state.status)) + waiting : "");
  if (stage !== "write") time.textContent = `${duration(seconds)} so far`;
  else time.textContent = seconds_left && !stopping ? `about ${duration(seconds_left)} left` : "";
  bar.hidden = stage !== "write";
  bar.value = done / (total || 1);
  stop.hidden = !(busy && ["learn", "write"].includes(stage));
  stop.disabled = Boolean(stopping);
}

let oldest = null; // The step that has waited longest,
let since = 0; // and since when.

/** It shows only what holds now, so it cannot be dismissed. */
function showTrouble() {
  if (oldest !== state.unsaved[0]) {
    [oldest, since] = [state.unsaved[0], Date.now()];
    if (oldest) setTimeout(showTrouble, PATIENCE_MS + 50); // A server that hangs causes no change.
  }
  const cause = state.offline || state.saveError || state.status.error || "";
  const late = oldest && (cause || Date.now() - since > PATIENCE_MS);
  const unsaved = late ? `Not saved yet: ${described(state.unsaved.flat())}. Keep this tab open.` : "";
  show(find("#trouble"), `${cause}\n${unsaved}`.trim());
  find("#trouble button").hidden = cause !== state.status.error || !cause;
}

let said = "";
let wasOffline = false;

onChange(() => {
  const { stage, done, total, error } = state.status;
  if (state.offline && !wasOffline && stage === "write") {
    sayForGood(`The server went away while it was writing, after ${done} of ${counted(total, "row")}.`);
  }
  if (state.offline && !wasOffline && stage === "learn") sayForGood("The server went away while it was learning.");
  wasOffline = Boolean(state.offline);
  const { id, lines } = state.notes;
  const notes = id === state.dismissed ? "" : lines.filter((line) => line !== error).join("\n");
  if (said !== id + notes) say(notes);
  said = id + notes;
  showWork();
  showTrouble();
});

find("#stop").onclick = () => attempt(call("POST", "stop"));
find("#trouble button").onclick = () => attempt(call("POST", "load"));
find("#lost button").onclick = () => show(find("#lost"), "");
find("#notice button").onclick = () => {
  say("");
  if (!state.jobs) update({ dismissed: state.notes.id }); // A job that goes on may have more to say.
};
