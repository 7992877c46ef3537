// Asking the replica that serves the page.

const TIME_LIMIT_MS = 20_000;

export const NO_ANSWER = "This replica does not answer.";
/** The bounds of the pause between two requests for the same thing. */
export const LEAST_PAUSE_MS = 1000;
export const MOST_PAUSE_MS = 5000;

/** @param {number} ms */
export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

/** @param {string} url @param {RequestInit} [options] */
export const request = (url, options) =>
  fetch(url, { signal: AbortSignal.timeout(TIME_LIMIT_MS), ...options });

/** @param {Response} response */
export const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

/** What an error's page says has happened.
 * @param {Document} page */
export const causeIn = (page) => (page.getElementById("cause") ?? page.body).textContent ?? "";
