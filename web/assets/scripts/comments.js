// Comments on the lines of a diff. Each is kept as it is typed.

import { around, find, findAll, fromTemplate, onClick } from "./dom.js";
import { isSameLine, setComment, unsentFor } from "./unsent.js";

/** The rows of a diff that are lines of a file. */
export const LINE = ".diff :is(.added, .removed, .same)";
/** The most characters of a line that are quoted to the agent. */
const LONGEST_QUOTE = 200;

const taskName = () => document.getElementById("task")?.dataset.task ?? "";

/** @param {HTMLElement} row @returns {import("./unsent.js").Line} */
const lineOf = (row) => ({
  file: around(row, "[data-path]")?.dataset.path ?? "",
  number: Number(row.firstElementChild?.textContent),
  isRemoved: row.classList.contains("removed"),
  code: (row.lastElementChild?.textContent ?? "").trim().slice(0, LONGEST_QUOTE),
});

/** @param {HTMLElement} row */
export function focusLine(row) {
  row.tabIndex = -1;
  row.focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
}

/** Puts a box for a comment below the row, and gives its field.
 * @param {HTMLElement} row @param {string} text */
function addBox(row, text) {
  const box = fromTemplate("comment");
  const field = find("textarea", HTMLTextAreaElement, box);
  if (!field) return null;
  const remove = () => {
    setComment(taskName(), lineOf(row), "");
    focusLine(row);
    box.remove();
  };
  field.value = text;
  field.addEventListener("input", () => setComment(taskName(), lineOf(row), field.value));
  field.addEventListener("keydown", ({ key, ctrlKey, metaKey, isComposing }) => {
    const isFinished = key === "Escape" || (key === "Enter" && (ctrlKey || metaKey));
    if (!isFinished || isComposing) return;
    if (field.value.trim()) focusLine(row);
    else remove();
  });
  box.querySelector("button")?.addEventListener("click", remove);
  row.after(box);
  return field;
}

/** Opens the line's comment, and says whether the task takes comments.
 * @param {HTMLElement} row */
export function commentOn(row) {
  if (!document.getElementById("send-back")) return false;
  (row.nextElementSibling?.querySelector("textarea") ?? addBox(row, ""))?.focus();
  return true;
}

/** Shows each unsent comment whose line is in the diff. The form that sends them lists the others too. */
export function showComments() {
  for (const field of findAll(".diff textarea", HTMLTextAreaElement)) field.closest("tr")?.remove();
  const { comments } = unsentFor(taskName());
  if (comments.length === 0) return;
  for (const row of findAll(LINE, HTMLElement)) {
    const line = lineOf(row);
    const comment = comments.find((it) => isSameLine(it, line));
    if (comment) addBox(row, comment.text);
  }
}

onClick(`${LINE} > :first-child`, ({ parentElement }) => parentElement && commentOn(parentElement));
