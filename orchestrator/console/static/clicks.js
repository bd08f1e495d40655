// The second click of a slow pair can land on a button that the first click brought there, by
// opening a page or closing a dialog. Whoever means to press it has moved, scrolled or waited.

const lastClick = () => JSON.parse(sessionStorage.getItem("click"));
const thisPage = () => location.origin + location.pathname + location.search;

function isStray(button, click, last) {
  const isPair = click.at - last.at < 1000 && Math.hypot(click.x - last.x, click.y - last.y) < 5;
  const isOtherReply = button.matches("[name=decision]") && click.form !== last.form;
  const hasLedHere = last.page !== click.page && last.page === document.referrer;
  const isOverride = button.matches("[name=over]"); // its notice may cover the button that was pressed
  return isPair && (isOtherReply || hasLedHere || isOverride);
}

addEventListener("click", (event) => {
  if (!event.detail) return; // the keyboard
  const button = event.target.closest("main button:not([type=button])");
  const form = button?.form?.getAttribute("id");
  const click = { x: event.clientX, y: event.clientY, at: Date.now(), page: thisPage(), form };
  const last = lastClick();
  if (button && last && isStray(button, click, last)) event.preventDefault();
  else sessionStorage.setItem("click", JSON.stringify(click));
});

// A page may scroll by itself as it opens, which says nothing of what the reader means.
addEventListener("scroll", () => {
  if (lastClick()?.page === thisPage()) sessionStorage.removeItem("click");
});
