// Keeps the page current. It fetches the page again and changes only what differs, so
// focus, scrolling, selection, open details and typed text all stay as they are.
"use strict";

const leastPause = 1000;
const longestPause = 2000;
// Longer than the server waits for the cluster, so a slower reply means that drover ui itself is slow.
const slowAfter = 3000;

const main = document.getElementById("main");
const banner = document.getElementById("alert");

// A log shows only the end of its stream, so new text would push out the old. It is left alone
// while its reader has scrolled back in it, or has selected some of it.
function isBeingRead(node) {
  const log = node.classList?.contains("stream") && node.querySelector(".log");
  const selection = getSelection();
  return log && (log.scrollTop < -1 || (!selection.isCollapsed && selection.containsNode(log, true)));
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (isBeingRead(old)) {
    old.classList.toggle("paused", old.textContent !== fresh.textContent);
    return;
  }
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.data.length));
    else old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

// Children are matched by id, and else by position. One with an id keeps its place
// while others come and go around it, since moving it would take the focus from it.
function patchChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((node) => node.id));
  const kept = new Map();
  for (const child of [...old.children]) {
    if (child.id && ids.has(child.id)) kept.set(child.id, child);
    else if (child.id) child.remove();
  }

  let next = old.firstChild;
  const dropNext = () => {
    const dropped = next;
    next = next.nextSibling;
    dropped.remove();
  };
  for (const node of wanted) {
    let match = node.id ? kept.get(node.id) : next && !next.id && next;
    if (match && match.nodeName !== node.nodeName) match = null;
    if (!match) {
      old.insertBefore(node, next);
      continue;
    }
    while (next !== match && !next.id) dropNext();
    if (next === match) next = next.nextSibling;
    else old.insertBefore(match, next);
    kept.delete(node.id);
    patch(match, node);
  }
  while (next) dropNext();
}

// The stylesheet fades a stale page, and labels it with its time.
function markStale() {
  document.body.classList.add("stale");
}

function warn(message) {
  if (banner.textContent !== message) banner.textContent = message;
  document.getElementById("health")?.remove();
  document.title = "Out of date · Drover";
  markStale();
}

function show(page) {
  const focused = document.activeElement;
  document.title = page.title;
  patch(document.getElementById("header"), page.getElementById("header"));
  patch(banner, page.getElementById("alert"));
  const fresh = page.getElementById("main");
  if (fresh.hasAttribute("data-blank") && !main.hasAttribute("data-blank")) {
    markStale();
    return;
  }
  document.body.classList.remove("stale");
  patch(main, fresh);
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

async function refresh() {
  const slow = setTimeout(warn, slowAfter, "drover ui is slow to answer.");
  let response, text;
  try {
    response = await fetch(location.href, { headers: { "Drover-Refresh": "1" } });
    text = await response.text();
  } catch {
    warn("drover ui does not answer. Start it again, and open the URL that it prints.");
    return;
  } finally {
    clearTimeout(slow);
  }
  if (response.ok) show(new DOMParser().parseFromString(text, "text/html"));
  else warn(text);
}

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function keepCurrent() {
  for (let took = 0; ; ) {
    // A page that is costly to make is asked for less often.
    await sleep(Math.min(Math.max(leastPause, 4 * took), longestPause));
    while (document.hidden) {
      markStale();
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
    const began = performance.now();
    await refresh().catch((error) => {
      console.error(error);
      warn("This page could not be updated. Reload it.");
    });
    took = performance.now() - began;
  }
}

keepCurrent();
