// Keeps what is typed until it has been sent: through a reload, another page or a new sign-in.
// It is in the tab's session storage, so it reaches no other tab and ends with this one.
// It is kept under its writer's name, so the next person to sign in here doesn't see or send it.

const writer = document.getElementById("visitor")?.dataset.name;
const PREFIX = `draft ${JSON.stringify(writer)} `;
const restored = new WeakSet();
const unsaved = new Set();

// When a sign-in has run out, the next one is offered the same name, and so finds its text.
if (writer) sessionStorage.setItem("writer", writer);
const nameBox = document.querySelector("#sign-in [name=name]");
if (nameBox) nameBox.value ||= sessionStorage.getItem("writer") ?? "";
addEventListener("submit", ({ target }) => {
  if (target.matches("#visitor")) sessionStorage.removeItem("writer");
});

const fieldsOf = (form) => form.querySelectorAll("textarea, select, input:not([type=hidden])");

function keyOf(form) {
  const address = form.dataset.drafts || form.getAttribute("action");
  return `${PREFIX}${address} ${form.getAttribute("id")}`;
}

// A hidden field that says what its form was filled from. Such a form is kept whole, since a box
// that was filled afresh would pass for one that the writer has changed.
const basisOf = (form) => form.querySelectorAll("[data-with-draft]");

export const isTyped = (field) =>
  field.value !== (field.defaultValue ?? field.querySelector("[selected]")?.value ?? "");

export function saveDraft(form) {
  const typed = [...fieldsOf(form)].filter(isTyped);
  if (!typed.length) return forgetDraft(form);
  const kept = basisOf(form).length ? [...fieldsOf(form), ...basisOf(form)] : typed;
  const draft = kept.map((field) => [field.name, field.value]);
  form.setAttribute("data-unsent", "");
  try {
    sessionStorage.setItem(keyOf(form), JSON.stringify(draft));
    unsaved.delete(form);
  } catch {
    unsaved.add(form); // the storage is full
  }
}

export function forgetDraft(form) {
  sessionStorage.removeItem(keyOf(form));
  form.removeAttribute("data-unsent");
  unsaved.delete(form);
}

/** Fills each form that is new to the page. */
export function restoreDrafts() {
  for (const form of document.querySelectorAll("form[data-drafts]")) {
    if (restored.has(form)) continue;
    restored.add(form);
    const typed = new Map(JSON.parse(sessionStorage.getItem(keyOf(form)) ?? "[]"));
    for (const field of [...fieldsOf(form), ...basisOf(form)]) {
      field.value = typed.get(field.name) ?? field.value;
      if (field.matches("[data-filled]") && isTyped(field)) field.closest("details").open = true;
    }
    form.toggleAttribute("data-unsent", typed.size > 0);
  }
}

/** The address and the card's id of each request for which there is unsent text. */
export function draftedRequests() {
  const mine = Object.keys(sessionStorage).filter((key) => key.startsWith(PREFIX));
  const found = mine.map((key) => key.match(/ (\S+) (request-\w+)-form$/));
  return found.filter(Boolean).map(([, address, id]) => ({ address, id }));
}

addEventListener("input", ({ target }) => {
  if (target.form?.matches("[data-drafts]")) saveDraft(target.form);
});

addEventListener("click", ({ target }) => {
  if (!target.matches("[data-discard]")) return;
  for (const field of fieldsOf(target.form)) {
    field.value = field.matches("[data-filled]") ? field.defaultValue : "";
  }
  forgetDraft(target.form);
});

addEventListener("click", ({ target }) => {
  if (!target.matches("[data-undo]")) return;
  const box = target.form.querySelector("[data-filled]");
  box.value = box.defaultValue;
  saveDraft(target.form);
});

addEventListener("click", ({ target }) => {
  if (!target.matches("[data-start-again]")) return;
  forgetDraft(target.form);
  location.replace(location.pathname);
});

addEventListener("beforeunload", (event) => {
  if (unsaved.size) event.preventDefault();
});
