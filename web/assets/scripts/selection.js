// The tasks of the review queue that are selected, and the form that merges them. A selection is of one
// commit, and does not hold for the task's next.

import { around, find, findAll, fromTemplate, onClick, setText } from "./dom.js";
import { openDialog } from "./forms.js";
import { onShown } from "./refresh.js";
import { Store } from "./storage.js";
import { unsentInWords } from "./unsent.js";

const SHORT_COMMIT_LENGTH = 10;

/** Its keys are the ids of the boxes, which name a task and its commit.
 * @type {Store<true>} */
const selected = new Store("sessionStorage", "selected");

const boxes = () => findAll(".entry > input:enabled", HTMLInputElement);

/** @param {HTMLInputElement[]} some */
const rowsOf = (some) => some.flatMap((box) => around(box, ".entry") ?? []);

function showSelection() {
  const stored = selected.entries();
  for (const box of findAll(".entry > input", HTMLInputElement))
    box.checked = !box.disabled && stored.has(box.id);
  const count = boxes().filter((box) => box.checked).length;
  const merge = document.getElementById("merge-selected");
  merge?.toggleAttribute("hidden", count === 0);
  setText(merge, `Merge ${count} selected`);
  setText(document.getElementById("select-all"), count === boxes().length ? "Select none" : "Select all");
}

/** @param {HTMLInputElement[]} some @param {boolean} isSelected */
function select(some, isSelected) {
  for (const box of some) selected.set(box.id, isSelected || undefined);
  showSelection();
}

/** @param {HTMLElement} row */
function itemFor(row) {
  const { task = "", commit = "" } = row.dataset;
  const item = fromTemplate("task-to-merge");
  Object.assign(find("input", HTMLInputElement, item) ?? {}, { name: task, value: commit });
  setText(item.querySelector("bdi"), row.querySelector(".title")?.textContent ?? "");
  setText(item.querySelector(".tally"), unsentInWords(task));
  setText(item.querySelector(".mono"), commit.slice(0, SHORT_COMMIT_LENGTH));
  return item;
}

/** The form holds the commits that the rows show now, whatever arrives while it is open.
 * @param {HTMLElement[]} rows */
function offerMerge(rows) {
  document.getElementById("to-be-merged")?.replaceChildren(...rows.map(itemFor));
  openDialog(document.getElementById("merge-many"));
}

onShown(showSelection);
onClick(".entry > input", (box) => box instanceof HTMLInputElement && select([box], box.checked));
onClick("#select-all", () => select(boxes(), !boxes().every((box) => box.checked)));
onClick("#merge-all", () => offerMerge(rowsOf(boxes())));
onClick("#merge-selected", () => offerMerge(rowsOf(boxes().filter((box) => box.checked))));
onClick("[data-merges]", (button) => offerMerge([around(button, ".entry") ?? []].flat()));

// A task that comes back out of the merge line needs a new decision.
document.addEventListener(
  "sent",
  ({ target }) => {
    if (!(target instanceof HTMLFormElement)) return;
    for (const { name, value } of findAll("#to-be-merged input", HTMLInputElement, target)) {
      selected.set(`select-${name}/${value}`, undefined);
    }
  },
  { capture: true },
);
