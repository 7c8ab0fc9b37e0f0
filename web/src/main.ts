// Starts the page, and keeps it up with a capture that is still being written.
import { App } from "./app";
import { Capture } from "./capture";
import { fill, notice } from "./dom";
import { learnMetrics } from "./metrics";
import { hasChanged, isServed, load } from "./origin";

const root = document.querySelector("main")!;

async function loadBoth(): Promise<[Capture, Capture | undefined]> {
  const bundle = await load("bundle");
  if (!bundle) throw new Error("the page holds no data");
  learnMetrics(bundle.metricTable);
  const baseline = await load("baseline");
  return [new Capture(bundle), baseline && new Capture(baseline)];
}

const pause = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

async function follow(app: App): Promise<void> {
  // Nothing may move under a click or a drag.
  let isPressed = false;
  addEventListener(
    "pointerdown",
    ({ target }) => (isPressed = !(target instanceof HTMLSelectElement)),
    true,
  );
  for (const type of ["pointerup", "pointercancel", "contextmenu"])
    addEventListener(type, () => (isPressed = false), true);
  // A large capture must not keep the page busy.
  for (let rest = 1000; ;) {
    await pause(rest);
    if (document.hidden) continue;
    const start = performance.now();
    try {
      const captures = (await hasChanged()) ? await loadBoth() : undefined;
      rest = Math.max(1000, 4 * (performance.now() - start));
      while (isPressed) await pause(50);
      if (captures) app.replace(...captures);
      app.complain("");
    } catch (error) {
      app.complain((error as Error).message);
    }
  }
}

async function start(): Promise<void> {
  const app = new App(root, ...(await loadBoth()));
  if (isServed) await follow(app);
}

start().catch((error: Error) =>
  fill(root, notice(`This capture cannot be shown: ${error.message}`, "grave")),
);
