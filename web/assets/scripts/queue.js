// Goes through the review queue by keyboard. The current row is the one that has the focus.

import { around, find, findAll } from "./dom.js";
import { onKeys, press } from "./keys.js";
import { onShown } from "./refresh.js";
import { toast } from "./toast.js";

const ROW = "#queue .rows > li";

/** The row that had the focus last, and then those that are to get it if that one leaves the queue.
 * @type {HTMLElement[]} */
let successors = [];

const rows = () => findAll(ROW, HTMLElement);
const currentRow = () => around(document.activeElement, ROW);

/** @param {string} selector */
const inCurrentRow = (selector) => currentRow()?.querySelector(selector);

/** @param {1 | -1} step */
function move(step) {
  const [all, current] = [rows(), currentRow()];
  const next = current ? (all[all.indexOf(current) + step] ?? current) : all[0];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
  return next !== undefined;
}

function merge() {
  if (press(document.getElementById("merge-selected")) || press(inCurrentRow("[data-merges]"))) return true;
  if (!document.getElementById("merge-many")) return false;
  toast(
    currentRow()
      ? "This task needs a closer look. Press Enter to open it."
      : "Select tasks first: a selects all that is ready.",
  );
  return true;
}

onKeys({
  j: () => move(1),
  k: () => move(-1),
  x: () => press(inCurrentRow(":scope > input")),
  m: merge,
  s: () => press(inCurrentRow("[data-sends-back]")),
  r: () => press(inCurrentRow("[data-opens]")),
  Enter: () => !around(document.activeElement, "a, button") && press(inCurrentRow("a")),
});

document.addEventListener("focusin", () => {
  const [all, current] = [rows(), currentRow()];
  if (!current) return;
  const index = all.indexOf(current);
  successors = [...all.slice(index), ...all.slice(0, index).reverse()];
});

onShown(() => {
  const hasLostFocus =
    successors[0]?.isConnected === false && !find(":focus:not(dialog:not([open]) *)", HTMLElement);
  if (hasLostFocus) successors.find((row) => row.isConnected)?.focus({ preventScroll: true });
});
