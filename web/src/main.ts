// Starts the page, and keeps it up with a capture that is still being written.
import { App } from "./app";
import { Capture } from "./capture";
import { fill, notice } from "./dom";
import { learnMetrics } from "./metrics";
import { hasChanged, isServed, load } from "./origin";

const root = document.querySelector("main")!;

async function follow(app: App): Promise<void> {
  // A large capture must not keep the page busy, nor an update close a menu that is in use.
  for (let rest = 1000; ;) {
    await new Promise((resolve) => setTimeout(resolve, rest));
    if (document.hidden || document.querySelector("select:active, select:focus:hover")) continue;
    const start = performance.now();
    try {
      if (await hasChanged()) app.replace(new Capture((await load("bundle"))!));
      app.complain("");
    } catch (error) {
      app.complain((error as Error).message);
    }
    rest = Math.max(1000, 4 * (performance.now() - start));
  }
}

async function start(): Promise<void> {
  const [bundle, baseline] = await Promise.all([load("bundle"), load("baseline")]);
  if (!bundle) throw new Error("the page holds no data");
  learnMetrics(bundle.metricTable);
  const app = new App(root, new Capture(bundle), baseline && new Capture(baseline));
  if (isServed) await follow(app);
}

start().catch((error: Error) =>
  fill(root, notice(`This capture cannot be shown: ${error.message}`, "grave")),
);
