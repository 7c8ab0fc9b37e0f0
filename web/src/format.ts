// Numbers and names, as the CLI writes them.

function scaled(value: number, step: number, units: string[]): string {
  let unit = 0;
  for (; Math.abs(value) >= step - 0.5 && unit < units.length - 1; unit++) value /= step;
  const size = Math.abs(value);
  return `${value.toFixed(unit === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2)} ${units[unit]}`;
}

export function bytes(value: number): string {
  return scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
}

export function duration(ns: number): string {
  if (ns < 600e9) return scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
  return ns < 7200e9 ? `${(ns / 60e9).toFixed(1)} min` : `${(ns / 3600e9).toFixed(2)} h`;
}

/** A time on the axis, which must differ from its neighbours however long the recording. */
export function moment(ns: number): string {
  if (ns < 1e9) return duration(ns);
  const ms = Math.round(ns / 1e6);
  const [hours, minutes] = [Math.floor(ms / 3600e3), Math.floor(ms / 60e3) % 60];
  if (ms < 120e3) return `${(ms / 1000).toFixed(3)} s`;
  return `${hours > 0 ? `${hours} h ` : ""}${minutes} min ${((ms % 60e3) / 1000).toFixed(3)} s`;
}

/** A counter's value. JSON has no NaN and no infinity. */
export function decimal(value: number | null): string {
  if (value === null) return "not finite";
  return Number.isInteger(value) && Math.abs(value) < 1e21
    ? count(value)
    : String(Number(value.toPrecision(6)));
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

export function libraryName(path: string): string {
  const names = new Map([
    ["[python]", "Python"],
    ["[type]", "types"],
    ["[field]", "fields"],
  ]);
  return names.get(path) ?? baseName(path);
}

export function fileAndLine(place: {
  file: string | null;
  line: number | null;
  library?: string | null;
}): string {
  if (!place.file) return place.library?.startsWith("[") ? "" : baseName(place.library ?? "");
  return place.line ? `${baseName(place.file)}:${place.line}` : baseName(place.file);
}

/** A command line, without its program's folder. */
export function shortCommand(command: string): string {
  return command.replace(/^[^\s']*\//, "");
}
