// Changes a page into a fresh copy of itself, node by node. It never writes to a field, so typed
// text, focus and open folds stay. An element's attributes can ask for more:
//   data-keep   it is left alone
//   data-grows  it loses and reorders no child; with "last", new children only go at its end
//   data-holds  it gains and loses no child while the reader points at it or is in it

// What the reader or our scripts have set, such as the size to which a text box was dragged.
const LOCAL = new Set(["open", "style", "aria-pressed", "aria-busy", "data-copied", "data-unsent"]);

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("[data-keep], .request.closed") || old.isEqualNode(fresh)) return;
  if (fresh.matches(".request.closed")) return closeCard(old, fresh.querySelector(".standing"));
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (LOCAL.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (old.matches("[data-grows]")) grow(old, fresh);
  else if (old.matches("[data-holds]")) hold(old, fresh);
  else if (!old.matches("textarea")) morphChildren(old, fresh);
}

/** Only the words at a card's foot change, so it keeps its size and its text. */
export function closeCard(card, standing) {
  card.classList.add("closed");
  card.querySelector(".error")?.replaceChildren();
  card.querySelector(".standing").replaceWith(standing);
  const pressable = card.querySelectorAll("form button:not([type=button]), select");
  if ([...pressable].includes(document.activeElement)) standing.focus({ preventScroll: true });
  for (const control of pressable) control.disabled = true;
  for (const box of card.querySelectorAll("textarea")) box.readOnly = true;
}

const byId = (parent) => new Map([...parent.children].map((child) => [child.id, child]));

function grow(old, fresh) {
  const kept = byId(old);
  let arrivals = [];
  for (const child of [...fresh.children]) {
    const twin = kept.get(child.id);
    if (!twin) {
      arrivals.push(child);
      continue;
    }
    morph(twin, child);
    if (old.dataset.grows === "last" || twin.matches(".closed")) continue;
    twin.before(...arrivals);
    arrivals = [];
  }
  old.append(...arrivals);
}

function hold(old, fresh) {
  const kept = byId(old);
  const isHeld = matchMedia("(hover)").matches && old.matches(":hover");
  const isInUse = isHeld || old.matches(":has(:focus-visible)");
  const rows = [...fresh.children];
  const isSame = rows.length === kept.size && rows.every((row) => kept.has(row.id));
  document.getElementById("held").hidden = !isInUse || isSame;
  if (!isInUse) return morphChildren(old, fresh);
  for (const row of rows) if (kept.has(row.id)) morph(kept.get(row.id), row);
}

function morphChildren(old, fresh) {
  const key = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
  const isText = (node) => node.nodeType === Node.TEXT_NODE;
  const spare = Map.groupBy(old.childNodes, key);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(key(node))?.shift(), node]);
  for (const nodes of spare.values()) nodes.forEach((node) => node.remove());
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    // Moving an element would take its focus away, so the text around it moves instead.
    while (kept && !isText(kept) && next !== kept && isText(next)) {
      const text = next;
      next = next.nextSibling;
      text.remove();
    }
    if (kept) morph(kept, node);
    if (kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
  }
}
