// What dowse hands to the page. src/viewer writes it; the summary is in the CLI's JSON.

export interface Place {
  function: string;
  file: string | null;
  line: number | null;
}

export interface Site extends Place {
  value: number;
  caller?: Place & { share: number };
}

export interface Finding extends Place {
  id: number; // Of its site.
  verdict: "lost" | "growing" | "unsure" | "stable";
  suspect: boolean;
  bytes: number;
  error: number;
  evidence: string;
  history: number[];
  is_mapping: boolean;
  caller?: Place & { share: number };
}

export type Split = Record<string, number> & { mapping_sites: Site[] };

export interface ProcessReport {
  id: number;
  pid: number;
  command: string;
  title: string;
  ending: string;
  peak_bytes: number | null;
  cpu_ns: number | null;
  oom_killed: boolean | null;
  rss: { highest: number; peak: Split; end: Split; end_is_earlier: boolean } | null;
}

export interface Kill {
  process: number;
  cause: string;
  window_ns: number;
  live?: { total: number; growing: (Place & { change: number })[] };
}

export interface Remark {
  text: string;
  isGrave: boolean;
  comesFirst: boolean;
}

export interface Lock {
  name: string;
  value: number;
  waits: number;
  p99_ns: number;
  longest_ns: number;
  holder: (Place & { share: number }) | null;
}

export interface Hang {
  lock: string;
  deadlock: number | null;
  waiters: { tid: number; name: string; waited_ns: number; stack: Place[] }[];
  owner: { tid: number; name: string | null; stack: Place[] } | null;
}

export interface Snapshot {
  in_use_bytes: number;
  cached_bytes: number;
  free_bytes: number;
  returnable_bytes: number;
  holders: { name: string; bytes: number }[];
}

export interface Summary {
  title: string;
  file: string;
  startedMs: number;
  hasTimeline: boolean;
  isPart: boolean;
  firstView: Record<string, string>;
  totals: Partial<Record<string, { value: number; error: number; remarks: Remark[] }>>;
  remarks: Remark[]; // For a metric that has no total.
  verdicts: { title: string; sites: Finding[]; remarks: Remark[] } | null;
  locks: Lock[];
  report: {
    complete: boolean;
    exact: boolean;
    duration_ns: number;
    imported_from: string | null;
    heaps: string[];
    dumps: { name: string; time_ns: number }[];
    processes: ProcessReport[];
    kills: Kill[];
    hangs?: Hang[];
    snapshot?: Snapshot;
  };
}

type Columns<Name extends string> = Record<Name, Float64Array> & { length: number };

export type Counter = "live" | "allocated" | "allocations" | "temporary";
export type TimeCounter = "cpu" | "wall" | "lockWait" | "lockBlame";

export interface MetricRow {
  title: string;
  unit: "bytes" | "count" | "nanoseconds";
  source: "heap" | "mappings" | "time";
  method: "peak" | "level" | "sum";
  counter: Counter | TimeCounter;
  hidesZero: boolean;
}

// With a count, it stands for a run of events. `total` is then the sum of their durations.
export type EventRow = [
  topic: number,
  thread: number,
  time: number,
  value: number | null,
  text: string,
  count?: number,
  total?: number,
];

export const REPLACED_HEAP = 0xfffe;
export const MAPPINGS_HEAP = 0xffff;

export interface Bundle {
  summary: Summary;
  notes: string[];
  metricTable: Record<string, MetricRow>;
  metrics: string[]; // Those that the capture has.
  processes: {
    pid: number;
    isStub: boolean;
    end: number;
    interval: number;
    sampledSince: number;
  }[];
  threads: { process: number; tid: number; name: string }[];
  labelSets: string[][];
  peaks: {
    time: number;
    error: number;
    byPid: { process: number; time: number; doubt: number }[];
  }[]; // By heap.
  functions: { id: number; name: number; library: number; where?: string }[];
  libraries: string[];
  names: string[];
  shortNames: string[]; // Empty where it is the name.
  files: string[];
  waitKinds: string[]; // The first is "running".
  topics: { kind: string; name: string; median: number }[];
  events: EventRow[]; // In the order of time.
  locations: Columns<
    | "fn"
    | "name"
    | "file"
    | "line"
    | "site"
    | `${"function" | "site"}Match${"" | "Name"}`
    | "wasRebuilt"
  >;
  nodes: Columns<"back" | "location" | "isFolded">; // A parent comes before its children.
  cells: Columns<
    | "node"
    | "site"
    | "via"
    | "timeSite"
    | "timeVia"
    | "waitKind"
    | "isIdle"
    | "thread"
    | "heap"
    | "labels"
    | "blockWeight"
    | "peak"
    | "peakVariance"
    | "ownPeakExcess"
    | "ownPeakVariance"
  >;
  ticks: Columns<"time" | "end">;
  changes: Columns<"cell" | "buckets" | Counter | `${Counter}Variance`>;
  buckets: Columns<"index" | "blocks">;
  samples: Columns<"cell" | "end" | "span" | TimeCounter | "weight" | "lockWeight">;
  residents: Columns<"process" | "time" | "bytes">;
}

export async function parseBundle(gzip: BlobPart): Promise<Bundle> {
  const stream = new Blob([gzip]).stream().pipeThrough(new DecompressionStream("gzip"));
  const parts: Record<string, unknown> = {};
  for (const line of (await new Response(stream).text()).trimEnd().split("\n")) {
    const [path, value] = JSON.parse(line) as [string, unknown];
    const [name, column] = path.split(".");
    if (!path.includes(".")) parts[name] = value;
    else if (column === "length") parts[name] = { length: value };
    else {
      const table = parts[name] as Columns<string>;
      (table[column] = new Float64Array(table.length)).set(value as number[]);
    }
  }
  return parts as unknown as Bundle;
}
