// A browser drops the focus to the top of the page when its element is removed, hidden or disabled. This
// hands it on instead, so that someone at the keyboard keeps their place.

const CONTROLS = "a, button, input";

// In order of preference: itself, its like in the rows below and above, and the region around it.
function heirsOf(element) {
  const cell = element.closest("td");
  const rows = cell ? [...cell.closest("tbody").rows] : [];
  const at = rows.indexOf(cell?.parentElement);
  const neighbours = [...rows.slice(at), ...rows.slice(0, at).reverse()];
  const alike = neighbours.map((row) => row.cells[cell.cellIndex].querySelector(CONTROLS));
  return [element, ...alike, element.closest(".panel"), document.querySelector("main")];
}

// Returns a function that gives the focus back if it has been lost since.
export function noteFocus() {
  if (document.activeElement === document.body) return () => {};
  const heirs = heirsOf(document.activeElement);
  const canHold = (element) => element?.checkVisibility() && !element.disabled;
  return () => {
    if (document.activeElement !== document.body && canHold(document.activeElement)) return;
    heirs.find(canHold)?.focus({ preventScroll: true });
  };
}

export function keepingFocus(change) {
  const restore = noteFocus();
  change();
  restore();
}
