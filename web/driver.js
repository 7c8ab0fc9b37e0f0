// Lends one browser page to the tests and benchmarks, which are in Python. Each line of input is
// `[method, ...arguments]` for Playwright's Page, and each is answered by one line.
import { createInterface } from "node:readline";
import { chromium, firefox } from "playwright-core";

const executablePath = process.argv[2];
// That channel is a stock Firefox, which is driven through WebDriver BiDi.
const browser = await (executablePath.includes("firefox")
  ? firefox.launch({ executablePath, channel: "moz-firefox" })
  : chromium.launch({ executablePath }));
const page = await browser.newPage({ viewport: { width: 1400, height: 1300 } });
page.setDefaultTimeout(60_000);
const requests = [];
const errors = [];
page.on("request", (request) => requests.push(request.url()));
page.on("pageerror", (error) => errors.push(error.stack ?? error.message));
page.on("console", (message) => message.type() === "error" && errors.push(message.text()));

for await (const line of createInterface({ input: process.stdin })) {
  const [path, ...rest] = JSON.parse(line);
  const [method, owner] = path.split(".").reverse();
  const reply = { requests, errors };
  try {
    const result = await (owner ? page[owner] : page)[method](...rest);
    if (!/^(goto|goBack|reload|screenshot|waitFor)/.test(method)) reply.result = result;
  } catch (error) {
    reply.failure = error.message;
  }
  console.log(JSON.stringify(reply));
}
await browser.close();
