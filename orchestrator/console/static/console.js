// The script of every page. Without it the pages still work, but only update when reloaded.

import "./clicks.js";
import "./forms.js";
import "./texts.js";
import { restoreDrafts } from "./drafts.js";
import { recallCards, watch } from "./live.js";

document.documentElement.classList.add("scripted");

// After Back, a browser may refill the filters with what was typed for another list.
addEventListener("pageshow", () => document.getElementById("filters")?.reset());

/** Opens a chat at its newest message, and an entry's link at that entry, on whichever page. */
function arrive() {
  const wanted = location.hash.match(/^#event-(\d+)$/)?.[1];
  if (wanted && !location.search && !document.getElementById(`event-${wanted}`)) {
    location.replace(`?upto=${wanted}${location.hash}`);
  }
  const isNewVisit = performance.getEntriesByType("navigation")[0]?.type === "navigate";
  const isChat = document.querySelector("[data-chat]") && !document.getElementById("error");
  if (isNewVisit && (location.hash === "#end" || (isChat && !location.hash))) showEnd();
}

const showEnd = () => document.getElementById("end")?.scrollIntoView({ block: "end" });

// A browser would put the end at the top of the window, and so hide the newest message.
addEventListener("click", (event) => {
  if (!event.target.closest("a[href='#end']")) return;
  event.preventDefault();
  showEnd();
  const next = document.querySelector("#entries > .request:not(.closed)");
  (next ?? document.getElementById("end")).focus({ preventScroll: true });
});

// A link to a part of this same page would only scroll, and leave the children's rows as they are.
addEventListener("click", (event) => {
  const link = event.target.closest("#children nav a");
  if (link?.pathname !== location.pathname || link.search !== location.search) return;
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  location.reload();
});

const newest = document.getElementById("newest");
if (newest) {
  new IntersectionObserver((changes) => {
    const { isIntersecting, boundingClientRect } = changes.at(-1);
    newest.hidden = isIntersecting || boundingClientRect.top < 0;
  }).observe(document.getElementById("end"));
}

restoreDrafts();
arrive();
if (location.hash === "#end") addEventListener("load", () => requestAnimationFrame(arrive));
recallCards();
watch();
