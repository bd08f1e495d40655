// A text's Raw and Copy buttons.

import { announce } from "./live.js";

/** The stored text, with each marked escape as the character that it stands for. */
async function textOf(exact) {
  if (exact.dataset.whole) {
    const response = await fetch(exact.dataset.whole, { redirect: "error" });
    if (!response.ok) throw new Error(response.statusText);
    return response.text();
  }
  const read = (node) => (node.dataset ? String.fromCodePoint(node.dataset.code) : node.data);
  return [...exact.childNodes].map(read).join("");
}

async function toClipboard(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A page that comes over plain HTTP from another machine has only this older way.
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  addEventListener("copy", fill, { once: true });
  if (!document.execCommand("copy")) throw new Error("the browser refused");
}

async function copy(button) {
  const copying = textOf(button.closest(".copyable").querySelector(".exact")).then(toClipboard);
  const outcome = await copying.then(() => "Copied", () => "Not copied");
  button.dataset.copied = outcome;
  announce(outcome);
  setTimeout(() => delete button.dataset.copied, 2000);
}

addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-raw]")) target.ariaPressed = target.ariaPressed !== "true";
});
