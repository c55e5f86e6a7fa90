// Opens a page in Chromium, saves screenshots in light, dark and at a phone's width, and prints what it found.
// Usage: node status-page.js URL SCREENSHOT_PREFIX
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

const [url, prefix] = process.argv.slice(2);
const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });
try {
  const page = await browser.newPage({ viewport: { width: 1200, height: 860 }, permissions: ["clipboard-read"] });
  const found = { requests: [], errors: [], backgrounds: [], overflows: false };
  page.on("request", (request) => found.requests.push(request.url()));
  page.on("pageerror", (error) => found.errors.push(error.message));
  page.on("console", (message) => found.errors.push(message.text()));
  page.on("dialog", (dialog) => dialog.dismiss().then(() => found.errors.push("a script ran")));
  await page.goto(url);

  for (const [name, colorScheme, width] of [["light", "light", 1200], ["dark", "dark", 1200], ["phone", "light", 390]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 860 });
    await page.screenshot({ path: `${prefix}-${name}.png` });
    found.backgrounds.push(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
    found.overflows ||= await page.evaluate(() => document.documentElement.scrollWidth > window.innerWidth);
  }
  found.text = await page.innerText("body");
  found.pods = await page.locator("article h3").allInnerTexts();
  if (await page.locator("button").count()) {
    await page.locator("button").first().click();
    found.copied = await page.evaluate(() => navigator.clipboard.readText());
  }
  console.log(JSON.stringify(found));
} finally {
  await browser.close();
}
