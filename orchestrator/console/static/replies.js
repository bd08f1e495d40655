// Shows the replies that models are writing, until the page has what they led to.
// A browser allows only six connections to one host, so only a page in view holds a stream.

import { steadily } from "./steady.js";

const MOST_SHOWN = 6;
const replies = new Map();
let stream = null;

const shelf = () => document.getElementById("writing");

function newReply({ step, agent, task }) {
  const box = Object.assign(document.createElement("article"), { className: "writing" });
  const who = box.appendChild(document.createElement("strong"));
  who.textContent = task ? `${agent} on ${task}` : agent;
  const text = box.appendChild(Object.assign(document.createElement("p"), { className: "lines" }));
  shelf().append(box);
  return { step: String(step), box, text };
}

function drop(key) {
  replies.get(key)?.box.remove();
  replies.delete(key);
}

function hear(message) {
  const { type, data } = JSON.parse(message.data);
  const key = `${data.step}/${data.place}`;
  steadily(() => {
    if (type === "message:reset" || !shelf()) return drop(key);
    if (!replies.has(key)) replies.set(key, newReply(data));
    if (replies.size > MOST_SHOWN) drop(replies.keys().next().value);
    replies.get(key).text.append(data.delta);
    replies.get(key).after = Number(message.lastEventId) || stream.after;
  });
}

export function closeStream() {
  stream?.close();
  stream = null;
}

/** Call this whenever the page has been updated. */
export function followReplies() {
  const { address, after, steps = "" } = document.getElementById("activity")?.dataset ?? {};
  for (const [key, reply] of replies) {
    const hasEnded = Number(after) > reply.after && !steps.split(" ").includes(reply.step);
    if (!address || hasEnded) drop(key);
  }
  if (!address || document.hidden || stream?.readyState === EventSource.CLOSED) closeStream();
  if (!address || document.hidden || stream) return;
  stream = Object.assign(new EventSource(`${address}?after=${after}`), { after: Number(after) });
  for (const type of ["message:delta", "message:reset"]) stream.addEventListener(type, hear);
}

document.addEventListener("visibilitychange", () => document.hidden && closeStream());
addEventListener("pagehide", closeStream);
