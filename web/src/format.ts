// Numbers and names, as the CLI writes them.

export const METRICS: Record<string, { title: string; format: (value: number) => string }> = {
  peak: { title: "Peak heap", format: bytes },
  live: { title: "Live bytes", format: bytes },
  allocated: { title: "Allocated bytes", format: bytes },
  allocations: { title: "Allocations", format: count },
  temporary: { title: "Temporary allocations", format: count },
  mapped: { title: "Mapped bytes", format: bytes },
  cpu: { title: "CPU time", format: duration },
  wall: { title: "Wall time", format: duration },
  samples: { title: "Samples", format: count },
};

function scaled(value: number, step: number, units: string[]): string {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit < units.length - 1; unit++) value /= step;
  const size = Math.abs(value);
  return `${value.toFixed(unit === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2)} ${units[unit]}`;
}

export function bytes(value: number): string {
  return scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
}

export function duration(ns: number): string {
  if (ns < 120e9) return scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
  const seconds = Math.round(ns / 1e9);
  return seconds < 7200
    ? `${Math.floor(seconds / 60)} min ${seconds % 60} s`
    : `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

export function count(value: number): string {
  return String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function percent(part: number, whole: number): string {
  return whole > 0 ? `${((100 * part) / whole).toFixed(1)}%` : "";
}

export function signed(value: number, metric: string): string {
  return Math.abs(value) < 0.5
    ? "0"
    : (value < 0 ? "−" : "+") + METRICS[metric].format(Math.abs(value));
}

export function errorBar(value: number, error: number, metric: string): string {
  if (error < 0.5) return "";
  if (error >= Math.abs(value)) return `± ${METRICS[metric].format(error)}`;
  const share = (100 * error) / Math.abs(value);
  return `± ${share < 0.95 ? Math.max(share, 0.1).toFixed(1) : share.toFixed(0)}%`;
}

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export function fileAndLine(place: {
  file: string | null;
  line: number | null;
  library?: string | null;
}): string {
  if (!place.file) return baseName(place.library ?? "");
  return place.line ? `${baseName(place.file)}:${place.line}` : baseName(place.file);
}

/** A command line, without its program's folder. */
export function shortCommand(command: string): string {
  return command.replace(/^[^\s']*\//, "");
}
