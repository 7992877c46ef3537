// A short message at the foot of the page, which says what an action did.

import { setText } from "./dom.js";
import { Store } from "./storage.js";

const SHOWN_MS = 5000;

/** @type {Store<string>} */
const waiting = new Store("sessionStorage", "toast");
let timer = 0;

/** @param {string} text */
export function toast(text) {
  const place = document.getElementById("toast");
  setText(place, text);
  clearTimeout(timer);
  timer = setTimeout(() => setText(place, ""), SHOWN_MS);
}

/** @param {string} text */
export function toastOnNextPage(text) {
  waiting.set("text", text);
}

toast(waiting.get("text") ?? "");
waiting.set("text", undefined);
