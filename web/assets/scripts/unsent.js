// The request for changes that a person is writing for a task. The browser keeps it until it is sent.

import { findAll, setText } from "./dom.js";
import { onShown } from "./refresh.js";
import { Store } from "./storage.js";

/**
 * @typedef {object} Line A line of a diff.
 * @property {string} file
 * @property {number} number In the new version of the file, or in the old one if the line is removed.
 * @property {boolean} isRemoved
 * @property {string} code The start of its text.
 *
 * @typedef {Line & { text: string }} LineComment
 * @typedef {{ text: string, comments: LineComment[] }} Unsent
 */

/** By `project/id`.
 * @type {Store<Unsent>} */
const store = new Store("localStorage", "unsent");

/** @param {string} task @returns {Unsent} */
export const unsentFor = (task) => store.get(task) ?? { text: "", comments: [] };

/** @param {Line} a @param {Line} b */
export const isSameLine = (a, b) =>
  a.file === b.file && a.number === b.number && a.isRemoved === b.isRemoved && a.code === b.code;

/** @param {Line} line */
export const placeOf = ({ file, number, isRemoved }) =>
  `${file}:${number}${isRemoved ? " (a removed line)" : ""}`;

/** @param {string} task @param {Partial<Unsent>} change */
export function changeUnsent(task, change) {
  const unsent = { ...unsentFor(task), ...change };
  store.set(task, unsent.text || unsent.comments.length > 0 ? unsent : undefined);
  showCounts();
}

/** An empty text deletes the line's comment.
 * @param {string} task @param {Line} line @param {string} text */
export function setComment(task, line, text) {
  const comments = unsentFor(task).comments.filter((other) => !isSameLine(other, line));
  if (text.trim()) comments.push({ ...line, text });
  comments.sort((a, b) => a.file.localeCompare(b.file) || a.number - b.number);
  changeUnsent(task, { comments });
}

/** The whole request, as the agent reads it.
 * @param {Unsent} unsent */
export function textForAgent({ text, comments }) {
  const onLines = comments.map((it) => `${placeOf(it)}\n> ${it.code}\n${it.text.trim()}`);
  return [text.trim(), ...onLines].filter(Boolean).join("\n\n");
}

/** @param {string} task */
export function unsentInWords(task) {
  const { text, comments } = unsentFor(task);
  const count = comments.length + (text.trim() ? 1 : 0);
  return count === 0 ? "" : `${count} unsent comment${count === 1 ? "" : "s"}`;
}

function showCounts() {
  for (const place of findAll("[data-unsent]", HTMLElement))
    setText(place, unsentInWords(place.dataset.unsent ?? ""));
}

onShown(showCounts);
