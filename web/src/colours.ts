// Colours that stay apart under the common kinds of colour blindness: Okabe and Ito's, and two of Tol's.

export const SERIES = [
  "#e69f00",
  "#56b4e9",
  "#009e73",
  "#cc79a7",
  "#0072b2",
  "#d55e00",
  "#d9cb33",
  "#8877cc",
];
export const GREY = "#9aa3ad";
export const MORE = "#e4572e";
export const LESS = "#3a86d4";

export function mix(colour: string, other: string, share: number): string {
  const channel = (at: number): string => {
    const [from, to] = [colour, other].map((text) => parseInt(text.slice(at, at + 2), 16));
    return Math.round(from + (to - from) * share)
      .toString(16)
      .padStart(2, "0");
  };
  return `#${channel(1)}${channel(3)}${channel(5)}`;
}

/** The theme's own, for a canvas. */
export function themed(name: "text" | "dim" | "line" | "panel" | "accent"): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}
