// Goes through a diff by keyboard. The current line is the one that has the focus.

import { commentOn, focusLine, LINE } from "./comments.js";
import { around, findAll } from "./dom.js";
import { onKeys } from "./keys.js";

const FILE = "[data-path]";

/** @param {1 | -1} step */
function moveByFile(step) {
  const [files, current] = [findAll(FILE, HTMLElement), around(document.activeElement, FILE)];
  const next = current ? files[files.indexOf(current) + step] : files[0];
  next?.querySelector("summary")?.focus({ preventScroll: true });
  next?.scrollIntoView();
  return next !== undefined;
}

/** From a file's name, a step down leads to its first line.
 * @param {1 | -1} step */
function moveByLine(step) {
  const [current, file] = [around(document.activeElement, LINE), around(document.activeElement, FILE)];
  const lines = findAll(`${FILE}[open] ${LINE}`, HTMLElement);
  const isAtName = step === 1 && around(document.activeElement, "summary");
  const next = current
    ? lines[lines.indexOf(current) + step]
    : isAtName && lines.find((line) => file?.contains(line));
  if (next) focusLine(next);
  return Boolean(next);
}

function comment() {
  const line = around(document.activeElement, LINE);
  return line !== null && commentOn(line);
}

onKeys({
  n: () => moveByFile(1),
  p: () => moveByFile(-1),
  ArrowDown: () => moveByLine(1),
  ArrowUp: () => moveByLine(-1),
  c: comment,
  Enter: comment,
});
