// Makes what is shown equal to a fresh copy by changing only what differs, so that focus, selection and
// half-typed forms survive. What is marked data-keep belongs to the scripts, and is left alone.

/** @param {Node} node */
const keyOf = (node) => `${node.nodeName}#${node instanceof Element ? node.getAttribute("id") : ""}`;

/** @param {Node} shown @param {Node} fresh */
export function patch(shown, fresh) {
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
    // If the order has changed, the others move around the element that holds the focus.
    while (next && next !== child && child.contains(document.activeElement)) {
      const overtaken = next;
      next = next.nextElementSibling;
      shown.append(overtaken);
    }
    if (child === next) next = next.nextElementSibling;
    else if (shown.childNodes[index] !== child) shown.insertBefore(child, next);
  });
}
