// A button with `data-passkey` has the person's device sign before its form is sent.
"use strict";

async function askTheDevice(form, button) {
  if (!window.PublicKeyCredential?.parseRequestOptionsFromJSON) throw new Error("This browser is too old for passkeys, or the page is not on HTTPS.");
  const answer = await fetch("/passkeys/options", { method: "POST", body: new URLSearchParams(new FormData(form, button)) });
  if (!answer.ok || answer.redirected) throw new Error("This page is out of date. Open it again.");
  const { create, get, at, host, problem } = await answer.json();
  if (problem) throw new Error(problem);
  if (host !== location.hostname) throw new Error(`Passkeys work only if you open the inbox at ${host}.`);
  const credential = create
    ? await navigator.credentials.create({ publicKey: PublicKeyCredential.parseCreationOptionsFromJSON(create) })
    : await navigator.credentials.get({ publicKey: PublicKeyCredential.parseRequestOptionsFromJSON(get) });
  return JSON.stringify({ ...credential.toJSON(), at });
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (!button || !("passkey" in button.dataset)) return;
  event.preventDefault();
  // The page may be updated while the device asks, so the fields are taken now, as they were shown.
  const fields = [...new FormData(form, button)];
  const notice = document.querySelector("#passkey-problem");
  notice.hidden = true;
  try {
    fields.push(["passkey", await askTheDevice(form, button)]);
  } catch (error) {
    notice.textContent = `Nothing was sent. ${error.name === "NotAllowedError" ? "Your device did not confirm it." : error.message}`;
    notice.hidden = false;
    return;
  }
  const copy = Object.assign(document.createElement("form"), { method: "post", action: form.getAttribute("action") });
  for (const [name, value] of fields) copy.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  document.body.appendChild(copy).submit();
});
