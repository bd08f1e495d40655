// Sends a form without leaving its page, and shows what came of it beside that form.

import { forgetDraft, isTyped, saveDraft } from "./drafts.js";
import { announce, ask, element, refresh, signInLink } from "./live.js";
import { closeCard } from "./morph.js";
import { steadily } from "./steady.js";

const problem = (...words) =>
  element("div", { className: "notice bad problem" }, element("p", {}, ...words));

addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (!form.matches("[data-in-place]")) return;
  event.preventDefault();
  if (form.matches("[aria-busy]")) return;
  form.setAttribute("aria-busy", "true");
  form.querySelector(":popover-open")?.hidePopover();
  const isLeaving = await send(form, button);
  if (!isLeaving) form.removeAttribute("aria-busy");
});

addEventListener("pageshow", () => {
  for (const form of document.querySelectorAll("form[aria-busy]")) form.removeAttribute("aria-busy");
});

async function send(form, button) {
  const slot =
    form.closest(".error") ??
    document.getElementById(button?.dataset.errors ?? `${form.getAttribute("id")}-error`);
  const fields = new FormData(form, button);
  fields.set("csrf", document.getElementById("visitor").elements.csrf.value);
  const address = button?.getAttribute("formaction") ?? form.getAttribute("action");
  const boxes = [...form.querySelectorAll("textarea, input")];
  if (!boxes.every((box) => box.value.isWellFormed())) {
    return refuse(form, slot, problem("This holds half of a character, which isn't text. Remove it."));
  }
  const answer = await ask(address, { method: "POST", body: new URLSearchParams(fields) }).catch(
    () => null,
  );
  if (!answer) {
    const words = "The console didn't answer, so this may not have been done. Your text is kept.";
    return refuse(form, slot, problem(words));
  }
  const card = form.closest(".request");
  const standing = card && answer.page.querySelector(`#${card.id}.closed .standing`);
  if (standing) {
    if (answer.status === 200 && isAllSent(form, fields)) forgetDraft(form);
    steadily(() => closeCard(card, standing));
    announce(standing.textContent);
  } else if (answer.status === 401) {
    return refuse(form, slot, problem("You are signed out, so nothing was sent. ", signInLink()));
  } else if (answer.status !== 204) {
    const unknown = problem(`The console answered with status ${answer.status}. Try again.`);
    return refuse(form, slot, answer.page.querySelector(".problem") ?? unknown);
  } else if (form.matches("[data-leaves]") || button?.matches("[data-leaves]")) {
    forgetDraft(form);
    location.assign(answer.location);
    return true;
  } else {
    steadily(() => slot.replaceChildren());
    clearWhatWasSent(form, fields);
  }
  await refresh();
  return false;
}

/** Of a card's buttons, only one records the changed arguments. */
function isAllSent(form, fields) {
  const { value, arguments: edits } = form.elements;
  const areRecorded = fields.get("decision") === "edit" && edits.value === fields.get("arguments");
  return value.value === fields.get("value") && (!edits || !isTyped(edits) || areRecorded);
}

/** What was typed while the form was on its way stays. */
function clearWhatWasSent(form, fields) {
  if (!form.matches("[data-drafts]")) return;
  for (const box of form.querySelectorAll("textarea, input:not([type=hidden])")) {
    const sent = fields.get(box.name);
    if (box.value.startsWith(sent)) box.value = box.value.slice(sent.length);
  }
  saveDraft(form);
}

function refuse(form, slot, notice) {
  const dismiss = element("button", { type: "button", className: "plain dismiss" }, "Dismiss");
  dismiss.addEventListener("click", () => steadily(() => slot.replaceChildren()));
  notice.prepend(dismiss);
  steadily(() => slot.replaceChildren(notice));
  if (form.matches("#limit")) form.querySelector("input[type=number]").focus();
  // Scrolling would put another button under a pointer that is about to click again.
  if (!form.matches(":hover")) slot.scrollIntoView({ block: "nearest" });
  return false;
}
