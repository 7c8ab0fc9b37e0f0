// What the page knows of each metric. The table is src/analysis/selection/metric.cc, and it comes
// with the bundle.
import type { MetricRow } from "./bundle";
import { bytes, count, duration } from "./format";

export interface Metric extends MetricRow {
  format: (value: number) => string;
}

const FORMATS = { bytes, count, nanoseconds: duration };

export const METRICS: Record<string, Metric> = {};

export function learnMetrics(table: Record<string, MetricRow>): void {
  for (const [name, row] of Object.entries(table))
    METRICS[name] = { ...row, format: FORMATS[row.unit] };
}

export function isTime(metric: string): boolean {
  return METRICS[metric].source === "time";
}

export function isOfLocks(metric: string): boolean {
  return METRICS[metric].counter.startsWith("lock");
}

export function isOfMappings(metric: string): boolean {
  return METRICS[metric].source === "mappings";
}

export function isLevel(metric: string): boolean {
  return METRICS[metric].method === "level";
}

export function isPeak(metric: string): boolean {
  return METRICS[metric].method === "peak";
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
