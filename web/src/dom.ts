// Builds elements. Strings only ever become text, whatever a capture has put in them.

import type { Name } from "./capture";
import { morph } from "./morph";

export type Child = Node | string | false | undefined;

function present(children: Child[]): (Node | string)[] {
  return children.filter((child) => child !== false && child !== undefined);
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> | string = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  Object.assign(made, typeof properties === "string" ? { className: properties } : properties);
  made.append(...present(children));
  return made;
}

export function fill(parent: HTMLElement, ...children: Child[]): void {
  morph(
    parent,
    present(children).map((child) => (typeof child === "string" ? new Text(child) : child)),
  );
}

export function button(
  id: string,
  text: string,
  onclick: () => void,
  isPressed?: boolean,
): HTMLElement {
  return element(
    "button",
    { id, type: "button", onclick, ariaPressed: isPressed?.toString() ?? null },
    text,
  );
}

/** The exact number stays with its rounded text. */
export function figure(value: number, text: string): HTMLElement {
  return element(
    "data",
    { value: String(Math.round(value)), title: String(Math.round(value)) },
    text,
  );
}

/** Where it does not fit, the middle goes and the method stays. */
export function functionName({ full, short }: Name): HTMLElement {
  const method = Math.max(short.lastIndexOf("::"), short.length - 28);
  const parts = method > 3 ? [short.slice(0, method), short.slice(method)] : [short];
  return element(
    "span",
    { className: "function", title: full },
    ...parts.map((part) => element("span", {}, part)),
  );
}

export function panel(id: string, title: string, ...children: Child[]): HTMLElement {
  return element("section", { id, className: "panel" }, element("h2", {}, title), ...children);
}

export function select(
  id: string,
  title: string,
  value: string,
  choices: string[][],
  choose: (value: string) => void,
): HTMLElement {
  return element(
    "select",
    { id, ariaLabel: title, onchange: ({ target }) => choose((target as HTMLSelectElement).value) },
    ...choices.map(([choice, text]) =>
      element("option", { value: choice, selected: choice === value }, text),
    ),
  );
}

export function swatch(colour: string): HTMLElement {
  const made = element("span", "swatch");
  made.style.background = colour;
  return made;
}

export function bar(share: number, colour = "var(--accent)"): HTMLElement {
  const filled = element("span");
  Object.assign(filled.style, { width: `${100 * Math.min(share, 1)}%`, background: colour });
  return element("span", "bar", filled);
}

export function notice(text: string, kind = ""): HTMLElement {
  return element("p", `notice ${kind}`, text);
}

/** `kinds` has each column's class. */
export function row(kinds: string[], cells: Child[], tag: "td" | "th" = "td"): HTMLTableRowElement {
  return element(
    "tr",
    {},
    ...cells.map((cell, i) => {
      const made = element(tag, kinds[i], cell);
      if (kinds[i]?.includes("name")) made.title = made.textContent ?? "";
      return made;
    }),
  );
}

export function table(
  id: string,
  kinds: string[],
  heading: Child[],
  rows: (Child[] | HTMLElement)[],
): HTMLElement {
  return element(
    "table",
    { id },
    heading.length > 0 && element("thead", {}, row(kinds, heading, "th")),
    element(
      "tbody",
      {},
      ...rows.map((cells) => (Array.isArray(cells) ? row(kinds, cells) : cells)),
    ),
  );
}

export function onActivate<T extends HTMLElement>(target: T, act: () => void): T {
  target.tabIndex = 0;
  target.classList.add("action");
  target.onclick = act;
  target.onkeydown = (event): void => {
    if (event.key === "Enter") return act();
    const { nextElementSibling, previousElementSibling } = event.currentTarget as HTMLElement;
    const next = { ArrowDown: nextElementSibling, ArrowUp: previousElementSibling }[event.key];
    if (!(next instanceof HTMLElement)) return;
    next.focus();
    event.preventDefault();
  };
  return target;
}

/** Sizes and clears the canvas, for drawing in CSS pixels. */
export function prepare(
  canvas: HTMLCanvasElement,
  width: number,
  height: number,
): CanvasRenderingContext2D {
  const scale = Math.min(devicePixelRatio, 16000 / height);
  [canvas.width, canvas.height] = [Math.round(width * scale), Math.round(height * scale)];
  canvas.style.height = `${height}px`;
  const context = canvas.getContext("2d")!;
  context.scale(scale, scale);
  context.font = `12px ${getComputedStyle(document.body).fontFamily}`;
  context.textRendering = "optimizeSpeed"; // Without ligatures, which would turn 0x into 0×.
  context.textBaseline = "middle";
  return context;
}

export function drawText(
  context: CanvasRenderingContext2D,
  text: string,
  x: number,
  y: number,
  width: number,
): void {
  text = text.slice(0, width / 3);
  const needed = context.measureText(text).width;
  const kept = Math.floor((text.length * width) / needed) - 2;
  if (needed <= width || kept > 1)
    context.fillText(needed <= width ? text : `${text.slice(0, kept)}…`, x, y, width);
}

const tooltip = element("div", { id: "tooltip", role: "status", hidden: true });

export function showTooltip(x: number, y: number, ...lines: Child[]): void {
  if (!tooltip.isConnected) document.body.append(tooltip);
  fill(tooltip, ...lines.map((line) => line && element("div", {}, line)));
  tooltip.hidden = false;
  const { offsetWidth, offsetHeight } = tooltip;
  tooltip.style.left = `${Math.max(Math.min(x + 14, innerWidth - offsetWidth - 20), 0)}px`;
  tooltip.style.top = `${y + 18 + offsetHeight > innerHeight ? y - offsetHeight - 10 : y + 18}px`;
}

export function hideTooltip(): void {
  tooltip.hidden = true;
}
