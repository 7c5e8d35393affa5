// Finding and making elements. Users' text only ever goes in as `textContent`, so it is never HTML.

export const find = (selector, within = document) => within.querySelector(selector);

export const fromTemplate = (id) => find(`#${id}`).content.firstElementChild.cloneNode(true);

/** A new element. Its children are elements or plain text. */
export function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

/** As in "1 row" and "5,000 rows". */
export const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
