// Keeps a page current. It asks once a second, since most of what pages show is no run's event.

import { draftedRequests, restoreDrafts } from "./drafts.js";
import { closeCard, morph } from "./morph.js";
import { closeStream, followReplies } from "./replies.js";
import { steadily } from "./steady.js";

const main = document.querySelector("main");
const stale = document.getElementById("stale");

/** The answer's status, where it points to, and its page. Rejects if the server isn't reached. */
export async function ask(address, options = {}) {
  const response = await fetch(address, { ...options, headers: { "Console-In-Place": "1" } });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { status: response.status, location: response.headers.get("Location"), page };
}

export function element(name, attributes, ...children) {
  const made = Object.assign(document.createElement(name), attributes);
  made.append(...children);
  return made;
}

export function signInLink() {
  const next = new URLSearchParams({ next: location.pathname + location.search });
  const { pathname } = new URL("../login", import.meta.url); // wherever the console is mounted
  return element("a", { href: `${pathname}?${next}${location.hash}` }, "Sign in again");
}

export function announce(words) {
  document.getElementById("spoken").textContent = words;
}

async function update() {
  const stalled = setTimeout(closeStream, 3000); // pages' streams may hold all the connections
  const asked = ask(main.dataset.live, { signal: AbortSignal.timeout(30_000) });
  const { status, page } = await asked.finally(() => clearTimeout(stalled));
  if (status !== 200 && status !== 404) throw status;
  // A request that the page no longer lists is asked what became of it.
  const open = [...main.querySelectorAll(".request:not(.closed)")];
  const unlisted = open.filter((card) => !page.getElementById(card.id));
  const answers = await Promise.all(unlisted.map((card) => ask(card.dataset.address)));
  steadily(() => {
    unlisted.forEach((card, at) => settle(card, answers[at]));
    if (status === 404) return;
    morph(main, page.querySelector("main"));
    morph(document.getElementById("visitor"), page.getElementById("visitor"));
    followReplies();
    restoreDrafts();
  });
  if (status === 404) throw status;
  document.title = page.title;
}

function settle(card, { status, page }) {
  const fresh = page.getElementById(card.id);
  if (card.matches(".closed") || (status !== 200 && status !== 404)) return;
  if (!fresh) {
    const words = element("p", {}, element("strong", {}, "Its run has been deleted."));
    closeCard(card, element("div", { className: "standing ended", tabIndex: 0 }, words));
  } else if (fresh.matches(".closed")) morph(card, fresh);
  else morph(card.querySelector(".standing"), fresh.querySelector(".standing"));
  if (card.matches(".closed:focus-within")) announce(card.querySelector(".standing").textContent);
}

function showWhyStale(cause) {
  const words = {
    401: ["You are signed out, so this page has stopped updating. ", signInLink()],
    404: ["This run has been deleted."],
  };
  const wanted = words[cause] ?? ["The console isn't answering, so this page may be out of date."];
  if (stale.hidden || stale.firstChild.data !== wanted[0]) stale.replaceChildren(...wanted);
  stale.hidden = false;
}

let updating = Promise.resolve();

/** One update at a time, so that an older copy of the page never replaces a newer one. */
export function refresh() {
  const updateIfLive = () => main.dataset.live && update();
  updating = updating.then(updateIfLive).then(() => (stale.hidden = true), showWhyStale);
  return updating;
}

export async function watch() {
  followReplies();
  while (main.dataset.live) {
    await new Promise((wake) => setTimeout(wake, 1000));
    if (!document.hidden) await refresh();
  }
}

/** Brings back each request that has closed since the reader typed in it, with that text. */
export async function recallCards() {
  const list = main.querySelector("[data-requests]");
  for (const { address, id } of draftedRequests()) {
    if (!list || document.getElementById(id)) continue;
    const { requests, below, tenant } = list.dataset;
    const isOwn = address.startsWith(requests);
    // Only its card says whether a request is that of a run below this page's.
    const card = (isOwn || below) && (await ask(address)).page.getElementById(id);
    if (!card || document.getElementById(id)) continue;
    if (!isOwn && !card.dataset.above.includes(below)) continue;
    if (tenant && card.dataset.tenant !== tenant) continue;
    steadily(() => {
      list.append(card);
      restoreDrafts();
    });
  }
}
