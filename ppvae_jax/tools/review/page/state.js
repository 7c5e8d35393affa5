// What the page knows: a copy of what the server has on disk, and what this tab has yet to send.

import { call } from "./server.js";

const REMEMBERED = ["label", "verdict", "search", "order", "place", "dismissed"]; // Over a reload.

export const state = {
  rows: new Map(), // By id.
  edition: 0, // It rises whenever the rows are replaced as a whole.
  labels: [], // Each with its name, description and number of examples.
  status: { stage: "load" },
  jobs: 0, // That the model is doing, or that wait for it.
  notes: { id: "", lines: [] }, // How the last jobs ended.
  folder: "",
  describable: false,
  offline: "", // Why the server cannot be asked.
  unsaved: [], // Steps, oldest first. A step is a list of changes: { id, before, after }.
  saveError: "", // Why the oldest is still there.
  label: "", // The label, the verdict and the words of the rows that are shown. Empty for all.
  verdict: "",
  search: "",
  order: "", // By confidence: "1" for rising, "-1" for falling.
  place: 0, // The id of the row to come back to.
  dismissed: "", // The id of the notes that have been read.
  ...JSON.parse(sessionStorage.view ?? "{}"),
};

const listeners = [];
let pending = new Map();
let mark = ""; // How far the review has been read.
let syncing = Promise.resolve();

/** A row as the reader has left it, even if that is not saved yet. */
export const rowOf = (id) => ({ ...state.rows.get(id), ...pending.get(id), saved: !pending.has(id) });

export const isLoading = () => ["download", "load"].includes(state.status.stage);

/** `listener` is called after each change, with the rows that changed. */
export const onChange = (listener) => listeners.push(listener);

/** `touched` has the ids of the rows to draw anew. */
export function update(fields = {}, touched = []) {
  Object.assign(state, fields);
  sessionStorage.view = JSON.stringify(state, REMEMBERED);
  pending = new Map(state.unsaved.flat().map(({ id, after }) => [id, after]));
  const rows = touched.filter(({ id }) => state.rows.has(id)).map(({ id }) => rowOf(id));
  for (const listener of listeners) listener(rows);
}

/** Fetches what has changed, be it by this tab or by another. Answers are taken in turn. */
export function sync() {
  syncing = syncing.then(fetchChanges).catch((error) => update({ offline: error.message }));
  return syncing;
}

async function fetchChanges() {
  const { rows, whole, mark: next, ...fields } = await call("GET", `review?mark=${mark}`);
  mark = next;
  if (whole) state.rows.clear();
  for (const row of rows) state.rows.set(row.id, row);
  update({ ...fields, edition: state.edition + whole, offline: "" }, rows);
}

/** How many rows have each verdict, by label. The label "" stands for all. */
export function tally() {
  const counts = new Map();
  const of = (label) => {
    if (!counts.has(label)) counts.set(label, { all: 0, unread: 0, kept: 0, rejected: 0 });
    return counts.get(label);
  };
  of("");
  for (const { name } of state.labels) of(name);
  for (const row of state.rows.values()) {
    for (const count of [of(""), of(row.label)]) {
      count.all += 1;
      count[row.verdict] += 1;
    }
  }
  return counts;
}
