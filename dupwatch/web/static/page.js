// Keys, local times and live progress. Every page also works without this file.

const REFRESH_MILLISECONDS = 2000;
const DOUBLE_TAP_MILLISECONDS = 500;
const SAVE_MILLISECONDS = 30000;
let submitted = false;

document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest("input, select, textarea")) return;
  // Under a Korean or Russian layout the key's place decides, not its letter.
  const key = /^[ -~]$/.test(event.key) ? event.key : event.code.replace("Key", "");
  const target = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key.toUpperCase())}"]`);
  if (!target) return;
  event.preventDefault();
  if (target.matches("input")) target.focus();
  else target.click();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || form.querySelector("[type=password]")) return;
  event.preventDefault();
  if (!submitted && !isDoubleTap(event.submitter)) save(form, event.submitter);
});

// The next pair may be on the screen before the second tap lands, and would be judged unseen.
function isDoubleTap(button) {
  if (button?.name !== "answer") return false;
  if (Math.abs(Date.now() - sessionStorage.answeredAt) < DOUBLE_TAP_MILLISECONDS) return true;
  sessionStorage.answeredAt = Date.now();
  return false;
}

// Sent by script, so that the page and its answer are still there if the server is not.
async function save(form, button) {
  setBusy(true);
  const response = await fetch(button?.getAttribute("formaction") ?? form.getAttribute("action"), {
    method: "POST",
    headers: { accept: "text/html" },
    body: new URLSearchParams(new FormData(form, button)),
    signal: AbortSignal.timeout(SAVE_MILLISECONDS),
  }).catch(() => null);
  if (response?.ok) return location.assign(response.url);
  const page = response?.status < 500 && new DOMParser().parseFromString(await response.text(), "text/html");
  setBusy(false);
  if (page && page.querySelector("main")) return document.querySelector("main").replaceWith(page.querySelector("main"));
  const failure = document.getElementById("failure");
  failure.querySelector("button").onclick = () => submitted || save(form, button);
  failure.hidden = false;
  failure.scrollIntoView({ block: "nearest" });
}

function setBusy(busy) {
  submitted = busy;
  document.body.classList.toggle("busy", busy);
}

window.addEventListener("pageshow", () => setBusy(false));

function showLocalTimes() {
  for (const time of document.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
}

// While jobs run, the server marks the page as live.
async function refresh() {
  if (!document.querySelector("[data-live]")) return;
  const response = document.hidden ? null : await fetch(location.href).catch(() => null);
  if (response?.ok && !submitted) {
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    const focused = document.activeElement.id;
    // A click is lost if its button is replaced between the press and the release.
    for (const region of document.querySelectorAll("[data-region]:not(:active)")) {
      region.replaceWith(fresh.getElementById(region.id) ?? region);
    }
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
    showLocalTimes();
  }
  setTimeout(refresh, REFRESH_MILLISECONDS);
}

showLocalTimes();
setTimeout(refresh, REFRESH_MILLISECONDS);
