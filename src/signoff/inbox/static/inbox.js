// Keys, countdowns and a warning when updates stop. Every page also works without this file.
"use strict";

const find = (selector) => document.querySelector(selector);

function move(step) {
  const rows = [...document.querySelectorAll("a.row")];
  const at = rows.findIndex((row) => row.parentElement.contains(document.activeElement));
  rows[Math.max(0, Math.min(rows.length - 1, at + step))]?.focus();
}

// No one key decides anything: `a` only moves the focus to the button, for Enter to press.
let armed = null;
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("textarea, select, input:not([type=checkbox])")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  // Someone who types "bad amount" outside the comment box has pressed `a` and then Space.
  if (armed && event.target.id === armed.id && !["Enter", "Tab", "Shift"].includes(event.key)) {
    event.target.blur();
    if (event.key === " ") event.preventDefault();
  }
  armed = event.key === "a" ? find("#approve") : null;
  const key = CSS.escape(event.key);
  const toFocus = find(`[data-focus="${key}"]`);
  if (event.key === "j" || event.key === "k") move(event.key === "j" ? 1 : -1);
  else if (event.key === "x") event.target.closest("li")?.querySelector("[type=checkbox]")?.click();
  else if (toFocus) toFocus.focus();
  else if (find(`[data-key="${key}"]`)) find(`[data-key="${key}"]`).click();
  else return;
  event.preventDefault();
});

// Rejecting and answering in words need the comment; other buttons don't.
document.addEventListener("click", (event) => {
  const button = event.target.closest("button[name=decision], button[name=choice]");
  if (button) button.form.elements.comment.required = "needs" in button.dataset;
});

function spell(seconds) {
  const parts = [];
  for (const [unit, size] of [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]]) {
    if (seconds >= size || parts.length) parts.push(seconds >= size ? Math.floor(seconds / size) + unit : "");
    seconds %= size;
  }
  return parts.slice(0, 2).join(" ").trim();
}

function tick() {
  for (const clock of document.querySelectorAll("[data-deadline]")) {
    const seconds = Math.floor((Date.parse(clock.dateTime) - Date.now()) / 1000);
    clock.textContent = seconds > 0 ? `${spell(seconds)} left` : "time is up";
    clock.classList.toggle("urgent", seconds < 300);
  }
}
tick();
setInterval(tick, 1000);

// A tab that nobody can see asks for no news.
document.addEventListener("htmx:beforeRequest", (event) => {
  if (document.hidden) event.preventDefault();
});

document.addEventListener("htmx:afterRequest", (event) => {
  find("#offline").hidden = event.detail.successful;
});

// Rows must not move under the pointer, nor take a tick with them to another page.
let focusedRow = -1;
document.addEventListener("htmx:beforeSwap", (event) => {
  if (!event.detail.shouldSwap) return;
  event.detail.shouldSwap = !find(".rows:hover, .rows :checked");
  find("#changed").hidden = event.detail.shouldSwap;
  focusedRow = [...document.querySelectorAll(".rows li")].findIndex((row) => row.contains(document.activeElement));
});
document.addEventListener("htmx:afterSettle", () => {
  tick();
  if (focusedRow >= 0 && document.activeElement === document.body) move(focusedRow + 1);
});
