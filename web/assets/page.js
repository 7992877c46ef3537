// The server renders every page. This fetches the page again and patches what differs, so that
// focus, selection and half-typed forms survive. What is marked data-keep belongs to this script.

const LEAST_PAUSE_MS = 1000;
// A slow page is asked for less often, so that open tabs do not crowd out the work.
const PAUSE_PER_MS_TAKEN = 10;
const MOST_PAUSE_MS = 5000;
const TIME_LIMIT_MS = 20_000;
const MOST_LOG_PIECES = 2000;
const MOST_LOG_CHARACTERS = 2_000_000;
// biome-ignore lint/suspicious/noControlCharactersInRegex: a colour code begins with one.
const TERMINAL_CODES = /\u001b\[[0-?]*[ -/]*[@-~]/g;
const NO_ANSWER = "This replica does not answer.";
const CLOCK = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** Diffs and logs that are being read, and forms that are being sent. */
const started = new WeakSet();
let newestRefresh = 0;

/** @param {number} ms */
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

/** @param {string} url @param {RequestInit} [options] */
const request = (url, options) => fetch(url, { signal: AbortSignal.timeout(TIME_LIMIT_MS), ...options });

/** @param {Response} response */
const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

/** @param {Document} page */
const causeIn = (page) => (page.getElementById("cause") ?? page.body).textContent ?? "";

/** @param {Element | null} place @param {string} text */
function setText(place, text) {
  // A screen reader reads each change aloud.
  if (place && place.textContent !== text) place.textContent = text;
}

/** @param {Document} page */
function localiseTimes(page) {
  for (const time of page.querySelectorAll("time")) {
    time.textContent = CLOCK.format(new Date(time.dateTime));
  }
}

/** @param {Node} node */
const keyOf = (node) => `${node.nodeName}#${node instanceof Element ? node.getAttribute("id") : ""}`;

/** @param {Node} shown @param {Node} fresh */
function patch(shown, fresh) {
  if (!(shown instanceof Element && fresh instanceof Element)) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.hasAttribute("data-keep") && fresh.hasAttribute("data-keep")) return;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const unused = Map.groupBy([...shown.childNodes], keyOf);
  const children = [...fresh.childNodes].map((child) => {
    const old = unused.get(keyOf(child))?.shift();
    if (old) patch(old, child);
    return old ?? child;
  });
  for (const gone of [...unused.values()].flat()) gone.remove();
  // Moving an element takes its focus away and closes its form, so the text moves around it.
  let next = shown.firstElementChild;
  children.forEach((child, index) => {
    if (child === next) next = next.nextElementSibling;
    else if (shown.childNodes[index] !== child) shown.insertBefore(child, next);
  });
}

async function refresh() {
  const number = ++newestRefresh;
  let trouble = "";
  try {
    const response = await request(location.href);
    const page = await parse(response);
    if (number !== newestRefresh) return;
    if (response.status >= 500 || !page.getElementById("main")) {
      trouble = causeIn(page);
    } else {
      // Going there instead would overrule a visitor who is on the way to another page.
      if (response.redirected) history.replaceState(null, "", response.url);
      localiseTimes(page);
      document.title = page.title;
      patch(document.body, page.body);
      startReading();
    }
  } catch {
    trouble = NO_ANSWER;
  }
  setText(document.getElementById("stale"), trouble && `What you see may be old. Trying again. ${trouble}`);
}

/** @param {HTMLElement} place @param {string} url */
async function readDiff(place, url) {
  while (place.isConnected) {
    try {
      const response = await request(url);
      const page = await parse(response);
      if (response.ok) return place.replaceChildren(...page.body.childNodes);
      setText(place.firstElementChild, causeIn(page));
    } catch {
      setText(place.firstElementChild, NO_ANSWER);
    }
    await sleep(MOST_PAUSE_MS);
  }
}

/** @param {HTMLElement} log @param {string} text */
function append(log, text) {
  const isAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 20;
  log.append(text.replace(TERMINAL_CODES, ""));
  if (log.childNodes.length > MOST_LOG_PIECES || (log.textContent ?? "").length > MOST_LOG_CHARACTERS) {
    const end = (log.textContent ?? "").slice(-MOST_LOG_CHARACTERS / 2);
    log.textContent = `(\`gateraft task logs\` prints what came before)\n${end}`;
  }
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

/** @param {HTMLElement} log @param {string} url */
async function followLog(log, url) {
  const decoder = new TextDecoder();
  // Laying text out is slow, so the pieces of a long log are shown together.
  let unshown = "";
  let showAt = performance.now() + MOST_PAUSE_MS;
  for (let offset = 0; log.isConnected; ) {
    try {
      const response = document.hidden ? new Response() : await request(`${url}?offset=${offset}`);
      log.dataset.trouble = response.ok ? "" : causeIn(await parse(response));
      const piece = response.ok ? await response.arrayBuffer() : new ArrayBuffer(0);
      offset += piece.byteLength;
      unshown += decoder.decode(piece, { stream: true });
      if (piece.byteLength > 10_000 && performance.now() < showAt) continue;
    } catch {
      log.dataset.trouble = NO_ANSWER;
    }
    if (unshown) append(log, unshown);
    unshown = "";
    await sleep(LEAST_PAUSE_MS);
    showAt = performance.now() + MOST_PAUSE_MS;
  }
}

function startReading() {
  for (const place of document.querySelectorAll("[data-diff], [data-log]")) {
    if (started.has(place) || !(place instanceof HTMLElement)) continue;
    started.add(place);
    if (place.dataset.diff) readDiff(place, place.dataset.diff);
    if (place.dataset.log) followLog(place, place.dataset.log);
  }
}

/** A refusal is shown in the form, which keeps what was typed.
 * @param {HTMLFormElement} form @param {HTMLElement | null} button */
async function send(form, button) {
  const body = new URLSearchParams();
  for (const [name, value] of new FormData(form, button)) body.append(name, String(value));
  const refusal = form.querySelector(".refusal");
  try {
    const response = await request(form.action, { method: "POST", body });
    setText(refusal, response.ok ? "" : causeIn(await parse(response)));
    if (!response.ok) return;
    if (form.action.endsWith("/tasks")) return location.assign(response.url);
    form.reset();
    form.closest("dialog")?.close();
    await refresh();
  } catch {
    setText(refusal, `${NO_ANSWER} It may still have done this.`);
  }
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  const opened = document.getElementById(target.dataset.opens ?? "");
  if (opened instanceof HTMLDialogElement) opened.showModal();
  if ("closes" in target.dataset) target.closest("dialog")?.close();
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.querySelector(".refusal")) return;
  event.preventDefault();
  if (started.has(form)) return;
  started.add(form);
  await send(form, event.submitter);
  started.delete(form);
});

localiseTimes(document);
startReading();
for (let pause = LEAST_PAUSE_MS; ; ) {
  await sleep(pause);
  const start = performance.now();
  if (!document.hidden) await refresh();
  const scaled = (performance.now() - start) * PAUSE_PER_MS_TAKEN;
  pause = Math.min(Math.max(LEAST_PAUSE_MS, scaled), MOST_PAUSE_MS);
}
