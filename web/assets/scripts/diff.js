// Reads a task's diff: the whole change, or how that has changed since the person last looked.

import { showComments } from "./comments.js";
import { around, find, onClick, setText } from "./dom.js";
import { causeIn, MOST_PAUSE_MS, NO_ANSWER, parse, request, sleep } from "./http.js";
import { onShown } from "./refresh.js";
import { Store } from "./storage.js";

/** By `project/id`: the commit that the person saw last, and the one that they saw before that.
 * @type {Store<{ last: string, before?: string }>} */
const seen = new Store("localStorage", "seen");

/** The newest reading of each diff. An older one gives way to it.
 * @type {WeakMap<HTMLElement, { url: string, isShown: boolean }>} */
const readings = new WeakMap();

/** @param {HTMLElement} place */
const taskOf = (place) => around(place, "[data-task]")?.dataset.task ?? "";

/** The commit that the person saw before the one that is shown.
 * @param {HTMLElement} place */
function earlierCommit(place) {
  const { last, before } = seen.get(taskOf(place)) ?? {};
  return last === place.dataset.commit ? before : last;
}

/** Only a commit that waits for a person counts, and not those that pass by while the tab is open.
 * @param {HTMLElement} place */
function noteAsSeen(place) {
  const isSeen = readings.get(place)?.isShown && !document.hidden && document.getElementById("under-review");
  const { commit = "" } = place.dataset;
  if (isSeen && seen.get(taskOf(place))?.last !== commit)
    seen.set(taskOf(place), { last: commit, before: earlierCommit(place) });
}

/** @param {HTMLElement} place @param {string} text */
function say(place, text) {
  const message = Object.assign(document.createElement("p"), { className: "panel empty" });
  setText(message, text);
  place.replaceChildren(message);
}

/** @param {HTMLElement} place @param {string} url */
async function read(place, url) {
  const reading = { url, isShown: false };
  readings.set(place, reading);
  const isWanted = () => place.isConnected && readings.get(place) === reading;
  while (isWanted()) {
    try {
      const response = await request(url);
      const page = await parse(response);
      if (!isWanted()) return;
      if (response.ok) {
        place.replaceChildren(...page.body.childNodes);
        reading.isShown = true;
        showComments();
        return noteAsSeen(place);
      }
      say(place, causeIn(page));
    } catch {
      if (isWanted()) say(place, NO_ANSWER);
    }
    await sleep(MOST_PAUSE_MS);
  }
}

function showDiff() {
  const [place, button] = [find("[data-diff]", HTMLElement), document.getElementById("since")];
  if (!place) return;
  const earlier = earlierCommit(place);
  button?.toggleAttribute("hidden", !earlier);
  const since = earlier && button?.ariaPressed === "true" ? `?since=${encodeURIComponent(earlier)}` : "";
  const url = `${place.dataset.diff}${since}`;
  if (readings.get(place)?.url !== url) read(place, url);
  noteAsSeen(place);
}

onShown(showDiff);
onClick("#since", (button) => {
  button.ariaPressed = String(button.ariaPressed !== "true");
  showDiff();
});
