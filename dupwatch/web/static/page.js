// Keys, local times and live progress. Every page also works without this file.

const REFRESH_MILLISECONDS = 2000;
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

// A second press while the first is on its way would answer the same pair twice.
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (submitted) event.preventDefault();
  submitted = true;
  document.body.classList.add("busy");
});

window.addEventListener("pageshow", () => {
  submitted = false;
  document.body.classList.remove("busy");
});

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
