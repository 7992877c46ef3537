// Follows the log of an attempt.

import { findAll } from "./dom.js";
import { causeIn, LEAST_PAUSE_MS, MOST_PAUSE_MS, NO_ANSWER, parse, request, sleep } from "./http.js";
import { onShown } from "./refresh.js";

const MOST_LOG_PIECES = 2000;
const MOST_LOG_CHARACTERS = 2_000_000;
// biome-ignore lint/suspicious/noControlCharactersInRegex: a colour code begins with one.
const TERMINAL_CODES = /\u001b\[[0-?]*[ -/]*[@-~]/g;

const followed = new WeakSet();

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

onShown(() => {
  for (const log of findAll("[data-log]", HTMLElement)) {
    if (!followed.has(log)) followLog(log, log.dataset.log ?? "");
    followed.add(log);
  }
});
