// What the browser remembers for the page.

/** The oldest entries of a store give way to newer ones beyond this many. */
const MOST_ENTRIES = 500;

/**
 * A map that outlasts the page. If the browser refuses to store it, it lasts as long as the page.
 * @template T
 */
export class Store {
  #area;
  #name;
  /** The entries, once the browser has refused them.
   * @type {Map<string, T> | undefined} */
  #unstored;

  /** @param {"localStorage" | "sessionStorage"} area @param {string} name */
  constructor(area, name) {
    this.#area = area;
    this.#name = `gateraft.${name}`;
  }

  /** It is read each time, since another tab may have written to it.
   * @returns {Map<string, T>} */
  entries() {
    try {
      return this.#unstored ?? new Map(JSON.parse(window[this.#area].getItem(this.#name) ?? "[]"));
    } catch {
      return new Map();
    }
  }

  /** @param {string} key */
  get(key) {
    return this.entries().get(key);
  }

  /** @param {string} key @param {T | undefined} value With `undefined`, the entry is deleted. */
  set(key, value) {
    const entries = this.entries();
    entries.delete(key);
    if (value !== undefined) entries.set(key, value);
    try {
      window[this.#area].setItem(this.#name, JSON.stringify([...entries].slice(-MOST_ENTRIES)));
    } catch {
      this.#unstored = entries;
    }
  }
}
