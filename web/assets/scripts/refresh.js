// Fetches the page again and again, and says so when it cannot.

import { setText } from "./dom.js";
import { causeIn, LEAST_PAUSE_MS, MOST_PAUSE_MS, NO_ANSWER, parse, request, sleep } from "./http.js";
import { patch } from "./patch.js";

// A slow page is asked for less often, so that open tabs do not crowd out the work.
const PAUSE_PER_MS_TAKEN = 10;
const CLOCK = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @type {(() => void)[]} */
const listeners = [];
let newestRefresh = 0;

/** Calls the listener when the page is first shown, and after each refresh.
 * @param {() => void} listener */
export function onShown(listener) {
  listeners.push(listener);
}

/** @param {Document} page */
function localiseTimes(page) {
  for (const time of page.querySelectorAll("time")) {
    time.textContent = CLOCK.format(new Date(time.dateTime));
  }
}

/** @param {Document} page */
function show(page) {
  localiseTimes(page);
  document.title = page.title;
  // The page that asks for a token turns into one that may have style sheets of its own.
  for (const sheet of page.querySelectorAll("link[rel=stylesheet]")) {
    if (![...document.head.children].some((known) => known.isEqualNode(sheet))) document.head.append(sheet);
  }
  patch(document.body, page.body);
  for (const listener of listeners) listener();
}

export async function refresh() {
  const number = ++newestRefresh;
  let trouble = "";
  try {
    const response = await request(location.href);
    const page = await parse(response);
    if (number !== newestRefresh) return;
    if (response.status >= 500 || !page.getElementById("main")) trouble = causeIn(page);
    else show(page);
  } catch {
    trouble = NO_ANSWER;
  }
  setText(document.getElementById("stale"), trouble && `What you see may be old. Trying again. ${trouble}`);
}

export async function keepFresh() {
  localiseTimes(document);
  for (const listener of listeners) listener();
  if (document.querySelector("meta[name=refreshes][content=never]")) return;
  for (let pause = LEAST_PAUSE_MS; ; ) {
    await sleep(pause);
    const start = performance.now();
    if (!document.hidden) await refresh();
    const scaled = (performance.now() - start) * PAUSE_PER_MS_TAKEN;
    pause = Math.min(Math.max(LEAST_PAUSE_MS, scaled), MOST_PAUSE_MS);
  }
}
