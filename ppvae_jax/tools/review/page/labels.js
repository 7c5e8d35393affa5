// Which rows are shown: the labels at the side and the verdicts above, each with its counts.

import { counted, find, fromTemplate } from "./dom.js";
import { call } from "./server.js";
import { onChange, state, tally, update } from "./state.js";
import { attempt } from "./status.js";

const list = find("#labels");
const verdicts = [...find("#verdicts").children];

/** Goes so many labels down the list. */
export function stepLabel(by) {
  const names = [...tally().keys()];
  const place = (names.indexOf(state.label) + by + names.length) % names.length;
  update({ label: names[place] });
  list.children[place].scrollIntoView({ block: "nearest" });
}

function showLabel(button, name, { all, kept, rejected }) {
  const [title, count, bar] = button.children;
  title.textContent = name || "All labels";
  count.textContent = `${kept.toLocaleString("en")} / ${all.toLocaleString("en")}`;
  bar.children[0].style.width = `${(100 * kept) / (all || 1)}%`;
  bar.children[1].style.width = `${(100 * rejected) / (all || 1)}%`;
  button.title = `${name || "All labels"}: ${counted(all, "row")}, ${kept} kept, ${rejected} rejected`;
  button.ariaPressed = name === state.label;
  button.tabIndex = name === state.label ? 0 : -1; // The arrows reach the others.
  button.onclick = () => update({ label: name });
}

function showAbout(label) {
  find("#about").hidden = !label;
  if (!label) return;
  const meaning = label.description && ` and “${label.description}”`;
  find("#about span").textContent = `Learned from ${counted(label.examples, "example")}${meaning}.`;
}

onChange(() => {
  const counts = tally();
  if (!counts.has(state.label)) return update({ label: "" });
  while (list.children.length > counts.size) list.lastChild.remove();
  while (list.children.length < counts.size) list.append(fromTemplate("label"));
  [...counts].forEach(([name, count], i) => showLabel(list.children[i], name, count));
  for (const button of verdicts) {
    const count = counts.get(state.label)[button.value || "all"];
    find("span", button).textContent = count.toLocaleString("en");
    button.ariaPressed = button.value === state.verdict;
  }
  showAbout(state.labels.find(({ name }) => name === state.label));
});

for (const button of verdicts) button.onclick = () => update({ verdict: button.value });

find("#remove").onclick = () => {
  const name = state.label;
  if (confirm(`Remove “${name}” and its examples from the model? Its rows stay.`)) {
    attempt(call("DELETE", `labels?${new URLSearchParams({ name })}`));
  }
};
