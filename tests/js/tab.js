// Keeps one tab open in Chromium. Each line of standard input is a JSON array, an action and its arguments, and is
// answered with a line of JSON that says what the tab then shows.
// Usage: node tab.js [--no-javascript]
import { execFileSync } from "node:child_process";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage({
  viewport: { width: 1200, height: 860 },
  permissions: ["clipboard-read"],
  javaScriptEnabled: !process.argv.includes("--no-javascript"),
});
page.setDefaultTimeout(90000);

const [origins, errors] = [new Set(), []];
page.on("request", (request) => origins.add(new URL(request.url()).origin));
page.on("pageerror", (error) => errors.push(error.message));
page.on("console", (message) => message.text().includes("net::ERR_") || errors.push(message.text()));
page.on("dialog", (dialog) => dialog.dismiss().then(() => errors.push("a script ran")));

// Runs in the page.
function shown() {
  const texts = (selector) => [...document.querySelectorAll(selector)].map((element) => element.textContent);
  const isInSight = (element) => element.checkVisibility() && element.getBoundingClientRect().top >= 0;
  const selected = getSelection().anchorNode?.parentElement;
  return {
    url: location.pathname + location.search + location.hash,
    title: document.title,
    text: document.body.innerText,
    banner: [...document.querySelectorAll("#offline, #status")].filter(isInSight).map((one) => one.innerText).join(),
    pods: texts("article:not(.gone) h3"),
    firstScreen: [...document.querySelectorAll("strong, h3")].filter((one) => isInSight(one) && one.getBoundingClientRect().bottom < innerHeight).map((one) => one.innerText),
    brokenWords: texts("code span").filter((_, index) => document.querySelectorAll("code span")[index].offsetHeight > 25),
    menu: [...(document.activeElement.options ?? [])].map((option) => option.text),
    copied: texts("button").filter((label) => label === "Copied").length,
    search: document.querySelector("[name=q]")?.value,
    focus: document.activeElement.dataset.copy ?? document.activeElement.name,
    selection: String(getSelection()),
    selectionTop: selected && Math.round(selected.getBoundingClientRect().top),
  };
}

// Runs in the page. Text that scrolls sideways by design, in the runbook's tables and code, is not cut.
function appearance() {
  const boxes = [...document.querySelectorAll("html, body :not(table, table *, pre, pre *, input, select)")];
  const cut = boxes.filter((box) => box.clientWidth && box.scrollWidth > box.clientWidth + 1);
  return { background: getComputedStyle(document.body).backgroundColor, cut: cut.map((box) => box.outerHTML.slice(0, 80)) };
}

const actions = {
  look() {},
  open: (url) => page.goto(url).then(() => {}),
  click: (selector) => page.locator(selector).first().click(),
  focus: (selector) => page.focus(selector),
  type: (selector, text) => page.fill(selector, text),
  choose: (selector, value) => page.selectOption(selector, value).then(() => {}),
  select: (selector) => page.locator(selector).selectText(),
  async phone() {
    await page.setViewportSize({ width: 360, height: 640 });
  },
  scroll: (selector) => page.locator(selector).first().evaluate((element) => element.scrollIntoView({ block: "center" })),
  clipboard: () => page.evaluate(() => navigator.clipboard.readText()),
  async screenshots(prefix) {
    const found = [];
    for (const [name, colorScheme, width] of [["phone", "light", 360], ["dark", "dark", 1200], ["light", "light", 1200]]) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 860 });
      await page.screenshot({ path: `${prefix}-${name}.png` });
      found.push(await page.evaluate(appearance));
    }
    return found;
  },
};

try {
  for await (const line of createInterface({ input: process.stdin })) {
    const [action, ...values] = JSON.parse(line);
    const result = await actions[action](...values);
    await page.waitForLoadState();
    console.log(JSON.stringify({ ...(await page.evaluate(shown)), result, errors, origins: [...origins] }));
  }
} finally {
  await browser.close();
}
