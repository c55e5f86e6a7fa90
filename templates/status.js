const REFRESH_MS = 3000;
const PATIENCE_MS = 8000;
const TYPING_MS = 200;
const COPIED_MS = 1500;

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const [live, offline] = [byId("live"), byId("offline")];
const form = /** @type {HTMLFormElement} */ (byId("filter"));

/** When what is shown was last known to be true. */
const asOf = () => Date.now() - 1000 * Number(live.dataset.age);
let shownAsOf = asOf();
let request = new AbortController();
let timer = 0;
/** The search that the list answers. */
let shownSearch = location.search;
/** @type {Set<Node>} The pods that the reader is looking at, and their nodes. They keep their order, and do not leave. */
let pinned = new Set();

/** Moving such a node would drop the focus or the selection. */
function isInUse(/** @type {Node} */ node) {
  const selection = getSelection();
  return [document.activeElement, selection?.anchorNode, selection?.focusNode].some((used) => node.contains(used ?? null));
}

/** Makes `shown` equal to `fresh`, and touches nothing that is equal already. */
function patch(/** @type {Node} */ shown, /** @type {Node} */ fresh) {
  // A change to its choices would close an open menu.
  if (shown.isEqualNode(fresh) || (shown instanceof HTMLSelectElement && shown.matches(":focus"))) return;
  if (!(shown instanceof Element && fresh instanceof Element)) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  shown.getAttributeNames().filter((name) => !fresh.hasAttribute(name)).forEach((name) => shown.removeAttribute(name));
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  if (!(shown instanceof HTMLButtonElement)) patchChildren(shown, fresh);
}

function patchChildren(/** @type {Element} */ shown, /** @type {Element} */ fresh) {
  const key = (/** @type {Node} */ node) => (node instanceof Element && node.id) || node.nodeName;
  /** @type {Map<string, Node[]>} */
  const spare = new Map();
  for (const node of shown.childNodes) spare.set(key(node), [...(spare.get(key(node)) ?? []), node]);
  const places = [...[...shown.children].entries()].filter(([, child]) => pinned.has(child));
  const wanted = [...fresh.childNodes].flatMap((node) => {
    const kept = spare.get(key(node))?.shift();
    if (kept) patch(kept, node);
    return kept && pinned.has(kept) ? [] : [kept ?? node];
  });
  for (const [place, child] of places) {
    const after = wanted.filter((node) => node instanceof Element)[place];
    wanted.splice(after ? wanted.indexOf(after) : wanted.length, 0, child);
  }
  for (const node of [...spare.values()].flat()) {
    if (!(node instanceof Element && pinned.has(node))) shown.removeChild(node);
    else [node, ...node.querySelectorAll("article")].forEach((one) => one.matches("article") && one.classList.add("gone"));
  }

  /** @type {Node | null} */
  let next = shown.firstChild;
  for (const node of wanted) {
    // What is skipped here is moved behind when its turn comes. A moved element would lose the browser's scroll anchor.
    const isNext = node === next || (next instanceof Text && node === next.nextElementSibling);
    if (isNext || (node.parentNode === shown && isInUse(node))) next = node.nextSibling;
    else shown.insertBefore(node, next);
  }
}

/** With those that are selected. A reader at the top of the page, with nothing selected, follows every change. */
function podsInSight() {
  const selection = getSelection();
  const isSelected = (/** @type {Element} */ pod) => !selection?.isCollapsed && Boolean(selection?.containsNode(pod, true));
  const pods = [...live.querySelectorAll("article")];
  if (document.hidden || shownSearch !== location.search || !(scrollY > 0 || pods.some(isSelected))) return [];
  const isInSight = (/** @type {DOMRect} */ { top, bottom }) => bottom > 0 && top < innerHeight;
  const [selected, inSight] = [pods.filter(isSelected), pods.filter((pod) => isInSight(pod.getBoundingClientRect()))];
  return [...inSight.filter(isSelected), ...inSight, ...selected];
}

/** Whatever changes above it, what the reader is looking at stays where it is on the screen. */
function show(/** @type {HTMLElement} */ fresh) {
  const pods = podsInSight();
  pinned = new Set(pods.flatMap((pod) => [pod, /** @type {Node} */ (pod.parentNode)]));
  const anchor = live.querySelector("select:focus") ?? pods[0];
  const top = anchor?.getBoundingClientRect().top;
  document.body.style.minHeight = anchor ? `${scrollY + innerHeight}px` : "";
  patch(live, fresh);
  if (!anchor) return;
  const target = scrollY + anchor.getBoundingClientRect().top - top;
  document.body.style.minHeight = `${target + innerHeight}px`;
  scrollTo(scrollX, target);
}

function showAge() {
  const seconds = Math.round((Date.now() - shownAsOf) / 1000);
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  byId("age").textContent = hours ? `${hours}h ${minutes}m` : `${minutes ? `${minutes}m ` : ""}${seconds % 60}s`;
}

function goOffline(/** @type {string} */ title, /** @type {string} */ fault) {
  offline.hidden = false;
  byId("fault").textContent = fault;
  byId("unsearched").hidden = shownSearch === location.search;
  document.title = `${title} · Stuck pods`;
  showAge();
}

function refreshIn(/** @type {number} */ delay) {
  request.abort();
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

async function refresh() {
  const { signal } = (request = new AbortController());
  try {
    const response = await fetch(location.href, { signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.getElementById("live");
    if (!response.ok || !fresh) throw new Error("a proxy answered in the exporter's place");
    if (fresh.dataset.hasView === "false" && live.dataset.hasView === "true") {
      goOffline("Blind", "Blind. The exporter has restarted, and cannot see the cluster yet.");
    } else {
      offline.hidden = true;
      show(fresh);
      document.title = page.title;
      byId("runbook").setAttribute("href", `runbook${location.search}`);
      [shownAsOf, shownSearch] = [asOf(), location.search];
    }
  } catch {
    if (signal.aborted) return;
    goOffline("No answer", "The exporter does not answer.");
  }
  refreshIn(REFRESH_MS);
}

function search(/** @type {Event} */ event) {
  event.preventDefault();
  const filled = [...new FormData(form)].filter(([, value]) => value).map(([name, value]) => [name, String(value)]);
  const url = new URL(location.href);
  url.search = new URLSearchParams(filled).toString();
  history.replaceState(null, "", url);
  refreshIn(TYPING_MS);
}

/** The clipboard API needs HTTPS or localhost; a copy event works on plain HTTP too. */
function copy(/** @type {HTMLButtonElement} */ button) {
  const fill = (/** @type {ClipboardEvent} */ event) => {
    event.clipboardData?.setData("text/plain", JSON.parse(button.dataset.copy ?? '""'));
    event.preventDefault();
  };
  live.querySelectorAll("button").forEach((other) => (other.textContent = "Copy"));
  document.addEventListener("copy", fill, { once: true });
  button.textContent = document.execCommand("copy") ? "Copied" : "Select it to copy";
  document.removeEventListener("copy", fill);
  setTimeout(() => (button.textContent = "Copy"), COPIED_MS);
}

form.addEventListener("input", search);
form.addEventListener("submit", search);
live.addEventListener("click", ({ target }) => target instanceof HTMLButtonElement && copy(target));
// A browser slows the timers of a hidden tab.
document.addEventListener("visibilitychange", () => document.hidden || refreshIn(0));
setInterval(showAge, 1000);
refreshIn(REFRESH_MS);
