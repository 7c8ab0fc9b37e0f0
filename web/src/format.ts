// Numbers and names, as the CLI writes them.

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
