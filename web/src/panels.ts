// The answers that only some captures have: hangs, locks, and what a snapshot found.
import type { Hang, Place, Summary } from "./bundle";
import type { Capture } from "./capture";
import {
  bar,
  type Child,
  element,
  figure,
  functionName,
  onActivate,
  panel,
  row,
  table,
} from "./dom";
import { bytes, count, duration, fileAndLine } from "./format";
import type { Change } from "./state";

function placed(capture: Capture, place?: Place | null): Child {
  if (!place) return undefined;
  const where = element("span", "dim", fileAndLine(place));
  return element("span", "flow code", functionName(capture.named(place.function)), where);
}

export function hangs(capture: Capture): Child {
  const all = capture.bundle.summary.report.hangs ?? [];
  const ownerOf = ({ owner }: Hang): string =>
    owner ? `${owner.name ?? "a thread that is gone"} (tid ${owner.tid})` : "not known";
  const rows = all.map((hang) => {
    const [{ name, tid, waited_ns, stack }, ...others] = hang.waiters;
    return [
      element(
        "span",
        `badge ${hang.deadlock ? "lost" : "growing"}`,
        hang.deadlock ? "deadlock" : "waiting",
      ),
      figure(waited_ns, duration(waited_ns)),
      hang.lock,
      `${name} (tid ${tid})${others.length > 0 ? ` and ${count(others.length)} more` : ""}`,
      placed(capture, stack.at(0)),
      ownerOf(hang),
      placed(capture, hang.owner?.stack.at(0)),
    ];
  });
  const kinds = ["", "number", "place code", "place", "name half", "place", "name half"];
  const heading = ["", "At least", "Lock", "Waiter", "", "Owner", ""];
  return (
    rows.length > 0 &&
    panel(
      "hangs-panel",
      "Still waiting at the end",
      element("div", "scrolls", table("hangs", kinds, heading, rows)),
    )
  );
}

export function locks(capture: Capture, change: Change): Child {
  const kinds = ["number", "number dim", "number dim", "number dim", "name half code", "name half"];
  const time = (ns: number): Child => figure(ns, duration(ns));
  const rows = capture.bundle.summary.locks.map((lock) =>
    onActivate(
      row(kinds, [
        time(lock.value),
        figure(lock.waits, count(lock.waits)),
        time(lock.p99_ns),
        time(lock.longest_ns),
        lock.name,
        placed(capture, lock.holder),
      ]),
      () => change({ metric: "lock-blame", view: "sites" }),
    ),
  );
  const heading = ["Waited", "Waits", "p99", "Longest", "Lock", "Mostly held by"];
  return (
    rows.length > 0 &&
    panel(
      "locks-panel",
      "The locks that were waited for",
      element("div", "scrolls", table("locks", kinds, heading, rows)),
    )
  );
}

export function holders({ report: { snapshot } }: Summary): Child[] {
  if (!snapshot) return [];
  const size = (value: number): Child => figure(value, bytes(value));
  const rows = snapshot.holders.map(({ name, bytes }) => [
    size(bytes),
    bar(bytes / snapshot.in_use_bytes),
    name,
  ]);
  const parts = [
    ["In use", size(snapshot.in_use_bytes)],
    ["Free, but kept by the allocator", size(snapshot.free_bytes + snapshot.cached_bytes)],
    ["Of that, returnable to the kernel", size(snapshot.returnable_bytes)],
  ];
  return [
    panel("holders-panel", "Held by", table("holders", ["number", "gauge", "name code"], [], rows)),
    panel("heap-panel", "The heap", table("arenas", ["name", "number"], [], parts)),
  ];
}
