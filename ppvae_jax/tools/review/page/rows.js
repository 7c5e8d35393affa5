// The list of rows, and the cursor in it.

import { find, fromTemplate, make } from "./dom.js";
import { onChange, state, update } from "./state.js";

const DOUBTFUL = 0.6; // A lower confidence stands out.
const BLOCK = 50; // Rows. The browser lays out only the blocks in sight, so thousands stay quick.
const list = find("#rows");
const actions = fromTemplate("actions"); // One set of buttons, which goes where the cursor is.
const elements = new Map(); // By id.
let shown = []; // The elements that are in the list.
let cursor = null;
let view = "";

/** The row under the cursor, and its element. */
export const current = () => cursor && { row: state.rows.get(Number(cursor.dataset.id)), element: cursor };

export function step(by) {
  const place = shown.indexOf(cursor) + by;
  moveTo(shown[Math.max(0, Math.min(place, shown.length - 1))]);
}

/** Puts the cursor on a row, and if that is not shown, shows all. */
export function goTo(id) {
  if (!elements.get(id)?.isConnected) update({ label: "", verdict: "" });
  moveTo(elements.get(id));
}

function moveTo(element, focus = true) {
  if (element !== cursor) {
    if (cursor) Object.assign(cursor, { tabIndex: -1, ariaCurrent: null });
    cursor = element ?? null;
    if (cursor) Object.assign(cursor, { tabIndex: 0, ariaCurrent: "true" }).append(actions);
  }
  if (focus) cursor?.focus({ preventScroll: true });
  cursor?.scrollIntoView({ block: "nearest" });
}

export function draw(row) {
  if (!elements.has(row.id)) elements.set(row.id, fromTemplate("row"));
  const element = elements.get(row.id);
  const [mark, text, label, confidence, nearest] = element.children;
  const [firstText, firstLabel] = row.written;
  const changed = row.text !== firstText || row.label !== firstLabel;
  element.dataset.id = row.id;
  element.className = mark.ariaLabel = row.verdict;
  if (!text.children.length) text.textContent = row.text; // Or else it is being edited.
  label.textContent = row.label;
  confidence.textContent = changed ? "" : `${Math.round(100 * row.confidence)}%`;
  confidence.classList.toggle("low", row.confidence < DOUBTFUL);
  if (row.text !== firstText) nearest.textContent = `Was: ${firstText}`;
  else if (changed) nearest.textContent = `Was under ${firstLabel}`;
  else nearest.textContent = row.nearest && `Nearest example: ${row.nearest}`;
  nearest.title = nearest.textContent;
  return element;
}

const belongs = (row) => [row.label, ""].includes(state.label) && [row.verdict, ""].includes(state.verdict);
const isUnread = (element) => element.className === "unread";

/** Rows that were written together fade in one after another. */
function fadeIn(arrived) {
  if (matchMedia("(prefers-reduced-motion)").matches) return;
  arrived.slice(0, 32).forEach((element, i) => {
    element.animate({ opacity: [0, 1] }, { duration: 200, delay: 40 * i, fill: "backwards" });
  });
}

function showEmptiness() {
  const ready = !["load", "learn"].includes(state.status.stage);
  const bare = !state.labels.length && !state.rows.size;
  const [heading, advice] = find("#nothing").children;
  find("#welcome").hidden = !(ready && bare);
  find("#nothing").hidden = bare || shown.length > 0 || state.status.stage !== "idle";
  heading.textContent = state.verdict ? `No ${state.verdict} rows` : "No rows yet";
  advice.textContent = ["kept", "rejected"].includes(state.verdict)
    ? "Press 2 for the unread rows. There, K keeps a row and R rejects it."
    : "Press W to write some. What you keep and reject shapes the next ones.";
}

// A row stays in the list when its verdict changes, so nothing moves under the reader's eyes.
onChange((changed) => {
  changed.forEach(draw);
  const asked = JSON.stringify([state.label, state.verdict]);
  const anew = view !== asked;
  const hadFocus = list.contains(document.activeElement) || document.activeElement === document.body;
  if (anew) {
    list.replaceChildren();
    shown = [];
  }
  view = asked;
  const rows = (anew ? [...state.rows.values()] : changed).filter(belongs);
  const arrived = rows.map((row) => elements.get(row.id)).filter((element) => !element.isConnected);
  const waiting = !cursor?.isConnected || (cursor === shown.at(-1) && !isUnread(cursor));
  for (const element of arrived) {
    if (shown.length % BLOCK === 0) list.append(make("ul"));
    list.lastChild.append(element);
    shown.push(element);
  }
  if (state.status.stage === "write" && !anew) fadeIn(arrived);
  if (anew || (waiting && arrived.length && !find("textarea", list))) {
    moveTo(arrived.find(isUnread) ?? arrived[0], hadFocus);
  }
  showEmptiness();
});

list.onclick = ({ target }) => {
  if (!target.closest("button, textarea")) moveTo(target.closest("li"));
};
