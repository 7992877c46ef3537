// Finding and changing elements, with their types known.

/**
 * @template {Element} T
 * @param {string} selector @param {new () => T} type @param {ParentNode} [within]
 */
export function find(selector, type, within = document) {
  const found = within.querySelector(selector);
  return found instanceof type ? found : null;
}

/**
 * @template {Element} T
 * @param {string} selector @param {new () => T} type @param {ParentNode} [within]
 * @returns {T[]}
 */
export function findAll(selector, type, within = document) {
  return [...within.querySelectorAll(selector)].flatMap((found) => (found instanceof type ? [found] : []));
}

/** The nearest element that fits the selector, from the target outward.
 * @param {EventTarget | null} target @param {string} selector */
export function around(target, selector) {
  const found = target instanceof Element ? target.closest(selector) : null;
  return found instanceof HTMLElement ? found : null;
}

/** A copy of the element in the `<template>` that has this id.
 * @param {string} id */
export function fromTemplate(id) {
  const copy = find(`template#${id}`, HTMLTemplateElement)?.content.firstElementChild?.cloneNode(true);
  if (!(copy instanceof HTMLElement)) throw new Error(`the page has no template ${id}`);
  return copy;
}

/** @param {Element | null} place @param {string} text */
export function setText(place, text) {
  // A screen reader reads each change aloud.
  if (place && place.textContent !== text) place.textContent = text;
}

/** Calls `act` with each element that fits the selector and is clicked.
 * @param {string} selector @param {(clicked: HTMLElement) => void} act */
export function onClick(selector, act) {
  document.addEventListener("click", ({ target }) => {
    const clicked = around(target, selector);
    if (clicked) act(clicked);
  });
}
