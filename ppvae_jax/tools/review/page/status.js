// The two banners: what the model is busy with, and what went wrong.

import { counted, find } from "./dom.js";
import { onChange, state, sync } from "./state.js";

const work = find("#work");
const notice = find("#notice");
const SAYS = {
  download: () =>
    "Downloading the language models: about 820 MB, this once only. You can choose a file meanwhile.",
  load: () => "Loading the model…",
  learn: ({ total }) => `Learning ${counted(total, "label")}…`,
  write: ({ done, total }) => `Writing rows: ${done.toLocaleString("en")} of ${total.toLocaleString("en")}`,
};

export function say(message, kind = "error") {
  find("p", notice).textContent = message;
  notice.className = `banner ${kind}`;
  notice.hidden = !message;
}

/** Waits for a long call, and shows its warnings or its error. Resolves to whether it worked. */
export async function attempt(pending) {
  say(state.status.stage === "idle" ? "" : "That will start as soon as the model is free.", "waiting");
  setTimeout(() => sync().catch(() => {}), 100); // So that its progress shows at once.
  try {
    const { warnings = [] } = await pending;
    await sync();
    say(warnings.join("\n"), "warning");
    return true;
  } catch (error) {
    say(error.name === "AbortError" ? "" : error.message);
    return false;
  }
}

function duration(seconds) {
  return seconds < 90 ? `${Math.round(seconds)} s` : `${Math.round(seconds / 60)} min`;
}

let problem = "";
let lastStage = "";
let first = null; // The status with the first rows.

onChange(() => {
  const { stage, done = 0, total, seconds = 0, error = "" } = state.status;
  if (problem !== (state.offline || error)) say((problem = state.offline || error));
  if (stage !== lastStage && notice.matches(".waiting")) say("");
  lastStage = stage;
  work.hidden = Boolean(state.offline) || !(stage in SAYS);
  if (work.hidden) return;
  const [words, time, bar] = work.children;
  // The time until the first rows went into starting up, so the pace is measured from there.
  first = done ? (first ?? state.status) : null;
  const pace = first && done > first.done && (seconds - first.seconds) / (done - first.done);
  if (words.textContent !== SAYS[stage](state.status)) words.textContent = SAYS[stage](state.status);
  time.textContent = pace ? `about ${duration(pace * (total - done))} left` : `${duration(seconds)} so far`;
  bar.hidden = stage !== "write";
  bar.value = done / (total || 1);
});

find("button", notice).onclick = () => say("");
