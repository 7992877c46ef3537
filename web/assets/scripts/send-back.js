// The form that sends a task back to its agent, with all of a person's comments as one request.

import { showComments } from "./comments.js";
import { around, find, fromTemplate, onClick, setText } from "./dom.js";
import { openDialog } from "./forms.js";
import { onShown } from "./refresh.js";
import { changeUnsent, placeOf, setComment, textForAgent, unsentFor } from "./unsent.js";

/** The `project/id` of the task that the form is for. */
let task = "";

const findForm = () => find("#send-back form", HTMLFormElement);
const findField = () => find("#send-back textarea", HTMLTextAreaElement);

/** A refresh takes the form's address away, since the server does not know its task. */
function address() {
  if (task) findForm()?.setAttribute("action", `/projects/${task.replace("/", "/tasks/")}`);
}

function listComments() {
  const { comments } = unsentFor(task);
  const items = comments.map((comment) => {
    const item = fromTemplate("listed-comment");
    setText(item.querySelector("bdi"), placeOf(comment));
    setText(item.querySelector("p"), comment.text);
    item.querySelector("button")?.addEventListener("click", () => {
      setComment(task, comment, "");
      listComments();
      showComments();
      findField()?.focus();
    });
    return item;
  });
  document.getElementById("line-comments")?.replaceChildren(...items);
  findField()?.toggleAttribute("required", comments.length === 0);
}

/** @param {FormDataEvent} event */
function addComments({ formData }) {
  formData.set("comment", textForAgent({ ...unsentFor(task), text: findField()?.value ?? "" }));
}

function keepText() {
  changeUnsent(task, { text: findField()?.value ?? "" });
}

function forget() {
  changeUnsent(task, { text: "", comments: [] });
  showComments();
}

onClick("[data-sends-back]", (button) => {
  const [owner, form, field] = [around(button, "[data-task]"), findForm(), findField()];
  if (!owner || !form || !field) return;
  task = owner.dataset.task ?? "";
  field.value = unsentFor(task).text;
  setText(document.getElementById("sent-back-title"), `“${owner.querySelector(".title")?.textContent}”`);
  address();
  listComments();
  form.addEventListener("formdata", addComments);
  form.addEventListener("input", keepText);
  form.addEventListener("sent", forget);
  openDialog(form.closest("dialog"));
});

onShown(address);
