// What the page knows. It is a copy of what the server has on disk, and is never ahead of it.

import { call } from "./server.js";

export const state = {
  rows: new Map(), // By id.
  labels: [], // Each with its name, description and number of examples.
  status: { stage: "load" },
  folder: "",
  describable: false,
  offline: false,
  label: "", // The label and the verdict whose rows are shown. Empty for all.
  verdict: "",
};

const listeners = [];
let version = 0;

/** `listener` is called after each change, with the rows that changed. */
export const onChange = (listener) => listeners.push(listener);

export function update(fields = {}, rows = []) {
  Object.assign(state, fields);
  const newer = rows.filter((row) => row.version > (state.rows.get(row.id)?.version ?? 0));
  for (const row of newer) state.rows.set(row.id, row);
  for (const listener of listeners) listener(newer);
}

/** Fetches what has changed, be it by this tab or by another. */
export async function sync() {
  const { rows, ...fields } = await call("GET", `review?since=${version}`);
  if (state.folder && fields.folder !== state.folder) return location.reload(); // Another model.
  version = rows.reduce((latest, row) => Math.max(latest, row.version), version);
  update({ ...fields, offline: false }, rows);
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
