// Keeps what the reader is using in the same spot of the window while the page changes around it.

const root = document.documentElement;

function isInView(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  return height > 0 && bottom > 0 && top < innerHeight;
}

/** What must not move, the most important first. The first that outlasts the change is held. */
function anchors() {
  const all = (selector) => [...document.querySelectorAll(selector)].filter(isInView);
  const canPoint = matchMedia("(hover)").matches; // on a touch screen, :hover is the last tap
  const selection = getSelection();
  const isScrolled = scrollY > 0;
  const isSelected = (entry) => !selection.isCollapsed && selection.containsNode(entry, true);
  const isFollowing = isScrolled && all("[data-chat] #end").length > 0;
  return [
    ...(canPoint ? all("main :is(.request, #send, #limit, tbody tr, .tools, #children):hover") : []),
    ...all("main :is(.request, #send, #limit, #children):focus-within"),
    ...all(".entry").filter(isSelected),
    ...all(".request:not(.closed)"),
    ...(isFollowing ? [document.querySelector("#end > :last-child")] : []),
    ...(isScrolled ? all("main :is(.entry, .request, #tasks, #output, tbody tr, aside > *)") : []),
  ];
}

export function steadily(change) {
  const top = (element) => element.getBoundingClientRect().top;
  const before = anchors().map((element) => [element, top(element)]);
  root.style.minHeight = `${scrollY + innerHeight}px`; // or a page that shrinks would scroll
  change();
  const [anchor, was] = before.find(([element]) => element.checkVisibility()) ?? [];
  const slack = document.getElementById("slack");
  if (anchor && Math.abs(top(anchor) - was) < 0.5) return;
  if (slack) slack.style.height = "";
  if (!anchor) return;
  const wanted = scrollY + top(anchor) - was;
  if (slack && wanted < 0) slack.style.height = `${-wanted}px`;
  root.style.minHeight = `${Math.ceil(Math.max(wanted, 0)) + innerHeight}px`;
  scrollTo(scrollX, Math.max(wanted, 0));
}
