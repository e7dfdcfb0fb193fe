// Keys, countdowns, unsent text, and a warning when updates stop. Every page also works without this file.
"use strict";

const find = (selector) => document.querySelector(selector);

function move(step) {
  const rows = [...document.querySelectorAll("a.row")];
  const at = rows.findIndex((row) => row.parentElement.contains(document.activeElement));
  rows[Math.max(0, Math.min(rows.length - 1, at + step))]?.focus();
}

// On a keyboard with no Latin letters, a key stands for the Latin letter in its place.
function latin({ key, code, shiftKey }) {
  if (code === "Slash" && key === ".") return "/";
  return /^\P{Script=Latin}$/u.test(key) && /\p{L}/u.test(key) && code.startsWith("Key") && !shiftKey ? code[3].toLowerCase() : key;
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
  const pressed = latin(event);
  armed = pressed === "a" ? find("#approve") : null;
  const key = CSS.escape(pressed);
  const toFocus = find(`[data-focus="${key}"]`);
  if (pressed === "j" || pressed === "k") move(pressed === "j" ? 1 : -1);
  else if (pressed === "x") event.target.closest("li")?.querySelector("[type=checkbox]")?.click();
  else if (toFocus) toFocus.focus();
  else if (find(`[data-key="${key}"]`)) find(`[data-key="${key}"]`).click();
  else return;
  event.preventDefault();
});

// Some buttons need the comment, and others don't.
document.addEventListener("click", (event) => {
  const button = event.target.closest("#decision button");
  if (button) button.form.elements.comment.required = "needs" in button.dataset;
});

// What was typed is kept in this tab. It comes back after signing in again, after an error, or by a link that takes it.
const here = find("#live")?.dataset.path ?? location.pathname;
const draftOf = (path) => `draft ${document.body.dataset.who} ${path}`;
const boxes = () => [...document.querySelectorAll("form[method=post] :is(textarea, select, input:not([type])):not([data-secret])")];
document.addEventListener("input", () => {
  if (boxes().length) sessionStorage[draftOf(here)] = JSON.stringify(boxes().map((box) => [box.name, box.value]));
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-takes-draft]");
  if (link && find("#comment")?.value) {
    sessionStorage[draftOf(link.pathname)] = JSON.stringify([["comment", find("#comment").value]]);
    sessionStorage.restores = "yes";
  }
  if (event.target.closest("[action='/signout'] button")) sessionStorage.clear();
  if (event.target.closest("#signed-out a")) sessionStorage.restores = "yes";
});
if (find("[data-keeps-drafts]")) sessionStorage.restores = "yes";
else {
  const draft = new Map(JSON.parse((sessionStorage.restores && sessionStorage[draftOf(here)]) || "[]"));
  for (const box of boxes()) box.value = draft.get(box.name) ?? box.value;
  if (!draft.size) sessionStorage.clear();
  sessionStorage.removeItem("restores");
}
if (find("#live[data-path]") && location.pathname !== here) history.replaceState(null, "", here);
find("#signed-out a").href = `/signin?next=${encodeURIComponent(here + location.search)}`;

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
  const status = event.detail.xhr.status;
  find("#signed-out").hidden = status !== 401;
  find("#offline").hidden = event.detail.successful || status === 401;
});

// Rows must not move under the pointer, nor take a tick with them to another page.
let focusedRow = -1;
let isAskedFor = false;
let wasTyping = false;
const pointedAt = matchMedia("(hover: hover)").matches ? ".rows:hover, " : "";
document.addEventListener("htmx:beforeSwap", (event) => {
  if (!event.detail.shouldSwap || !event.detail.target.matches("#live")) return;
  event.detail.shouldSwap = isAskedFor || !find(`${pointedAt}.rows :checked`);
  find("#changed").hidden = event.detail.shouldSwap;
  isAskedFor = false;
  wasTyping = Boolean(find("#comment")?.value);
  focusedRow = [...document.querySelectorAll(".rows li")].findIndex((row) => row.contains(document.activeElement));
});
find("#changed button").addEventListener("click", () => {
  isAskedFor = true;
  htmx.trigger("#live", "show");
});
document.addEventListener("change", (event) => {
  if (event.target.matches("#all input")) for (const box of document.querySelectorAll(".rows [type=checkbox]")) box.checked = event.target.checked;
});
find("#all")?.removeAttribute("hidden");
document.addEventListener("htmx:afterSettle", () => {
  tick();
  find("#all")?.removeAttribute("hidden");
  if (wasTyping) find("#not-sent")?.removeAttribute("hidden");
  if (focusedRow >= 0 && document.activeElement === document.body) move(focusedRow + 1);
});
