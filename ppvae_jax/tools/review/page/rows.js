// The list of rows, and the cursor in it.

import { find, fromTemplate, make } from "./dom.js";
import { onChange, rowOf, state, update } from "./state.js";

const DOUBTFUL = 0.6; // A lower confidence stands out.
const BLOCK = 50; // Rows. The browser lays out only the blocks in sight, so thousands stay quick.
const LEGIBLE = 12; // Pixels of a text's height.
const list = find("#rows");
const scroller = find("#scroller");
const actions = fromTemplate("actions"); // One set of buttons, which goes where the cursor is.
const elements = new Map(); // By id.
export let shown = []; // The elements that are in the list.
let cursor = null;
let view = "";
let edition = 0;
let unsorted = false; // Whether rows have been added below a sorted list.

export const idOf = (element) => Number(element.dataset.id);
export const elementOf = (id) => elements.get(id);
export const editorOf = (id) => elements.get(id)?.querySelector("textarea");

/** The cursor if the reader can see its text, or else the first row that they can. */
function inSight() {
  if (!cursor) return null;
  const frame = scroller.getBoundingClientRect();
  const legible = (element) => {
    const { top, bottom } = find(".text", element).getBoundingClientRect();
    return bottom > frame.top + LEGIBLE && top < frame.bottom - LEGIBLE;
  };
  if (legible(cursor)) return cursor;
  const first = document.elementFromPoint(frame.left + 1, frame.top + 1)?.closest("#rows li");
  return first && (legible(first) ? first : shown[shown.indexOf(first) + 1]);
}

/** A list of the cursor's id. If the reader has scrolled away it is empty, and the cursor follows. */
export function currentInSight() {
  const element = inSight();
  if (element === cursor) return cursor ? [idOf(cursor)] : [];
  setCursor(element ?? cursor);
  cursor.focus({ preventScroll: true });
  return [];
}

export function step(by) {
  const place = shown.indexOf(cursor) + by;
  moveTo(shown[Math.max(0, Math.min(place, shown.length - 1))]);
}

/** Puts the cursor on a row, and if that is not shown, shows all. */
export function goTo(id) {
  if (!elements.get(id)?.isConnected) update({ label: "", verdict: "", search: "" });
  moveTo(elements.get(id));
}

function setCursor(element) {
  if (element === cursor) return;
  if (cursor) Object.assign(cursor, { tabIndex: -1, ariaCurrent: null });
  cursor = element ?? null;
  if (cursor) Object.assign(cursor, { tabIndex: 0, ariaCurrent: "true" }).append(actions);
}

function moveTo(element, focus = true) {
  setCursor(element);
  if (focus) cursor?.focus({ preventScroll: true });
  cursor?.scrollIntoView({ block: "nearest" });
}

function draw(row) {
  if (!elements.has(row.id)) elements.set(row.id, fromTemplate("row"));
  const element = elements.get(row.id);
  const [, mark, text, label, confidence, nearest] = element.children;
  const [firstText, firstLabel] = row.written;
  const changed = row.text !== firstText || row.label !== firstLabel;
  element.dataset.id = row.id;
  element.className = mark.ariaLabel = row.saved ? row.verdict : "unsaved";
  if (!editorOf(row.id)) text.textContent = row.text;
  label.textContent = row.label;
  confidence.textContent = changed ? "" : `${Math.round(100 * row.confidence)}%`;
  confidence.classList.toggle("low", row.confidence < DOUBTFUL);
  if (row.text !== firstText) nearest.textContent = `Was: ${firstText}`;
  else if (changed) nearest.textContent = `Was under ${firstLabel || "a label that has been removed"}`;
  else nearest.textContent = row.nearest && `Nearest example: ${row.nearest}`;
  nearest.title = nearest.textContent;
}

/** One that is being edited always does, so that what was typed stays in sight. */
function belongs(row) {
  const words = state.search.toLowerCase().split(" ");
  const found = words.every((word) => row.text.toLowerCase().includes(word));
  const asked = [row.label, ""].includes(state.label) && [row.verdict, ""].includes(state.verdict);
  return (asked && found) || editorOf(row.id);
}

const isUnread = (element) => element.className === "unread";

/** Adds those of the rows that belong in the list and are not in it. Returns their elements. */
function append(rows) {
  const arrived = rows.filter(belongs).map(({ id }) => elements.get(id)).filter((each) => !each.isConnected);
  for (const element of arrived) {
    if (shown.length % BLOCK === 0) list.append(make("ul"));
    list.lastChild.append(element);
    shown.push(element);
  }
  return arrived;
}

/** Makes the list anew, with the cursor on the row `place` or else on the first that is unread. */
function rebuild(place) {
  const focused = document.activeElement;
  const hadFocus = list.contains(focused) || focused === document.body;
  list.replaceChildren();
  for (const id of elements.keys()) if (!state.rows.has(id)) elements.delete(id);
  [shown, unsorted] = [[], false];
  append([...state.rows.keys()].map(rowOf).sort((a, b) => state.order * (a.confidence - b.confidence)));
  moveTo(shown.find((element) => idOf(element) === place) ?? shown.find(isUnread) ?? shown[0], hadFocus);
  if (focused.matches("#rows textarea")) focused.focus();
}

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
  if (!state.search) return;
  heading.textContent = `No row here has “${state.search}”`;
  advice.textContent = "Try another word, or show all labels and all rows.";
}

// A row stays in the list when its verdict changes, so nothing moves under the reader's eyes.
onChange((changed) => {
  changed.forEach(draw);
  const asked = JSON.stringify([state.label, state.verdict, state.search, state.order]);
  const here = cursor ? idOf(cursor) : state.place;
  if (view !== asked) rebuild();
  else if (edition !== state.edition || (unsorted && !state.jobs)) rebuild(here);
  [view, edition] = [asked, state.edition];
  const waiting = !cursor || (cursor === shown.at(-1) && !isUnread(cursor));
  const arrived = append(changed);
  unsorted ||= Boolean(state.order && arrived.length);
  if (state.status.stage === "write") fadeIn(arrived);
  if (waiting && arrived.length && !find("textarea", list)) {
    const hadFocus = list.contains(document.activeElement) || document.activeElement === document.body;
    moveTo(arrived.find(isUnread) ?? arrived[0], hadFocus);
  }
  showEmptiness();
});

list.onclick = ({ target }) => {
  if (target.closest("button") || !target.closest("li")) return;
  setCursor(target.closest("li")); // Without scrolling, so that the next click lands where it was aimed.
  if (!target.matches("textarea")) cursor.focus({ preventScroll: true });
};

window.onpagehide = () => cursor && update({ place: idOf(inSight() ?? cursor) });
