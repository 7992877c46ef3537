// Keys that act at once. A key presses the element that names it in aria-keyshortcuts, unless a module
// takes it first. No key acts while a person types, or while a dialog is open.

import { around, findAll } from "./dom.js";

/** @typedef {() => boolean} Action It says whether it has used the key. */

/** The keys that go on acting while they are held. */
const REPEATING = ["j", "k", "n", "p", "ArrowDown", "ArrowUp"];

/** @type {Map<string, Action>} */
const actions = new Map();

/** @param {Record<string, Action>} byKey */
export function onKeys(byKey) {
  for (const [key, action] of Object.entries(byKey)) {
    const earlier = actions.get(key);
    actions.set(key, () => earlier?.() || action());
  }
}

/** Clicks the element if there is one, and says whether there was.
 * @param {Element | null | undefined} element */
export function press(element) {
  if (!(element instanceof HTMLElement) || element.hidden) return false;
  element.click();
  return true;
}

/** @param {string} key */
const elementFor = (key) =>
  findAll("[aria-keyshortcuts]", HTMLElement).find((it) => it.getAttribute("aria-keyshortcuts") === key);

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const isTyping = around(target, "textarea, select, input:not([type=checkbox])");
  if (isTyping || document.querySelector(":modal")) return;
  if (event.ctrlKey || event.metaKey || event.altKey || (event.repeat && !REPEATING.includes(key))) return;
  if (actions.get(key)?.() || press(elementFor(key))) event.preventDefault();
});
