// Keeps what is typed until it has been sent: through a reload, another page or a new sign-in.
// It is in the tab's session storage, so it reaches no other tab and ends with this one.

const PREFIX = "draft ";

const fieldsOf = (form) => form.querySelectorAll("textarea, select, input:not([type=hidden])");

function keyOf(form) {
  const address = form.dataset.drafts || form.getAttribute("action");
  return `${PREFIX}${address} ${form.getAttribute("id")}`;
}

const isTyped = (field) => field.value !== (field.defaultValue ?? "");

export function saveDraft(form) {
  const typed = [...fieldsOf(form)].filter(isTyped).map((field) => [field.name, field.value]);
  form.toggleAttribute("data-unsent", typed.length > 0);
  if (!typed.length) return sessionStorage.removeItem(keyOf(form));
  try {
    sessionStorage.setItem(keyOf(form), JSON.stringify(typed));
  } catch {
    unsaved.add(form); // the storage is full
  }
}

export function forgetDraft(form) {
  sessionStorage.removeItem(keyOf(form));
  form.removeAttribute("data-unsent");
  unsaved.delete(form);
}

const restored = new WeakSet();
const unsaved = new Set();

/** Fills each form that is new to the page. */
export function restoreDrafts() {
  for (const form of document.querySelectorAll("form[data-drafts]")) {
    if (restored.has(form)) continue;
    restored.add(form);
    const typed = new Map(JSON.parse(sessionStorage.getItem(keyOf(form)) ?? "[]"));
    for (const field of fieldsOf(form)) field.value = typed.get(field.name) ?? field.value;
    form.toggleAttribute("data-unsent", typed.size > 0);
  }
}

/** The address and the card's id of each request for which there is unsent text. */
export function draftedRequests() {
  const found = Object.keys(sessionStorage).map((key) => key.match(/^draft (\S+) (request-\w+)-form$/));
  return found.filter(Boolean).map(([, address, id]) => ({ address, id }));
}

addEventListener("input", ({ target }) => {
  if (target.form?.matches("[data-drafts]")) saveDraft(target.form);
});

addEventListener("click", ({ target }) => {
  if (!target.matches("[data-discard]")) return;
  for (const field of fieldsOf(target.form)) field.value = "";
  forgetDraft(target.form);
});

addEventListener("beforeunload", (event) => {
  if (unsaved.size) event.preventDefault();
});
