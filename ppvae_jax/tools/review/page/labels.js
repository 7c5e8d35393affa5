// Which rows are shown: the labels at the side, and above the verdicts, the words and the order.

import { counted, find, fromTemplate } from "./dom.js";
import { isLoading, onChange, state, tally, update } from "./state.js";

const list = find("#labels");
const verdicts = [...find("#verdicts").children];
const search = find("#search");
const order = find("#order");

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

onChange(() => {
  const counts = tally();
  if (!counts.has(state.label) && !isLoading()) return update({ label: "" });
  while (list.children.length > counts.size) list.lastChild.remove();
  while (list.children.length < counts.size) list.append(fromTemplate("label"));
  [...counts].forEach(([name, count], i) => showLabel(list.children[i], name, count));
  for (const button of verdicts) {
    const count = counts.get(state.label)?.[button.value || "all"] ?? 0;
    find("span", button).textContent = count.toLocaleString("en");
    button.ariaPressed = button.value === state.verdict;
  }
  if (search.value !== state.search) search.value = state.search;
});

for (const button of verdicts) button.onclick = () => update({ verdict: button.value });

search.oninput = () => update({ search: search.value });
search.onkeydown = (event) => {
  if (event.key === "Escape") update({ search: "" });
  if (["Enter", "Escape", "ArrowDown"].includes(event.key) && !event.isComposing) search.blur();
};

order.value = state.order;
order.onchange = () => {
  order.blur(); // The keys belong to the rows again.
  update({ order: order.value });
  find("#scroller").scrollTop = 0;
};
