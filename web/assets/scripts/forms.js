// Opens dialogs, and sends forms without leaving the page. A refusal is shown in the form, which keeps
// what was typed. A form that has been accepted gets the event `sent`.

import { around, findAll, onClick, setText } from "./dom.js";
import { causeIn, NO_ANSWER, parse, request } from "./http.js";
import { refresh } from "./refresh.js";
import { toast, toastOnNextPage } from "./toast.js";

const beingSent = new WeakSet();

/** @param {Element | null} dialog */
export function openDialog(dialog) {
  if (!(dialog instanceof HTMLDialogElement)) return;
  setText(dialog.querySelector(".refusal"), "");
  dialog.showModal();
}

/** A field that is marked data-if-changed is left out while it holds what the server gave it.
 * @param {HTMLFormElement} form @param {HTMLElement | null} button */
function bodyOf(form, button) {
  const body = new URLSearchParams();
  for (const [name, value] of new FormData(form, button)) body.append(name, String(value));
  const marked = "[data-if-changed]";
  for (const field of [
    ...findAll(marked, HTMLInputElement, form),
    ...findAll(marked, HTMLTextAreaElement, form),
  ]) {
    if (field.value === field.defaultValue) body.delete(field.name);
  }
  return body;
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} button */
async function send(form, button) {
  const refusal = form.querySelector(".refusal");
  // A refresh may change the form while it is on its way.
  const { done, then } = form.dataset;
  const title = around(form, "[data-task]")?.querySelector(".title")?.textContent;
  const message = done ? [done, title].filter(Boolean).join(": ") : "";
  try {
    const response = await request(form.action, { method: "POST", body: bodyOf(form, button) });
    setText(refusal, response.ok ? "" : causeIn(await parse(response)));
    if (!response.ok) return;
    form.dispatchEvent(new Event("sent"));
    if (then) {
      toastOnNextPage(message);
      return location.assign(then === "answer" ? response.url : then);
    }
    form.reset();
    form.closest("dialog")?.close();
    toast(message);
    await refresh();
  } catch {
    setText(refusal, `${NO_ANSWER} It may still have done this.`);
  }
}

onClick("[data-opens]", (button) => openDialog(document.getElementById(button.dataset.opens ?? "")));
onClick("[data-closes]", (button) => button.closest("dialog")?.close());

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.querySelector(".refusal")) return;
  event.preventDefault();
  if (beingSent.has(form)) return;
  beingSent.add(form);
  await send(form, event.submitter);
  beingSent.delete(form);
});

document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey))
    around(target, "dialog")?.querySelector("form")?.requestSubmit();
});
